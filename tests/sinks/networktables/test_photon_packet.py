"""The result topic's announcement and bytes. test_photon.py reads them with PhotonLib itself."""

import struct
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from pipeline.messages.localization import PoseStatus
from pipeline.networktables.factory import create_nt_client
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.sinks.networktables.photon import PhotonOutput
from pipeline.sinks.networktables.photon_packet import encode_result
from pipeline.sinks.networktables.vendor_target import convert_to_vendor_targets
from tests.support import field_views
from tests.support.commands import wait_until
from tests.support.tag_cameras import make_snapshot, make_tag_spec, render_hub_view

HASHES = {2026: "4b2ff16a964b5e2bf04be0c1454d91c4", 2027: "fd353b11f3a818e9c5b457c7dc5a8f5c"}
RESULT_TOPIC = "/photonvision/front/rawBytes"
HEADER_SIZE, TARGET_SIZE = 33, 164 + 2 * 65


@pytest.fixture(scope="module")
def snapshot():
    return make_snapshot(make_tag_spec(), render_hub_view())


def decode_tags(snapshot):
    """Return the fiducial id by class id, and whether there is a multi-tag result."""
    targets = convert_to_vendor_targets(snapshot.result.targets, snapshot.result)
    packet = encode_result(snapshot, targets, 1)
    offsets = [HEADER_SIZE + index * TARGET_SIZE for index in range(len(targets) + 1)]
    ids = [struct.unpack_from("<2i", packet, offset + 32) for offset in offsets[:-1]]
    return {class_id: fiducial_id for fiducial_id, class_id in ids}, bool(packet[offsets[-1]])


def send_until_announced(robot, output, snapshot, year):
    def is_announced():
        output.send(snapshot, snapshot.result.targets)
        type_name = robot.instance.getTopic(RESULT_TOPIC).getTypeString()
        return type_name.endswith(HASHES[year]) and robot.get_value(RESULT_TOPIC)

    packet = wait_until(is_announced, 20)
    assert robot.instance.getTopic(RESULT_TOPIC).getProperty("message_uuid") == HASHES[year]
    return packet


def test_the_format_follows_the_controller(robot, snapshot):
    robot.set_enabled(False)
    with robot.connect_client() as client:
        output = PhotonOutput(client, snapshot.spec.camera)
        packet = send_until_announced(robot, output, snapshot, 2026)
        assert struct.unpack_from("<2q", packet)[1] == snapshot.capture_time_us
        robot.set_value("/DriverStation/ControlWord", bytes(8))
        packet = send_until_announced(robot, output, snapshot, 2027)
        assert struct.unpack_from("<2q", packet)[1] == 1000 * snapshot.capture_time_us


def test_the_setting_overrides_the_controllers_year(robot, snapshot):
    robot.set_value("/DriverStation/ControlWord", bytes(8))
    settings = NetworkTablesSettings(**robot.get_settings(), wpilib_year=2026)
    with closing(create_nt_client(settings, "test")) as client:
        assert send_until_announced(
            robot, PhotonOutput(client, snapshot.spec.camera), snapshot, 2026
        )


@pytest.mark.parametrize("status", [PoseStatus.AMBIGUOUS, PoseStatus.INCONSISTENT])
def test_a_view_without_a_pose_has_no_fiducial_ids(snapshot, status):
    fiducial_ids, has_multi_tag_result = decode_tags(snapshot)
    assert has_multi_tag_result
    assert list(fiducial_ids) == list(fiducial_ids.values())
    localization = replace(
        snapshot.result.localization, status=status, vision_pose=None, robot_pose=None
    )
    unsolved = replace(snapshot, result=replace(snapshot.result, localization=localization))
    assert decode_tags(unsolved) == (dict.fromkeys(fiducial_ids, -1), False)


def test_a_misplaced_tag_has_no_fiducial_id(snapshot):
    fiducial_ids, _ = decode_tags(snapshot)
    moved_id, tag_transforms = min(fiducial_ids), field_views.load_tag_transforms()
    tag_transforms[moved_id][2, 3] += 0.4
    moved = make_snapshot(snapshot.spec, render_hub_view(tag_transforms=tag_transforms))
    assert decode_tags(moved)[0] == fiducial_ids | {moved_id: -1}


@pytest.mark.parametrize("roll_deg", [0, 93, 180, -88])
def test_the_camera_matrix_projects_each_transform_onto_its_corners(robot, roll_deg):
    mount = field_views.MOUNT.model_copy(update={"roll_deg": roll_deg})
    snapshot = make_snapshot(make_tag_spec({"mount": mount}), render_hub_view(mount))
    robot.set_enabled(False)
    with robot.connect_client() as client:
        output = PhotonOutput(client, snapshot.spec.camera)
        packet = send_until_announced(robot, output, snapshot, 2026)
        matrix, distortion = (
            np.array(wait_until(lambda name=name: robot.get_value(f"/photonvision/front/{name}")))
            for name in ("cameraIntrinsics", "cameraDistortion")
        )
    x, y, z, qw, *qxyz = struct.unpack_from("<7d", packet, HEADER_SIZE + 44)
    corners_m = field_views.Rotation.from_quat([*qxyz, qw]).apply(field_views.TAG_CORNERS_M)
    corners_m = (corners_m + np.array([x, y, z])) @ field_views.WPILIB_TO_OPENCV.T
    projected_px = field_views.project_points(corners_m, matrix.reshape(3, 3), distortion)
    corners_px = struct.unpack_from("<8d", packet, HEADER_SIZE + 164 + 65 + 1)
    assert projected_px.ravel() == pytest.approx(corners_px, abs=0.5)

"""Deploying a laptop_config's config over a robot's."""

import json
from pathlib import Path

import pytest

from pipeline.config.backup import make_backup
from pipeline.config.loader import parse_config_text, read_config
from pipeline.deployment.config_sync import ConfigConflictError, render_initial_config, sync_config
from pipeline.errors import WaldoError
from pipeline.settings.networktables import NetworkTablesSettings

SERVER = NetworkTablesSettings(server="127.0.0.1", port=5999)
LAPTOP_CONFIG = """\
# Written at kickoff.
[[camera]]
name = "front"
source = "demo"
exposure = 20
calibration = "lens.json"

[[pipeline]]
name = "ball"
detector = "blob"
"""


def make_calibration_json(focal_px):
    matrix = [[focal_px, 0, 640], [0, focal_px, 400], [0, 0, 1]]
    return json.dumps({"camera_matrix": matrix, "distortion": [0] * 5})


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def laptop_config(tmp_path):
    (tmp_path / "lens.json").write_text(make_calibration_json(900))
    (tmp_path / "waldo.toml").write_text(LAPTOP_CONFIG)
    return tmp_path / "waldo.toml"


@pytest.fixture
def robot_config(tmp_path, laptop_config):
    """The config's path after an installation and one deploy."""
    path = tmp_path / "robot/waldo.toml"
    sync_config(path, SERVER, None)
    sync_config(path, None, make_backup(laptop_config))
    return path


def deploy_expecting_conflicts(robot_config, laptop_config):
    original_files = read_all_files(robot_config.parent)
    with pytest.raises(ConfigConflictError) as error_info:
        sync_config(robot_config, None, make_backup(laptop_config))
    assert read_all_files(robot_config.parent) == original_files
    return error_info.value.conflicts


def test_initial_config_identifies_each_camera_by_usb_port():
    device_paths = [
        Path(f"/dev/v4l/by-path/platform-usb-0:{port}:1.0-video-index0") for port in (1, 2)
    ]
    cameras = parse_config_text(render_initial_config(device_paths), Path("first")).cameras
    assert [(camera.name, Path(camera.source)) for camera in cameras] == [
        *zip(["front", "camera2"], device_paths, strict=True)
    ]


def test_deploy_preserves_comments_and_server_and_listens_on_all_interfaces(robot_config):
    config = read_config(robot_config)
    assert (config.web.host, config.networktables) == ("0.0.0.0", SERVER)
    assert config.cameras[0].exposure == 20
    assert "# Written at kickoff." in robot_config.read_text()
    assert (robot_config.parent / "lens.json").read_text() == make_calibration_json(900)


def test_reinstall_modifies_no_file(robot_config):
    replace_in_file(robot_config, "exposure = 20", "exposure = 7")
    original_files = read_all_files(robot_config.parent)
    sync_config(robot_config, None, None)
    assert read_all_files(robot_config.parent) == original_files


def test_new_team_replaces_only_the_server(robot_config):
    sync_config(robot_config, NetworkTablesSettings(team=9999), None)
    assert read_config(robot_config).networktables == NetworkTablesSettings(team=9999)
    assert read_config(robot_config).cameras[0].exposure == 20


def test_repeated_deploys_update_assets(robot_config, laptop_config):
    for focal_px in (800, 700):
        (laptop_config.parent / "lens.json").write_text(make_calibration_json(focal_px))
        sync_config(robot_config, None, make_backup(laptop_config))
        name = read_config(robot_config).cameras[0].calibration
        assert (robot_config.parent / name).read_text() == make_calibration_json(focal_px)


def test_dry_run_modifies_no_file(robot_config, laptop_config):
    replace_in_file(laptop_config, "exposure = 20", "exposure = 30")
    original_files = read_all_files(robot_config.parent)
    sync_config(
        robot_config, NetworkTablesSettings(team=9999), make_backup(laptop_config), dry_run=True
    )
    assert read_all_files(robot_config.parent) == original_files


@pytest.mark.parametrize(
    ("old", "new", "expected_conflict"),
    [
        ("exposure = 20", "exposure = 7", "camera[front].exposure is 7 on the robot, and 20"),
        ("exposure = 20", "", "camera[front].exposure is not set on the robot, and 20"),
        ("exposure = 20", "exposure = 20\ngain = 3", "gain is 3 on the robot, and not set"),
        (
            "[[pipeline]]",
            '[[pipeline]]\nname = "new"\nindex = 5\ndetector = "blob"\n[[pipeline]]\nindex = 0\n#',
            "pipeline[new] is defined on the robot, and not set",
        ),
    ],
)
def test_change_on_robot_is_reported_and_preserved(
    robot_config, laptop_config, old, new, expected_conflict
):
    replace_in_file(robot_config, old, new)
    (conflict,) = deploy_expecting_conflicts(robot_config, laptop_config)
    assert expected_conflict in conflict


def test_asset_replaced_on_robot_is_preserved(robot_config, laptop_config):
    (robot_config.parent / "lens.json").write_text(make_calibration_json(950))
    (conflict,) = deploy_expecting_conflicts(robot_config, laptop_config)
    assert conflict.startswith("camera[front].calibration is")


def test_config_that_contains_the_robot_changes_is_accepted(robot_config, laptop_config):
    replace_in_file(robot_config, "exposure = 20", "exposure = 7")
    replace_in_file(laptop_config, "exposure = 20", 'Exposure = "7"\ngain = 2')
    sync_config(robot_config, None, make_backup(laptop_config))
    assert read_config(robot_config).cameras[0].gain == 2


def test_corrupt_record_marks_every_robot_value_as_changed(robot_config, laptop_config):
    (robot_config.parent / ".deployed.json").write_bytes(b"\0" * 99)
    replace_in_file(laptop_config, "exposure = 20", "exposure = 30")
    assert len(deploy_expecting_conflicts(robot_config, laptop_config)) == 1


def test_record_format_matches_the_first_release(robot_config):
    """An upgraded robot compares against the record that its previous release wrote."""
    assert json.loads((robot_config.parent / ".deployed.json").read_text()) == {
        "version": 1,
        "values": {
            "camera[front]": "there",
            "pipeline[ball]": "there",
            "networktables.server": "127.0.0.1",
            "networktables.port": 5999,
            "web.host": "0.0.0.0",
            "camera[front].name": "front",
            "camera[front].source": "demo",
            "camera[front].exposure": 20,
            "camera[front].calibration": "the file 078260affc91",
            "pipeline[ball].name": "ball",
            "pipeline[ball].detector": "blob",
        },
    }


def test_unusable_config_is_rejected(robot_config, laptop_config):
    (laptop_config.parent / "lens.json").write_text("{")
    original_files = read_all_files(robot_config.parent)
    with pytest.raises(WaldoError, match="not valid JSON"):
        sync_config(robot_config, None, make_backup(laptop_config))
    assert read_all_files(robot_config.parent) == original_files


def test_installer_field_of_view_is_set_only_on_cameras_without_a_lens(tmp_path, robot_config):
    first_path = tmp_path / "new/waldo.toml"
    sync_config(first_path, SERVER, None, fov_deg=62.5)
    assert read_config(first_path).cameras[0].fov_deg == 62.5
    with robot_config.open("a") as file:
        file.write('\n[[camera]]\nname = "rear"\nsource = "1"\n')
    sync_config(robot_config, None, None, fov_deg=90)
    assert [camera.fov_deg for camera in read_config(robot_config).cameras] == [None, 90]


def test_conflict_does_not_show_the_credentials_of_a_camera(robot_config, laptop_config):
    replace_in_file(robot_config, '"demo"', '"http://a:hunter2@127.0.0.1/s.mjpg?pwd=hunter2"')
    (conflict,) = deploy_expecting_conflicts(robot_config, laptop_config)
    assert 'source is "http://***@127.0.0.1/***" on the robot' in conflict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wpimath.geometry import Pose3d, Rotation3d
from wpiutil import wpistruct

from pipeline.geometry import transforms
from pipeline.messages.pose_topics import encode_pose3d

angles_deg = st.floats(-180, 180) | st.sampled_from([-180, -90, 90, 180])


@given(st.tuples(*[st.floats(-5, 5)] * 3), st.tuples(*[angles_deg] * 3))
def test_conversions_agree_with_wpilib(position, angles):
    pose = Pose3d(*position, Rotation3d.fromDegrees(*angles))
    expected = pytest.approx(pose.toMatrix(), abs=1e-6)
    transform = transforms.convert_euler_pose_to_transform((*position, *angles))
    assert transform == expected
    assert wpistruct.unpack(Pose3d, encode_pose3d(transform)).toMatrix() == expected
    quaternion_pose = transforms.convert_transform_to_quaternion_pose(transform)
    assert transforms.convert_quaternion_pose_to_transform(quaternion_pose) == expected
    mount = transforms.convert_transform_to_mount(transform)
    assert transforms.convert_mount_to_transform(mount) == expected
    assert transforms.invert_transform(transform) @ transform == pytest.approx(np.eye(4), abs=1e-9)

import struct

from pipeline.sources import v4l2


def test_each_ioctl_struct_has_the_size_encoded_in_its_request_number():
    ioctls = [value for value in vars(v4l2).values() if isinstance(value, v4l2._Ioctl)]
    assert len(ioctls) == 6
    for ioctl in ioctls:
        assert struct.calcsize(ioctl.output_format) == ioctl.request >> 16 & 0x3FFF


def test_queries_return_nothing_for_a_file_that_is_not_a_camera(tmp_path):
    path = tmp_path / "video0"
    path.touch()
    assert v4l2.query_name(path) is None
    assert v4l2.query_control_value(path, 1) is None
    assert list(v4l2.query_modes(path)) == list(v4l2.query_controls(path)) == []

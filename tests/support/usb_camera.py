"""A USB camera for a subprocess that preloads v4l2_mock.c, which documents the files used here."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import simplejpeg

from pipeline.system.files import write_atomically
from tests.conftest import skip_outside_ci
from tests.support.recordings import render_scene_jpegs

FRAME_SIZE = (320, 200)


def build_mock_environment(directory):
    """Compile the mock driver into `directory`, and return an environment that preloads it."""
    if sys.platform != "linux" or not shutil.which("cc"):
        skip_outside_ci("the V4L2 mock needs Linux and a C compiler")
    library_path, source_path = directory / "v4l2_mock.so", Path(__file__).with_name("v4l2_mock.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library_path, source_path, "-ldl"], check=True)
    return {**os.environ, "LD_PRELOAD": str(library_path)}


class MockUsbCamera:
    """Shows the synthetic scene in an OV9281's formats and frame rates, at a smaller size."""

    def __init__(self, directory, name="Arducam OV9281 USB Camera"):
        directory.mkdir()
        self.directory, self.source = directory, f"/dev/..{directory}/video"
        jpeg = render_scene_jpegs(1, FRAME_SIZE)[0]
        luma = simplejpeg.decode_jpeg(jpeg, "gray")
        (directory / "MJPG").write_bytes(jpeg)
        (directory / "YUYV").write_bytes(np.dstack([luma, np.full_like(luma, 128)]).tobytes())
        modes = "MJPG 320 200 120\nMJPG 320 200 100\nMJPG 160 100 120\nYUYV 320 200 10\n"
        self.configure(name=name, modes=modes)
        self.plug_in()

    def configure(self, **contents_by_file_name):
        for file_name, contents in contents_by_file_name.items():
            write_atomically(self.directory / file_name, str(contents).encode())

    def plug_in(self):
        """Power the camera on, with default controls and an empty log."""
        for path in self.directory.glob("control_*"):
            path.unlink()
        self.configure(log="", video="")

    def unplug(self):
        (self.directory / "video").unlink()

    def read_log(self):
        return (self.directory / "log").read_text().splitlines()

    def read_controls(self):
        """Return the last value written to each control since `plug_in`, by the driver's name."""
        writes = (line.split(" = ") for line in self.read_log() if " = " in line)
        return {name: int(value) for name, value in writes}

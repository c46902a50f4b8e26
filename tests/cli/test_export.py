from dataclasses import replace

import av
import pytest
from PIL import Image
from wpiutil.log import DataLogReader

from pipeline.settings.camera import Mount
from pipeline.targets import Field
from tests.support.commands import run_expecting_error, run_waldo
from tests.support.recordings import (
    START_US,
    generate_snapshots,
    make_scene_spec,
    record_scene,
    render_scene_jpegs,
    write_recording,
)


def test_wpilog_timestamps_use_the_robot_clock(tmp_path):
    def get_robot_fields(time_s):
        offset_us = None if time_s < 1 else 30_000_000 - START_US
        return {"robot_offset_us": offset_us, "marks": ("shot",) * (time_s == 2)}

    # Enough to exceed the 1 MiB at which an unflushed DataLogWriter deadlocks.
    snapshots = list(generate_snapshots(3000, get_extra_fields=get_robot_fields))
    run_waldo(
        "export",
        write_recording(tmp_path / "a.mcap", snapshots, 200_000),
        "--to",
        tmp_path / "a.wpilog",
    )
    names, frames, marks = {}, [], []
    for entry in DataLogReader(str(tmp_path / "a.wpilog")):
        if entry.isStart():
            names[entry.getStartData().entry] = entry.getStartData().name
        elif names.get(entry.getEntry()) == "/waldo/front/frame":
            frames.append((entry.getTimestamp(), entry.getDoubleArray()[7]))
        elif names.get(entry.getEntry()) == "/waldo/front/mark":
            marks.append((entry.getTimestamp(), entry.getString()))
    assert frames == [
        (snapshot.capture_time_us - START_US + 30_000_000, snapshot.result.targets[0, Field.X])
        for snapshot in snapshots
    ]
    assert marks == [(32_000_000, "shot")]


def test_video_preserves_capture_times(tmp_path):
    snapshots = [
        snapshot
        for snapshot in generate_snapshots(90)
        if snapshot.sequence in (0, 1, 2, 30, 31, 89)
    ]
    run_waldo("export", write_recording(tmp_path / "a.mcap", snapshots), "--to", tmp_path / "a.mp4")
    with av.open(str(tmp_path / "a.mp4")) as container:
        times_s = [frame.time for frame in container.decode(video=0)]
    assert times_s == pytest.approx([snapshot.sequence / 60 for snapshot in snapshots], abs=1e-4)


def test_exported_frames_are_the_original_jpegs_and_overwrite_nothing(tmp_path):
    path = record_scene(tmp_path / "a.mcap", 3)
    run_waldo("export", path, "--to", tmp_path / "frames")
    exported_jpegs = [file.read_bytes() for file in sorted((tmp_path / "frames").iterdir())]
    assert exported_jpegs == render_scene_jpegs()[:3]
    assert "is not an empty directory" in run_expecting_error(
        "export", path, "--to", tmp_path / "frames"
    )
    assert "also an input" in run_expecting_error("export", path, "--to", path)
    assert "export makes a .wpilog" in run_expecting_error(
        "export", path, "--to", tmp_path / "a.csv"
    )


def test_each_recording_in_a_directory_gets_its_own_output(tmp_path):
    for camera in ("front", "rear"):
        record_scene(tmp_path / f"{camera}.mcap", 2)
    run_waldo("export", tmp_path, "--to", tmp_path / "q1.wpilog")
    assert {path.name for path in tmp_path.glob("q1*")} == {"q1-front.wpilog", "q1-rear.wpilog"}


def test_frames_of_a_rolled_camera_are_exported_upright(tmp_path):
    spec = make_scene_spec()
    spec = replace(spec, camera=spec.camera.model_copy(update={"mount": Mount(roll_deg=90)}))
    run_waldo(
        "export", record_scene(tmp_path / "a.mcap", 1, spec=spec), "--to", tmp_path / "frames"
    )
    with Image.open(tmp_path / "frames" / "a_000000.jpg") as image:
        assert image.size == (400, 640)

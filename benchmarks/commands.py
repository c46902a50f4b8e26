"""Every offline command as a process, on an input and on one of ten times its size.

`python -m benchmarks.commands [TEXT...]` runs only the command lines that contain a TEXT.
"""

import shutil
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np

from benchmarks.timing import (
    DATA_DIRECTORY,
    load_real_frames,
    load_real_jpegs,
    measure_command,
    print_table,
)
from tests.support.mount_drive import record_drive, write_mount_config
from tests.support.piece_scenes import FUEL_CONFIG_PATH
from tests.support.recordings import record_scene

SCALES = (1, 10)
FRAME_COUNT, IMAGE_COUNT, DRIVE_FRAME_COUNT = 300, 100, 15
COMMAND_LINES = (
    "replay match.mcap",
    "replay match.mcap --jsonl rows.jsonl --detector color",
    "replay match.mcap --video annotated.mp4",
    "replay match.mp4",
    "replay notes/train/images",
    "export match.mcap --to match.wpilog",
    "export match.mcap --to frames",
    "export match.mcap --to plain.mp4",
    "label match.mcap --out from-recording --class ball",
    "label match.mp4 --out from-video --class ball",
    "eval notes",
    "train notes --kind kernel --out kernel.json",
    "train notes --steps 20 --out first.onnx",
    "eval notes --model first.onnx",
    "train notes --steps 20 --out second.onnx --unlabelled match.mp4",
    "calibrate mount drive.mcap --config waldo.toml",
    "calibrate board --out board.pdf",
    "check --config fuel.toml",
)


def write_video(path, frame_count):
    """Repeat the packets of 60 frames, which start with a keyframe."""
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "bf": "0"}
        stream = container.add_stream("h264", 60, options, width=1280, height=800)
        frames = map(av.VideoFrame.from_ndarray, load_real_frames(1280, 800, frame_count=60))
        packets = [packet for frame in (*frames, None) for packet in stream.encode(frame)]
        for index, original in enumerate(islice(cycle(packets), frame_count)):
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base = stream, original.time_base
            packet.pts, packet.dts, packet.is_keyframe = index, index, original.is_keyframe
            container.mux(packet)


def write_dataset(directory, image_count):
    source = DATA_DIRECTORY / "note-2024" / "train"
    paths = sorted((source / "images").iterdir())
    for name in ("images", "labels"):
        (directory / "train" / name).mkdir(parents=True)
    for path in paths[:: len(paths) // image_count][:image_count]:
        shutil.copy(path, directory / "train" / "images")
        shutil.copy(source / "labels" / f"{path.stem}.txt", directory / "train" / "labels")
    (directory / "data.yaml").write_text("train: train/images\nnames: [note]\n")


def write_inputs(directory, scale):
    directory.mkdir()
    jpegs = load_real_jpegs(1280, 800, frame_count=60)
    record_scene(directory / "match.mcap", scale * FRAME_COUNT, jpegs=jpegs)
    write_video(directory / "match.mp4", scale * FRAME_COUNT)
    write_dataset(directory / "notes", scale * IMAGE_COUNT)
    record_drive(directory / "drive.mcap", np.random.default_rng(1), scale * DRIVE_FRAME_COUNT)
    write_mount_config(directory)
    shutil.copy(FUEL_CONFIG_PATH, directory / "fuel.toml")
    return directory


def measure_line(line, directories):
    durations_s, sizes_mb = zip(
        *(measure_command(*line.split(), cwd=directory) for directory in directories), strict=True
    )
    return f"`{line}`", *durations_s, *map(round, sizes_mb)


def main():
    lines = [line for line in COMMAND_LINES if any(text in line for text in sys.argv[1:] or [""])]
    with tempfile.TemporaryDirectory() as root:
        directories = [write_inputs(Path(root, str(scale)), scale) for scale in SCALES]
        header = "command", "s", "s at 10x", "MB", "MB at 10x"
        print_table(header, (measure_line(line, directories) for line in lines))


if __name__ == "__main__":
    main()

"""Reading a sample of a long video or recording."""

from dataclasses import replace

import av
import numpy as np
import pytest

from pipeline.sources.inputs import InputGroup, InputReport, read_input_frames
from tests.support.recordings import generate_snapshots, record_scene, write_recording

FRAME_COUNT = 1000


def write_numbered_video(path, codec, options):
    """The brightness of a frame's left and right halves are its number's two digits in base 32."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 30, options, width=64, height=32)
        for number in range(FRAME_COUNT):
            pixels = np.full((32, 64, 3), number % 32 * 8, np.uint8)
            pixels[:, :32] = number // 32 * 8
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


def read_sample(path, step):
    report = InputReport()
    items = list(read_input_frames([InputGroup(path.name, (path,))], report, step=step))
    assert report.errors == []
    return items


def decode_number(frame):
    high, low = (round(half.mean() / 8) for half in np.split(frame.data, 2, axis=1))
    return 32 * high + low


@pytest.fixture(scope="module", params=["bframes=0", "bframes=3:open-gop=1"])
def video_path(request, tmp_path_factory):
    options = {"x264-params": f"keyint=25:scenecut=0:{request.param}", "qp": "4"}
    return write_numbered_video(tmp_path_factory.mktemp("video") / "a.mp4", "libx264", options)


@pytest.mark.parametrize("step", [1, 2.5, 8])
def test_a_small_step_gives_evenly_spaced_frames_with_their_numbers(video_path, step):
    items, expected = read_sample(video_path, step), np.ceil(np.arange(0, FRAME_COUNT - 0.99, step))
    assert [item.frame_number for item in items] == expected.tolist()
    assert [decode_number(item.frame) for item in items] == expected.tolist()


@pytest.mark.parametrize("step", [20, 100])
def test_a_large_step_gives_intact_frames_from_the_whole_video(video_path, step):
    items = read_sample(video_path, step)
    numbers = [decode_number(item.frame) for item in items]
    assert len(items) == pytest.approx(FRAME_COUNT / step, rel=0.25)
    assert numbers == [round(item.frame.capture_time_us * 30e-6) for item in items]
    assert np.diff([*numbers, FRAME_COUNT]).max() <= 2 * step + 25


@pytest.mark.parametrize("step", [4, 40])
def test_a_recording_is_sampled_evenly(tmp_path, step):
    items = read_sample(record_scene(tmp_path / "match.mcap", 120), step)
    assert [item.frame_number for item in items] == pytest.approx(range(0, 120, step), abs=1)


def test_a_gap_in_a_recording_does_not_repeat_the_frame_before_it(tmp_path):
    snapshots = [
        replace(snapshot, frame=None) if 20 < snapshot.sequence < 150 else snapshot
        for snapshot in generate_snapshots(200)
    ]
    items = read_sample(write_recording(tmp_path / "match.mcap", snapshots), 30)
    assert [item.frame_number for item in items] == [0, 20]

import time
from functools import partial
from itertools import pairwise

import av
import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.settings.camera import CameraSettings
from pipeline.sources.factory import open_source
from pipeline.sources.file_source import open_file_source

EXPECTED_PIXELS = np.full((48, 64, 3), 30, np.uint8)
EXPECTED_PIXELS[:16, :32] = (220, 40, 40)


def write_video(path, pixels=EXPECTED_PIXELS, rotation_deg=0, frame_count=5, title=""):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25)
        stream.cctx.height, stream.cctx.width = pixels.shape[:2]
        container.metadata["title"] = stream.metadata["title"] = title
        stream.set_display_rotation(rotation_deg)
        for _ in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("quarter_turns", [0, 1, 2, 3])
def test_rotated_video_is_read_upright_with_its_timestamps(tmp_path, quarter_turns):
    # The display matrix gives the anticlockwise rotation that a player applies.
    source = open_file_source(
        write_video(
            tmp_path / "vidéo 1.MOV", np.rot90(EXPECTED_PIXELS, -quarter_turns), 90 * quarter_turns
        )
    )
    frames = [frame for _, frame in source.read_frames()]
    assert [frame.capture_time_us for frame in frames] == [0, 40_000, 80_000, 120_000, 160_000]
    assert source.frame_count == 5
    assert np.abs(frames[-1].decode(color=True).pixels.astype(int) - EXPECTED_PIXELS).mean() < 5
    assert np.abs(frames[-1].decode(color=False).pixels[4, 4] - 94.0) < 5


@pytest.mark.parametrize(
    ("name", "text"),
    [("notes.txt", "hello\n" * 500), ("a.mp4", ""), ("a.m3u8", "#EXTM3U\n#EXTINF:1,\nb.mp4\n")],
)
def test_non_video_files_are_rejected(tmp_path, name, text):
    write_video(tmp_path / "b.mp4")
    (tmp_path / name).write_text(text)
    with pytest.raises(WaldoError, match="not a readable video"):
        open_file_source(tmp_path / name)


def test_playback_source_retries_missing_file_and_loops_in_real_time(tmp_path):
    source = open_source(CameraSettings(name="a", source="late.mp4"), tmp_path)
    assert source.read_frame(0.01) is None
    assert "late.mp4 does not exist" in source.failure_reason
    write_video(tmp_path / "late.mp4")
    start_s, read_frame = time.monotonic(), partial(source.read_frame, 0.5)
    times_us = [read_frame().capture_time_us for _ in range(12)]
    assert time.monotonic() - start_s > 0.42
    assert all(a < b for a, b in pairwise(times_us))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_video_with_non_utf8_metadata_opens(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", title="Equipe 1234")
    data = path.read_bytes()
    assert b"Equipe" in data
    path.write_bytes(data.replace(b"Equipe", "Équipe".encode("latin-1")))
    assert len(list(open_file_source(path).read_frames())) == 5

import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from pipeline.config.overrides import ConfigOverrides
from pipeline.imaging.frame import Frame
from pipeline.messages.robot_state import MatchState
from pipeline.recordings.reader import Recording
from pipeline.recordings.store import RecordingStore
from pipeline.replay.job import ReplayJob
from pipeline.settings.recording import RecordingSettings
from pipeline.sinks.recorder.recorder import Recorder
from pipeline.system.alerts import AlertRegistry
from tests.support.commands import wait_until
from tests.support.recordings import generate_snapshots, record_scene, render_scene_jpegs

SMALL_JPEGS = render_scene_jpegs(1, (160, 100))


def start_recorder(store, **settings):
    alerts = AlertRegistry()
    recording_settings = RecordingSettings(**{"min_free_gb": 0} | settings)
    return Recorder("front", store, recording_settings, 1, alerts), alerts


def record_snapshots(directory, snapshots, **settings):
    recorder, alerts = start_recorder(RecordingStore(directory), **settings)
    for snapshot in snapshots:
        recorder.send(snapshot)
    recorder.close()
    assert alerts.get_alerts() == []
    return [Recording(entry.path) for entry in RecordingStore(directory).list_entries()]


def get_spans_s(recordings, fps=10):
    return [
        (
            recording.first_record.sequence / fps,
            round(recording.first_record.sequence / fps + recording.duration_s, 1),
        )
        for recording in recordings
    ]


def test_a_match_is_one_file_with_pre_roll_and_post_roll(tmp_path):
    def get_match_fields(time_s):
        autonomous, teleop, next_match = 10 <= time_s <= 25, 33 <= time_s <= 60, 80 <= time_s <= 81
        match_number = 12 if time_s < 70 else 13
        return {
            "match": MatchState(
                autonomous or teleop or next_match, autonomous, True, "CASJ", 2, match_number
            )
        }

    recordings = record_snapshots(
        tmp_path, generate_snapshots(900, 10, SMALL_JPEGS, get_extra_fields=get_match_fields)
    )
    assert get_spans_s(recordings) == [(7.9, 64), (77.9, 85)]
    assert "CASJ-Q12_front" in recordings[0].path.name
    assert "Q13" in recordings[1].path.name


def test_robot_code_can_trigger_a_recording_with_a_request_or_a_mark(tmp_path):
    def get_command_fields(time_s):
        return {"record_requested": 5 <= time_s <= 8, "marks": ("missed",) if time_s == 20 else ()}

    snapshots = generate_snapshots(300, 10, SMALL_JPEGS, get_extra_fields=get_command_fields)
    assert get_spans_s(record_snapshots(tmp_path, snapshots)) == [(2.9, 8), (17.9, 24)]


def test_without_a_controller_recording_requires_when_always(tmp_path):
    assert record_snapshots(tmp_path / "a", generate_snapshots(50, 10, SMALL_JPEGS)) == []
    assert not (tmp_path / "a").exists()
    assert get_spans_s(
        record_snapshots(tmp_path / "b", generate_snapshots(50, 10, SMALL_JPEGS), when="always")
    ) == [(0, 4.9)]


def test_frames_are_subsampled_evenly_to_the_budget_and_replay_exactly(tmp_path):
    snapshots = generate_snapshots(600, 120, render_scene_jpegs(60, step=6))
    (recording,) = record_snapshots(tmp_path, snapshots, when="always", budget_mb_per_s=1)
    records = list(recording.read_records())
    gaps = np.diff([record.sequence for record in records if record.frame])
    assert len(records) == 600
    assert 2 <= gaps[1:].min() >= gaps[1:].max() - 1
    assert 4.5e6 < recording.path.stat().st_size < 5.3e6
    assert (
        "bit for bit" in ReplayJob((recording.path,), ConfigOverrides()).run(None, float).lines[1]
    )


def test_uncompressed_frames_are_encoded_and_reported_as_inexact(tmp_path):
    def decompress_frame(snapshot):
        pixels = snapshot.frame.decode(color=False).pixels
        return replace(snapshot, frame=Frame.from_pixels(pixels, snapshot.capture_time_us))

    (recording,) = record_snapshots(
        tmp_path, map(decompress_frame, generate_snapshots(10)), when="always"
    )
    report = ReplayJob((recording.path,), ConfigOverrides()).run(None, float)
    assert not report.failed
    assert "10 frames are not exact" in report.lines[-1]


def test_continuous_recording_stays_within_the_quota(tmp_path):
    recordings = record_snapshots(tmp_path, generate_snapshots(600), when="always", quota_gb=0.004)
    assert 2e6 < sum(recording.path.stat().st_size for recording in recordings) <= 4e6
    assert list(recordings[-1].read_records())[-1].sequence == 599


@pytest.mark.parametrize("fault", ["missing at boot", "unplugged"])
def test_a_missing_disk_is_reported_and_used_when_it_returns(tmp_path, fault):
    mount_point = tmp_path / "usb"
    snapshots = generate_snapshots(10_000, jpegs=SMALL_JPEGS)
    if fault == "missing at boot":
        mount_point.touch()
    recorder, alerts = start_recorder(RecordingStore(mount_point / "waldo"), when="always")

    def send_until(condition):
        return wait_until(lambda: recorder.send(next(snapshots)) or condition(), 20)

    if fault == "unplugged":
        send_until(lambda: recorder.file_name)
        shutil.rmtree(mount_point)
        mount_point.touch()
    assert "cannot record to" in send_until(alerts.get_alerts)[0].message
    assert recorder.file_name is None
    mount_point.unlink()
    send_until(lambda: recorder.file_name and not alerts.get_alerts())
    recorder.close()
    assert Recording(
        mount_point / "waldo" / RecordingStore(mount_point / "waldo").list_entries()[0].path.name
    ).is_complete


def test_a_full_disk_is_reported_before_the_match(tmp_path):
    recorder, alerts = start_recorder(RecordingStore(tmp_path), min_free_gb=100_000)
    assert "the disk is full" in wait_until(alerts.get_alerts)[0].message
    recorder.close()


def test_a_blocked_disk_drops_frames_but_keeps_results_and_never_blocks_send(tmp_path):
    disk_released = threading.Event()

    class BlockingStore(RecordingStore):
        def ensure_free_space(self, *_):
            disk_released.wait()

    recorder, alerts = start_recorder(BlockingStore(tmp_path), when="always", budget_mb_per_s=1000)
    large_jpegs = [SMALL_JPEGS[0] + bytes(1_000_000)]
    for snapshot in generate_snapshots(100, jpegs=large_jpegs):
        recorder.send(snapshot)
    time.sleep(0.1)
    recorder.update_alerts()
    assert "too slow" in alerts.get_alerts()[0].message
    assert recorder.file_name is None
    disk_released.set()
    recorder.close()
    records = list(Recording(RecordingStore(tmp_path).list_entries()[0].path).read_records())
    assert len(records) == 100
    assert 0 < sum(record.frame is None for record in records) == recorder.dropped_frame_count


def test_a_stalled_writer_is_reported_only_when_there_is_something_to_record(tmp_path):
    writer_stalled, writer_released = threading.Event(), threading.Event()

    class StallingStore(RecordingStore):
        def get_free_bytes(self):
            writer_stalled.set()
            writer_released.wait()
            return super().get_free_bytes()

    recorder, alerts = start_recorder(StallingStore(tmp_path))
    snapshots = list(generate_snapshots(100, jpegs=[SMALL_JPEGS[0] + bytes(1_000_000)]))
    assert writer_stalled.wait(60)
    for snapshot in snapshots[:-2]:
        recorder.send(snapshot)
    recorder.update_alerts()
    assert alerts.get_alerts() == []
    for snapshot in snapshots[-2:]:
        recorder.send(replace(snapshot, record_requested=True))
    recorder.update_alerts()
    assert "too slow" in alerts.get_alerts()[0].message
    writer_released.set()
    recorder.close()


def test_a_recording_is_never_overwritten(tmp_path):
    path = record_scene(tmp_path / "a.mcap", 1)
    with pytest.raises(FileExistsError):
        record_scene(path, 1)

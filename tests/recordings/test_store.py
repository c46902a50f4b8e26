import logging
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import WaldoError
from pipeline.messages.robot_state import MatchState
from pipeline.recordings.adoption import adopt_version_1_recordings
from pipeline.recordings.reader import Recording
from pipeline.recordings.store import RecordingStore, format_match_label
from tests.conftest import VERSION_1_DIRECTORY

QUALIFIER = MatchState(on_field=True, event="CASJ", match_type=2, match_number=12, replay_number=1)


def add_recording(store, match, size_bytes=1000):
    path = store.begin_recording(match, "front")
    path.write_bytes(bytes(size_bytes))
    store.end_recording(path)
    return path


def test_file_name_contains_event_match_and_camera(tmp_path):
    assert re.fullmatch(
        r"00001_CASJ-Q12_front_\w{4}\.mcap", add_recording(RecordingStore(tmp_path), QUALIFIER).name
    )


@given(
    st.text() | st.sampled_from(["../../etc", "..\\..", "/root", "CON", "a\0b", "a:b*?"]), st.text()
)
def test_event_and_camera_names_cannot_escape_the_directory(tmp_path, event, camera):
    store = RecordingStore(tmp_path)
    path = store.begin_recording(MatchState(event=event, match_type=2), camera[:64])
    path.touch()
    assert path.parent == tmp_path
    assert re.fullmatch(r"[A-Za-z0-9_-]+\.mcap", path.name)
    assert [entry.path for entry in store.list_entries()] == [path]
    path.unlink()


def test_entry_order_ignores_modification_time(tmp_path):
    paths = [add_recording(RecordingStore(tmp_path), QUALIFIER) for _ in range(4)]
    for path, mtime_s in zip(paths, (2e9, 0, 1e9, 0), strict=True):
        os.utime(path, (mtime_s, mtime_s))
    assert [entry.path for entry in RecordingStore(tmp_path).list_entries()] == paths


def test_eviction_deletes_practice_first_and_skips_kept_active_and_foreign_files(tmp_path):
    store = RecordingStore(tmp_path)
    first, kept, practice, last = (
        add_recording(store, match) for match in (QUALIFIER, MatchState(), MatchState(), QUALIFIER)
    )
    store.set_keep(kept.name, True)
    active = store.begin_recording(MatchState(), "front")
    active.write_bytes(bytes(1000))
    foreign = tmp_path / "best run.mcap"
    foreign.write_bytes(bytes(9000))

    store.ensure_free_space(1000, 5000, 0)
    assert set(tmp_path.glob("*.mcap")) == {first, kept, last, active, foreign}
    store.ensure_free_space(2000, 5000, 0)
    assert set(tmp_path.glob("*.mcap")) == {kept, last, active, foreign}
    assert not practice.exists()


def test_quota_spares_a_renamed_recording_and_logs_each_deletion(tmp_path, caplog):
    store = RecordingStore(tmp_path)
    renamed, evicted = (add_recording(store, QUALIFIER) for _ in range(2))
    renamed = renamed.rename(tmp_path / "00001_FINAL-do-not-delete_front_8f2c.mcap")
    with caplog.at_level(logging.INFO):
        RecordingStore(tmp_path).ensure_free_space(1000, 1000, 0)
    assert list(tmp_path.glob("*.mcap")) == [renamed]
    assert f"deleted {evicted.name}" in caplog.text


def test_recordings_copied_from_another_directory_are_outside_the_quota(tmp_path):
    path = add_recording(RecordingStore(tmp_path / "robot"), QUALIFIER)
    laptop_store = RecordingStore(shutil.copytree(tmp_path / "robot", tmp_path / "laptop"))
    own_path = add_recording(laptop_store, QUALIFIER)
    laptop_store.ensure_free_space(500, 1500, 0)
    assert own_path.exists()
    laptop_store.ensure_free_space(1500, 1500, 0)
    assert [entry.path.name for entry in laptop_store.list_entries()] == [path.name]


def test_upgrade_adopts_only_version_1_recordings_with_their_original_name(tmp_path):
    record = Recording(VERSION_1_DIRECTORY / "match.mcap").first_record
    for number, label in enumerate([format_match_label(record.match), "FINAL-E1"]):
        name = f"0000{number}_{label}_{record.spec.camera.name}_8f2c.mcap"
        shutil.copy(VERSION_1_DIRECTORY / "match.mcap", tmp_path / name)
    store = RecordingStore(tmp_path)
    adopt_version_1_recordings(store)
    assert [entry.is_owned for entry in store.list_entries()] == [True, False]


@pytest.mark.parametrize(
    ("quota_bytes", "min_free_bytes", "expected_message"),
    [(500, 0, "quota_gb"), (1e9, 1e18, "disk is full")],
)
def test_nothing_is_deleted_if_eviction_cannot_free_enough_space(
    tmp_path, quota_bytes, min_free_bytes, expected_message
):
    store = RecordingStore(tmp_path)
    path = add_recording(store, MatchState())
    with pytest.raises(WaldoError, match=expected_message):
        store.ensure_free_space(1000, quota_bytes, min_free_bytes)
    assert path.exists()


def test_only_managed_recordings_without_keep_marker_can_be_deleted(tmp_path):
    store = RecordingStore(tmp_path / "recordings")
    path = add_recording(store, MatchState())
    store.set_keep(path.name, True)
    for name, expected_message in (
        (path.name, "marked to keep"),
        (f"../recordings/{path.name}", "no recording"),
    ):
        with pytest.raises(WaldoError, match=expected_message):
            store.delete_recording(name)
    store.set_keep(path.name, False)
    store.delete_recording(path.name)
    assert not list(store.directory.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="Windows has drive letters")
def test_unmounted_usb_drive_does_not_fall_back_to_the_root_disk():
    with pytest.raises(WaldoError, match="no USB stick"):
        RecordingStore(Path("/media/no-such-stick/waldo")).get_free_bytes()

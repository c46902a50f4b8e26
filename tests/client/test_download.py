import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from pipeline.client.download import Downloader, RemoteRecording, select_newest_match
from pipeline.client.http import CoprocessorClient
from pipeline.config.loader import read_config
from pipeline.messages.robot_state import MatchState
from pipeline.recordings.store import RecordingStore
from tests.support.commands import find_free_port, run_expecting_error, run_waldo, wait_until
from tests.support.pages import (
    PASSWORD,
    make_password_environment,
    run_coprocessor,
    write_web_config,
)

Q1_FRONT, Q2_FRONT, Q2_BACK = (
    "00001_EV-Q1_front_aaaa.mcap",
    "00002_EV-Q2_front_bbbb.mcap",
    "00003_EV-Q2_back_cccc.mcap",
)


def make_remote_recording(name):
    _, label, camera, _ = name.split("_")
    return RemoteRecording(name=name, label=label, camera=camera, size_bytes=1, active=False)


def write_robot_recordings(directory, size_bytes, *names):
    (directory / "recordings").mkdir()
    for name in names:
        (directory / "recordings" / name).write_bytes(os.urandom(size_bytes))


def is_identical_copy(directory, name):
    return (directory / "laptop" / name).read_bytes() == (
        directory / "recordings" / name
    ).read_bytes()


def test_newest_match_is_selected_along_with_a_later_practice_run():
    practice = [f"0000{number}_practice_front_dddd.mcap" for number in (4, 5)]
    selected = select_newest_match(
        [*map(make_remote_recording, [Q1_FRONT, Q2_FRONT, Q2_BACK, *practice])]
    )
    assert [recording.name for recording in selected] == [Q2_FRONT, Q2_BACK, practice[1]]
    assert select_newest_match([]) == []


def test_newest_run_includes_every_camera_with_a_non_ascii_name(tmp_path):
    store = RecordingStore(tmp_path)
    names = [store.begin_recording(MatchState(), camera).name for camera in "左右左右"]
    selected = select_newest_match([*map(make_remote_recording, names)])
    assert [recording.name for recording in selected] == names[2:]


def test_recording_name_with_path_traversal_is_rejected():
    with pytest.raises(ValidationError):
        make_remote_recording("00001_../../x_front_aaaa.mcap")


def test_pull_downloads_newest_match_and_settings_then_only_new_data(tmp_path, robot):
    write_robot_recordings(tmp_path, 300_000, Q1_FRONT, Q2_FRONT, Q2_BACK)
    output_directory = tmp_path / "laptop"
    run_waldo("password", input=PASSWORD, env=make_password_environment(tmp_path))
    with run_coprocessor(write_web_config(tmp_path, robot, host="0.0.0.0")) as client:
        client.log_in()
        client.edit_settings("pipeline", "ball", threshold="0.77")
        pull_arguments = "pull", f"{client.url}/", "--out", output_directory
        assert "incorrect password" in run_expecting_error(*pull_arguments, input="wrong password")
        run_waldo(*pull_arguments, input=PASSWORD)
        assert {path.name for path in output_directory.iterdir()} == {Q2_FRONT, Q2_BACK, "robot"}
        assert read_config(output_directory / "robot" / "waldo.toml").pipelines[0].threshold == 0.77

        with (tmp_path / "recordings" / Q2_BACK).open("ab") as file:
            file.write(b"more")
        (output_directory / "robot" / "waldo.toml").write_text("# Edited.")
        output = run_waldo(*pull_arguments, "--all", input=PASSWORD).stderr
        assert (output_directory / "robot" / "waldo.earlier1.toml").read_text() == "# Edited."
        RecordingStore(output_directory).ensure_free_space(1000, 1000, 0)
        assert [name in output for name in (Q1_FRONT, Q2_FRONT, Q2_BACK)] == [True, False, True]
        assert all(is_identical_copy(tmp_path, name) for name in (Q1_FRONT, Q2_FRONT, Q2_BACK))


def test_unreachable_or_invalid_address_gives_a_one_line_error(tmp_path):
    assert "cannot reach" in run_expecting_error(
        "pull", f"127.0.0.1:{find_free_port()}", cwd=tmp_path
    )
    assert "not a valid address" in run_expecting_error("pull", "127.0.0.1:port", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_download_resumes_after_a_dropped_connection_and_pauses_during_a_match(tmp_path, robot):
    write_robot_recordings(tmp_path, 40_000_000, Q1_FRONT, Q2_FRONT)
    config = write_web_config(tmp_path, robot, recording={"when": "never"})
    wait_messages, offsets, resume_event = [], [], threading.Event()

    def record_progress(offset):
        offsets.append(offset)
        if offset > 1_000_000:
            resume_event.wait(60)

    with ThreadPoolExecutor(1) as pool:
        with run_coprocessor(config) as client:
            downloader = Downloader(CoprocessorClient(client.url, str), wait_messages.append)
            old_recording, new_recording = downloader.list_recordings()
            download = pool.submit(
                downloader.download_recording, new_recording, tmp_path / "laptop", record_progress
            )
            wait_until(lambda: offsets and offsets[-1] > 1_000_000)
            client.process.kill()
        resume_event.set()
        wait_until(lambda: wait_messages)
        assert not (tmp_path / "laptop" / Q2_FRONT).exists()
        with run_coprocessor(config) as client:
            download.result(60)
            assert is_identical_copy(tmp_path, Q2_FRONT)
            assert offsets.count(offsets[0]) == 1

            # This download resumes from a corrupt partial file, and a match interrupts it.
            (tmp_path / "laptop" / f"{Q1_FRONT}.part").write_bytes(bytes(200_000))
            resume_event.clear(), offsets.clear()
            download = pool.submit(
                downloader.download_recording, old_recording, tmp_path / "laptop", record_progress
            )
            wait_until(lambda: offsets and offsets[-1] > 1_000_000)
            robot.set_enabled(True, on_field=True)
            wait_until(lambda: client.request_json("recordings")["held"])
            resume_event.set()
            assert client.send_request("recordings/file", name=Q1_FRONT).status == 423
            time.sleep(1)
            assert offsets[-1] < 30_000_000
            robot.set_enabled(False, on_field=True)
            download.result(60)
            assert is_identical_copy(tmp_path, Q1_FRONT)

import random
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.config.backup import make_backup
from pipeline.config.history import MAX_HISTORY_VERSIONS, get_undo_stack
from pipeline.config.loader import read_config
from pipeline.config.writer import ManualEditError, redo_save, save_text, undo_save
from pipeline.errors import WaldoError

RESTORE_LOOP_SCRIPT = """
import itertools, sys
from pathlib import Path
from pipeline.config.backup import restore_backup

directory = Path(sys.argv[1])
for iteration in itertools.count():
    backup = (directory / f"{iteration % 2}.zip").read_bytes()
    restore_backup(backup, directory / "robot" / "waldo.toml")
    if iteration == 0:
        print(flush=True)
"""


def make_config_text(number):
    return f'# save {number}\n[[pipeline]]\nname = "p{number}"\ndetector = "blob"\n'


def test_undo_restores_each_previous_version_byte_for_byte(tmp_path):
    path, first = tmp_path / "waldo.toml", b"\xef\xbb\xbf" + make_config_text(0).encode()
    path.write_bytes(first)
    for number in (1, 2, 2):
        save_text(path, make_config_text(number))
    assert [undo_save(path).pipelines[0].name for _ in range(2)] == ["p1", "p0"]
    assert path.read_bytes() == first
    with pytest.raises(WaldoError, match="nothing to undo"):
        undo_save(path)


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["save", "amend", "undo", "redo"]), max_size=12))
def test_history_matches_a_pair_of_stacks(tmp_path_factory, actions):
    path = tmp_path_factory.mktemp("history") / "waldo.toml"
    past, future = [make_config_text(0)], []
    save_text(path, past[0])
    for number, action in enumerate(actions, 1):
        if action in ("save", "amend"):
            save_text(path, make_config_text(number), amend=action == "amend")
            past = past[:-1] if action == "amend" and len(past) > 1 else past
            past, future = [*past, make_config_text(number)], []
        elif action == "undo" and len(past) > 1:
            undo_save(path)
            future.append(past.pop())
        elif action == "redo" and future:
            redo_save(path)
            past.append(future.pop())
        else:
            with pytest.raises(WaldoError, match=f"nothing to {action}"):
                (undo_save if action == "undo" else redo_save)(path)
        assert path.read_text() == past[-1]


def test_undo_and_redo_preserve_manual_edits_made_between_and_after_saves(tmp_path):
    path = tmp_path / "waldo.toml"
    save_text(path, make_config_text(0))
    for saved_line, manual_line in [
        ("threshold = 0.5", "gain = 3  # by hand"),
        ("min_contrast = 9", "# a note"),
    ]:
        save_text(path, f"{path.read_text()}{saved_line}\n")
        path.write_text(f"{path.read_text()}{manual_line}\n")
    edited_text = path.read_text()
    for _ in range(2):
        undo_save(path)
    assert path.read_text() == make_config_text(0) + "gain = 3  # by hand\n# a note\n"
    for _ in range(2):
        redo_save(path)
    assert path.read_text() == edited_text


def test_undo_of_a_manually_edited_key_needs_force_and_can_be_redone(tmp_path):
    path = tmp_path / "waldo.toml"
    save_text(path, make_config_text(0))
    save_text(path, make_config_text(0) + "threshold = 0.5\n")
    path.write_text(make_config_text(0) + "threshold = 0.7\n")
    with pytest.raises(ManualEditError, match=r"p0\.threshold from 0\.7 to not set"):
        undo_save(path)
    assert read_config(path).pipelines[0].threshold == 0.7
    undo_save(path, force=True)
    assert path.read_text() == make_config_text(0)
    assert redo_save(path).pipelines[0].threshold == 0.7


def test_invalid_text_is_not_saved(tmp_path):
    path = tmp_path / "waldo.toml"
    save_text(path, make_config_text(0))
    with pytest.raises(WaldoError, match="threshold"):
        save_text(path, make_config_text(1) + "threshold = 9\n")
    assert path.read_text() == make_config_text(0)


def test_history_is_limited_to_max_history_versions(tmp_path):
    path = tmp_path / "waldo.toml"
    for number in range(MAX_HISTORY_VERSIONS + 5):
        save_text(path, make_config_text(number))
    versions = get_undo_stack(path).list_versions()
    assert len(versions) == MAX_HISTORY_VERSIONS
    assert versions[-1].read_text() == make_config_text(MAX_HISTORY_VERSIONS + 3)


def test_kill_during_save_leaves_the_old_or_new_config_with_its_model(tmp_path):
    for number in range(2):
        (tmp_path / "m.onnx").write_bytes(bytes([number]) * 300_000)
        text = f'[[pipeline]]\nname = "{number}"\ndetector = "network"\nmodel = "m.onnx"\n'
        (tmp_path / f"{number}.zip").write_bytes(make_backup(tmp_path / "waldo.toml", text))
    rng = random.Random(0)
    for _ in range(4):
        command = [sys.executable, "-c", RESTORE_LOOP_SCRIPT, tmp_path]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(rng.uniform(0, 0.03))
            process.kill()
        pipeline = read_config(tmp_path / "robot" / "waldo.toml").pipelines[0]
        model = (tmp_path / "robot" / pipeline.model).read_bytes()
        assert model == bytes([int(pipeline.name)]) * 300_000

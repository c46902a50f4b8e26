import json
import os
import shutil
import subprocess
from dataclasses import replace

import psutil
import pytest

from pipeline.sources.inputs import InputReport, expand_inputs, read_input_frames
from pipeline.training.data.annotation_store import AnnotationStore
from pipeline.training.data.labels import BoxField
from tests.support.commands import run_waldo, start_waldo, wait_until
from tests.support.recordings import make_scene_spec, record_scene, render_scene_jpegs
from tests.support.scenes import write_dataset


@pytest.fixture
def mixed_directory(tmp_path):
    """Two recordings and a screenshot, with one file of each type that cannot be read."""
    directory = tmp_path / "recordings"
    (directory / "robot").mkdir(parents=True)
    jpegs = render_scene_jpegs(4, step=40)
    record_scene(directory / "q1.mcap", 2, jpegs=jpegs[:2])
    record_scene(directory / "q3.mcap", 1, jpegs=jpegs[2:])
    (directory / "screenshot.jpg").write_bytes(jpegs[3])
    (directory / "q2.mcap").touch()
    for name in ("photo.HEIC", "clip.mp4", "notes.txt", "Thumbs.db", "._q1.mcap", "q1.mcap.keep"):
        (directory / name).write_bytes(b"junk")
    return directory


def test_every_file_of_a_directory_is_read_or_reported(mixed_directory):
    (mixed_directory / "cut.jpg").write_bytes(render_scene_jpegs()[0][:9000])
    report = InputReport()
    groups = expand_inputs([mixed_directory, mixed_directory / "missing.mp4"], report)
    frames = [(frame.path.name, frame.frame_number) for frame in read_input_frames(groups, report)]
    assert frames == [("q1.mcap", 0), ("q1.mcap", 1), ("q3.mcap", 0), ("screenshot.jpg", 2)]
    unreadable_names = ["missing.mp4", "clip.mp4", "q2.mcap", "cut.jpg", "photo.HEIC"]
    for name, error in zip(unreadable_names, report.errors, strict=True):
        assert name in error
    assert [notice.rpartition(": ")[2] for notice in report.notices] == ["notes.txt, robot/"]


def test_replay_processes_the_readable_files_and_exits_with_1(mixed_directory):
    process = run_waldo("replay", mixed_directory, "--jsonl", "-", expected_status=1)
    sources = [json.loads(line)["source"] for line in process.stdout.splitlines()]
    assert sources == ["q1.mcap", "q1.mcap", "q3.mcap", "screenshot.jpg"]
    assert all(
        name in process.stderr for name in ("q2.mcap", "photo.HEIC", "clip.mp4", "notes.txt")
    )


def test_export_names_the_files_that_it_cannot_export(mixed_directory, tmp_path):
    process = run_waldo("export", mixed_directory, "--to", tmp_path / "a.wpilog", expected_status=1)
    assert {path.name for path in tmp_path.glob("*.wpilog")} == {"a-q1.wpilog", "a-q3.wpilog"}
    assert all(name in process.stderr for name in ("q2.mcap", "screenshot.jpg"))


def test_label_uses_recordings_and_images_together(mixed_directory, tmp_path):
    process = run_waldo("label", mixed_directory, "--out", tmp_path / "set", expected_status=1)
    stems = {name[:2] for name in AnnotationStore(tmp_path / "set").get_states()}
    assert stems == {"q1", "q3", "sc"}
    assert process.stderr.count("photo.HEIC") == 1


@pytest.mark.parametrize(
    "arguments", [["replay", "--jsonl"], ["export", "--to"], ["label", "--out"]]
)
def test_status_is_2_if_no_input_is_readable(tmp_path, arguments):
    for name in ("q1.mcap", "q2.mcap"):
        (tmp_path / name).touch()
    process = run_waldo(*arguments, tmp_path / "output", tmp_path, expected_status=2)
    assert all(name in process.stderr for name in ("q1.mcap", "q2.mcap"))
    assert len(list(tmp_path.iterdir())) == 2


def test_eval_scores_the_readable_images_and_exits_with_1(tmp_path):
    (write_dataset(tmp_path, 1, 2) / "val/images/photo.heic").write_bytes(b"junk")
    process = run_waldo("eval", tmp_path, "--json", expected_status=1)
    assert json.loads(process.stdout)["images"] == 2
    assert "photo.heic is not a readable image" in process.stderr


def test_each_recording_is_labelled_by_its_own_pipeline(tmp_path):
    jpegs = render_scene_jpegs(4, step=40)
    specs = {
        "a-tags": make_scene_spec(name="tags", detector="apriltag"),
        "b-large": make_scene_spec(name="large", filter={"min_size_px": 300}),
        "c-ball": make_scene_spec(),
    }
    for (name, spec), jpeg in zip(specs.items(), jpegs, strict=False):
        camera = spec.camera.model_copy(update={"name": "rear" if "large" in name else "front"})
        record_scene(tmp_path / f"{name}.mcap", 1, jpegs=[jpeg], spec=replace(spec, camera=camera))
    run_waldo("label", tmp_path, "--out", tmp_path / "set", "--accept")
    store = AnnotationStore(tmp_path / "set")
    assert store.classes == ("large", "ball")
    class_ids = [store.read_boxes(name)[:, BoxField.CLASS].tolist() for name in store.get_states()]
    assert class_ids == [[1, 1, 1], [], [1, 1, 1]]


def list_workers(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "spawn_main" in str(child.cmdline())]


def test_killed_worker_fails_only_its_own_input(tmp_path):
    record_scene(tmp_path / "q1.mcap", 2)
    for name in ("q2.mcap", "q3.mcap"):
        shutil.copy(tmp_path / "q1.mcap", tmp_path / name)

    with start_waldo("replay", tmp_path, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: list_workers(process))[0].kill()
        _, stderr = process.communicate(timeout=120)
    assert process.returncode == 1
    assert (stderr.count(".mcap: its worker process died"), stderr.count("bit for bit")) == (1, 2)


def test_sigterm_ends_a_replay_whose_worker_is_frozen(tmp_path):
    shutil.copy(record_scene(tmp_path / "q1.mcap", 2), tmp_path / "q2.mcap")
    with start_waldo("replay", tmp_path, "--jsonl", tmp_path / "rows.jsonl") as process:
        worker = wait_until(lambda: list_workers(process))[0]
        worker.suspend()
        wait_until(lambda: len(list_workers(process)) == min(2, os.cpu_count()))
        process.terminate()
        assert process.wait(30) == 1
    assert not worker.is_running()
    assert len(list(tmp_path.iterdir())) == 2

import pytest

from pipeline.errors import WaldoError
from pipeline.system.outputs import check_output, open_output
from tests.support.commands import run_expecting_error, run_waldo
from tests.support.recordings import record_scene
from tests.support.scenes import write_dataset


@pytest.fixture(scope="module")
def input_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    return {
        "RECORDING": record_scene(directory / "q2.mcap", 2),
        "DATA": write_dataset(directory / "set", 2, 1),
    }


@pytest.mark.parametrize(
    ("command", "existing_name"),
    [
        ("export RECORDING --to robot.wpilog", "robot.wpilog"),
        ("export RECORDING --to q1.mp4", "q1.mp4"),
        ("replay --video q1.mp4 RECORDING", "q1.mp4"),
        ("replay RECORDING --jsonl rows.jsonl", "rows.jsonl"),
        ("eval DATA --sheet photo.jpg", "photo.jpg"),
        ("train DATA --kind kernel --out front.json", "front.json"),
        ("train DATA --out good.onnx", "good.onnx"),
        ("train DATA --out good.onnx", "good.report.html"),
        ("bundle --out installer.sh", "installer.sh"),
    ],
)
def test_existing_output_is_refused(input_paths, tmp_path, command, existing_name):
    (tmp_path / existing_name).write_text("original")
    arguments = [input_paths.get(word, word) for word in command.split()]
    message = run_expecting_error(*arguments, cwd=tmp_path)
    assert f"{existing_name} already exists" in message
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        existing_name: "original"
    }


def test_overwrite_replaces_the_output(input_paths, tmp_path):
    (tmp_path / "a.wpilog").write_text("original")
    run_waldo("export", input_paths["RECORDING"], "--to", tmp_path / "a.wpilog", "--overwrite")
    assert (tmp_path / "a.wpilog").read_bytes().startswith(b"WPILOG")


def test_export_checks_every_output_before_writing_the_first(tmp_path):
    for name in ("front", "rear"):
        record_scene(tmp_path / f"{name}.mcap", 1)
    (tmp_path / "q1-rear.wpilog").write_text("original")
    run_expecting_error("export", *tmp_path.glob("*.mcap"), "--to", tmp_path / "q1.wpilog")
    assert not (tmp_path / "q1-front.wpilog").exists()


def test_file_created_during_the_work_is_not_replaced(tmp_path):
    def write_both_files():
        with open_output(tmp_path / "a", overwrite=False) as temporary_path:
            temporary_path.write_text("new")
            (tmp_path / "a").write_text("original")

    with pytest.raises(WaldoError, match="already exists"):
        write_both_files()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]


def test_overwrite_never_permits_a_directory_an_input_or_an_impossible_path(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to(tmp_path / "input")
    for name, cause in [
        ("", "is a directory"),
        ("link", "an input"),
        ("input/a", "not a writable"),
    ]:
        with pytest.raises(WaldoError, match=cause):
            check_output(tmp_path / name, True, [tmp_path / "input"])

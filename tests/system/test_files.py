import pytest

from pipeline.errors import WaldoError
from pipeline.system.files import read_bytes, read_text, replace_atomically, write_atomically


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text("old")

    def interrupt_write():
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt_write()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("rows.jsonl", "old")]


def test_write_error_names_the_path(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WaldoError, match=r"cannot write .*out\.txt"):
        write_atomically(tmp_path / "file" / "out.txt", b"")


def test_read_errors_name_the_size_limit_and_the_encoding(tmp_path):
    path = tmp_path / "waldo.toml"
    path.write_text("team = 1", encoding="utf-16")
    with pytest.raises(WaldoError, match="larger than the limit"):
        read_bytes(path, 10)
    with pytest.raises(WaldoError, match="save it with the encoding UTF-8"):
        read_text(path, 100)

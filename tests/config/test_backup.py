import io
import json
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config.assets import sanitize_asset_path
from pipeline.config.backup import MAX_BACKUP_BYTES, make_backup, restore_backup, unpack_backup
from pipeline.config.writer import undo_save
from pipeline.errors import WaldoError

CONFIG_TEMPLATE = """\
# Ours.
[[camera]]
name = "front"
source = "demo"
calibration = "lens caf\u00e9.json"

[[pipeline]]
name = "fuel"
detector = "network"
model = "{}"  # trained on day 1
"""


def write_config_with_assets(directory, model_path="models/fuel.onnx", model=b"ours"):
    (directory / model_path).parent.mkdir(parents=True, exist_ok=True)
    directory.mkdir(exist_ok=True)
    (directory / model_path).write_bytes(model)
    (directory / "lens caf\u00e9.json").write_bytes(b"lens")
    (directory / "waldo.toml").write_bytes(CONFIG_TEMPLATE.format(model_path).encode())
    return directory / "waldo.toml"


def read_all_files(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


def make_archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def test_restore_to_an_empty_directory_reproduces_all_files(tmp_path):
    restore_backup(
        make_backup(write_config_with_assets(tmp_path / "old")), tmp_path / "new" / "waldo.toml"
    )
    assert read_all_files(tmp_path / "new") == read_all_files(tmp_path / "old")


def test_restore_overwrites_no_model_so_it_can_be_undone(tmp_path):
    path = write_config_with_assets(tmp_path / "robot", model=b"tuned at the field")
    restored = restore_backup(make_backup(write_config_with_assets(tmp_path / "laptop")), path)
    assert (path.parent / restored.pipelines[0].model).read_bytes() == b"ours"
    assert "# trained on day 1" in path.read_text(encoding="utf-8")
    assert (path.parent / undo_save(path).pipelines[0].model).read_bytes() == b"tuned at the field"


def test_external_model_is_restored_inside_the_config_directory(tmp_path):
    (tmp_path / "old").mkdir()
    backup = make_backup(write_config_with_assets(tmp_path / "old", "../fuel.onnx"))
    (tmp_path / "fuel.onnx").unlink()
    config = restore_backup(backup, tmp_path / "new" / "waldo.toml")
    assert config.pipelines[0].model == "models/fuel.onnx"
    assert not (tmp_path / "fuel.onnx").exists()


@given(st.text("ab./\\: \0\n", max_size=12), st.sampled_from(["", ".json", ".ONNX", ".toml"]))
def test_sanitized_path_stays_inside_the_config_directory(stem, suffix):
    path = sanitize_asset_path(stem + suffix, "models")
    assert path.lower().endswith((".json", ".onnx"))
    assert all(
        part and part[0] != "." and not set(part) & set(":\\\0\n") for part in path.split("/")
    )


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"", "not a Waldo backup"),
        (make_archive({"photo.jpg": b""}), "not a Waldo backup"),
        (make_archive({"backup.json": "[]"}), "not a Waldo backup"),
        (make_archive({"backup.json": '{"version": 2}'}), "version 2; upgrade"),
        (
            make_archive({"backup.json": '{"version": 1, "files": {}}', "waldo.toml": ""}),
            "pipeline",
        ),
    ],
    ids=["empty", "unrelated zip", "malformed manifest", "newer", "invalid config"],
)
def test_invalid_backup_changes_no_file(tmp_path, data, expected_message):
    path = write_config_with_assets(tmp_path)
    before = read_all_files(tmp_path)
    with pytest.raises(WaldoError, match=expected_message):
        restore_backup(data, path)
    assert read_all_files(tmp_path) == before


def test_backup_above_the_uncompressed_size_limit_is_rejected():
    manifest = json.dumps({"version": 1, "files": {str(n): "big" for n in range(101)}})
    with pytest.raises(WaldoError, match="at most 100 MB"):
        unpack_backup(
            make_archive({"backup.json": manifest, "big": bytes(MAX_BACKUP_BYTES // 100)})
        )


def test_corrupt_byte_is_rejected_or_has_no_effect(tmp_path):
    backup = make_backup(write_config_with_assets(tmp_path))
    for offset in range(len(backup)):
        corrupted = bytearray(backup)
        corrupted[offset] ^= 0x55
        with suppress(WaldoError):
            assert unpack_backup(bytes(corrupted)) == unpack_backup(backup)

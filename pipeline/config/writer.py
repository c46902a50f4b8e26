"""Atomic config saves, with undo and redo that survive a power cut and preserve manual edits."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pipeline.config.changes import (
    TableNames,
    describe_changes,
    flatten_values,
    list_changed_paths,
    summarize_phrases,
)
from pipeline.config.history import Revision, RevisionStack, get_redo_stack, get_undo_stack
from pipeline.config.loader import MAX_CONFIG_BYTES, parse_config_text, read_config
from pipeline.config.root import Config
from pipeline.config.toml_editor import edit_config_text
from pipeline.errors import WaldoError
from pipeline.system.files import decode_text, read_bytes, read_text, write_atomically


class ManualEditError(WaldoError):
    """An undo or redo would replace an edit that was made outside Waldo. `force` permits it."""


def save_changes(path: Path, old: Config, new: Config, amend: bool = False) -> None:
    """Write the differences between `old` and `new` to the file, and preserve the rest."""
    save_text(path, render_changes(path, old, new), amend)


def render_changes(path: Path, old: Config, new: Config) -> str:
    """Return the text that `save_changes` would write."""
    text = read_text(path, MAX_CONFIG_BYTES)
    parse_config_text(text, path)  # The file may have become invalid since it was loaded.
    return text if old == new else edit_config_text(text, old, new)


def save_text(path: Path, text: str, amend: bool = False) -> Config:
    """Validate `text`, add the current file to the history, and replace it atomically.

    With `amend`, this save and the previous one are undone together.
    """
    config, data = parse_config_text(text, path), text.encode()
    previous_data = read_bytes(path, MAX_CONFIG_BYTES) if path.exists() else None
    if previous_data == data:
        return config
    if previous_data is not None:
        undo_stack = get_undo_stack(path)
        latest = undo_stack.read_latest() if amend else None
        if latest and latest.after == previous_data:
            undo_stack.amend_latest(data)
        else:
            undo_stack.push_revision(previous_data, data)
    write_atomically(path, data)
    get_redo_stack(path).drop_all()
    return config


def undo_save(path: Path, force: bool = False) -> Config:
    """Revert the last save. Raise ManualEditError if that conflicts with a later manual edit."""
    return _revert_latest(path, get_undo_stack(path), get_redo_stack(path), "undo", force)


def redo_save(path: Path, force: bool = False) -> Config:
    """Revert the last undo. Raise ManualEditError if that conflicts with a later manual edit."""
    return _revert_latest(path, get_redo_stack(path), get_undo_stack(path), "redo", force)


def read_previous_configs(path: Path) -> Iterator[Config]:
    """Yield the config's valid previous versions, newest first."""
    for version in reversed(get_undo_stack(path).list_versions()):
        try:
            yield read_config(version)
        except WaldoError:
            continue


def _revert_latest(
    path: Path, source: RevisionStack, destination: RevisionStack, action: str, force: bool
) -> Config:
    """Revert the latest revision of `source`, and record that as a revision of `destination`."""
    current_data = read_bytes(path, MAX_CONFIG_BYTES)
    # A revision that ends where it started is left by an interrupted write.
    while (revision := source.read_latest()) and revision.before == current_data:
        source.drop_latest()
    if revision is None:
        raise WaldoError(f"there is nothing to {action} in {path.name}")
    config, data = _parse_data(revision.before, path), revision.before
    if revision.after != current_data:
        if merged_data := _merge_reversal(path, revision, current_data):
            config, data = _parse_data(merged_data, path), merged_data
        elif not force:
            raise ManualEditError(_describe_replacement(path, config))
    destination.push_revision(current_data, data)
    write_atomically(path, data)
    source.drop_latest()
    return config


def _merge_reversal(path: Path, revision: Revision, current_data: bytes) -> bytes | None:
    """Revert `revision` in a file that was edited afterwards, or return None on a conflict."""
    with suppress(WaldoError):
        before, after, current = (
            _parse_data(data, path)
            for data in (revision.before, revision.after or b"", current_data)
        )
        text = edit_config_text(decode_text(current_data, str(path)), after, before)
        after_values, current_values, merged_values = (
            flatten_values(config.to_dict())
            for config in (after, current, parse_config_text(text, path))
        )
        if all(
            merged_values.get(key_path) == current_values.get(key_path)
            for key_path in list_changed_paths(after_values, current_values)
            if not isinstance(current_values.get(key_path), TableNames)
        ):
            return text.encode()
    return None


def _describe_replacement(path: Path, replacement: Config) -> str:
    try:
        changes = summarize_phrases(describe_changes(read_config(path), replacement), 20)
    except WaldoError:
        changes = "its current text, which is not a valid config"
    return (
        f"{path.name} may have been edited outside this page. Continuing replaces the whole file, "
        f"and changes: {changes or 'only its comments and layout'}."
    )


def _parse_data(data: bytes, path: Path) -> Config:
    return parse_config_text(decode_text(data, str(path)), path)

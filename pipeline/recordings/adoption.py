"""Migrate a coprocessor's recordings from before the ownership index, so that the quota applies."""

from contextlib import suppress

from pipeline.errors import WaldoError
from pipeline.recordings.reader import Recording
from pipeline.recordings.store import RecordingStore, format_match_label


def adopt_version_1_recordings(store: RecordingStore) -> None:
    """Mark as owned each format 1 recording whose name still matches its match and camera."""
    for entry in store.list_entries():
        with suppress(WaldoError, OSError):
            record = Recording(entry.path).first_record
            camera_letters = filter(
                str.isalnum, record.spec.camera.name.encode("ascii", "ignore").decode()
            )
            if (
                record.spec.waldo_version is None
                and entry.label == format_match_label(record.match)
                and entry.camera.replace("-", "") == ("".join(camera_letters) or "camera")
            ):
                store.ownership.add_name(entry.path.name)

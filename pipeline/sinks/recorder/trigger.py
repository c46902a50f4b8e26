"""Decides when a recording starts and stops."""

from pipeline.messages.result import Snapshot

PRE_ROLL_US = 2_000_000
_POST_ROLL_US = 4_000_000
_AUTONOMOUS_POST_ROLL_US = 15_000_000


class RecordingTrigger:
    """Triggers on the match state, and on robot code's record requests and marks."""

    def __init__(self, always: bool) -> None:
        self._always = always
        self._match_end_us = self._mark_end_us = -1

    def should_record(self, snapshot: Snapshot) -> bool:
        """Return whether to record this snapshot. Pass every snapshot, in order."""
        time_us, match = snapshot.capture_time_us, snapshot.match
        if match.enabled:
            self._match_end_us = time_us + (
                _AUTONOMOUS_POST_ROLL_US if match.autonomous else _POST_ROLL_US
            )
        if snapshot.marks:
            self._mark_end_us = time_us + _POST_ROLL_US
        end_us = max(self._match_end_us, self._mark_end_us)
        return self._always or snapshot.record_requested or time_us <= end_us

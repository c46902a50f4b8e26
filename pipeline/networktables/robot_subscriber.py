"""Subscriptions to robot state: the commands for one camera, and the match state."""

import struct
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pipeline.errors import WaldoError
from pipeline.localization.state_history import RobotStateHistory
from pipeline.messages.robot_state import MatchState
from pipeline.networktables.client import NtClient
from pipeline.networktables.limelight_inputs import LimelightInputs
from pipeline.networktables.pose_inputs import make_pose_handlers
from pipeline.settings.camera import CameraSettings
from pipeline.system.alerts import AlertRegistry
from pipeline.system.clock import get_time_us

_MATCH_STATE_TIMEOUT_S = 20.0
"""A recording continues through a disconnection shorter than this."""
_RESYNC_DURATION_S = 1.0
"""For this long after a reconnection, the server may be resending its stored values."""
_MAX_MARK_LENGTH = 200
_MAX_EVENT_NAME_LENGTH = 64
_INVALID_VALUE_ERRORS = (ArithmeticError, TypeError, ValueError, WaldoError, struct.error)
_MATCH_FIELDS_BY_TOPIC = {
    "MatchType": "match_type",
    "MatchNumber": "match_number",
    "ReplayNumber": "replay_number",
}


@dataclass(frozen=True, slots=True)
class RobotCommands:
    """The commands received from robot code since the last poll. None means unchanged."""

    pipeline: object = None
    """The value as received, which may not be a valid pipeline index."""
    reset_pipeline: bool = False
    """Return to the camera's initial pipeline."""
    driver_mode: bool | None = None
    record: bool | None = None
    marks: tuple[str, ...] = ()


NO_COMMANDS = RobotCommands()


class RobotSubscriber:
    """Reads the topics that the robot publishes. Use it only on the camera thread."""

    def __init__(
        self,
        client: NtClient,
        camera: CameraSettings,
        clock: Callable[[], float] = time.monotonic,
        alerts: AlertRegistry | None = None,
    ) -> None:
        self.match = MatchState()
        self.offset_us: int | None = None
        """The robot's clock minus the local clock, or None if it is unknown."""
        self.history = RobotStateHistory()
        self._client = client
        self._alerts = alerts or AlertRegistry()
        self._start_time_us = get_time_us()
        self._handlers: dict[str, Callable[[Any, int], None]] = {}
        self._clock = clock
        self._last_connected_s = self._last_disconnected_s = clock()
        self._commands = NO_COMMANDS
        self._last_pipeline: object = None
        self._last_driver_mode = False
        self._last_mark: object = None
        handlers: dict[str, Callable[[Any], None]] = {
            f"{camera.limelight_root}/pipeline": self._handle_pipeline,
            f"{camera.topic_root}/driver_mode": self._handle_driver_mode,
            "/waldo/record": partial(self._handle_flag, "record"),
            "/FMSInfo/FMSControlData": self._handle_control_data,
        }
        for table in ("/FMSInfo", "/DriverStation"):
            handlers[f"{table}/ControlWord"] = self._handle_control_word
            handlers[f"{table}/EventName"] = self._handle_event_name
            for topic, field_name in _MATCH_FIELDS_BY_TOPIC.items():
                handlers[f"{table}/{topic}"] = partial(self._handle_match_field, field_name)
        if camera.photonlib:
            table = f"/photonvision/{camera.name}"
            handlers[f"{table}/pipelineIndexRequest"] = self._handle_pipeline
            handlers[f"{table}/driverModeRequest"] = self._handle_driver_mode
        for topic, handler in handlers.items():
            self.subscribe_timestamped(topic, partial(_call_without_timestamp, handler))
        self.subscribe_timestamped("/waldo/mark", self._handle_mark)
        self._limelight = LimelightInputs(client, camera, self.history)
        timestamped_handlers = self._limelight.handlers | make_pose_handlers(camera, self.history)
        for topic, timestamped_handler in timestamped_handlers.items():
            self.subscribe_timestamped(topic, timestamped_handler)

    def subscribe_timestamped(self, topic: str, handler: Callable[[Any, int], None]) -> None:
        """Call `handler` with each value of `topic` and its local timestamp in microseconds.

        A value has any type. `handler` rejects it by raising one of `_INVALID_VALUE_ERRORS`,
        which sets an alert until the topic has a valid value.
        """
        self._handlers[topic] = handler
        self._client.subscribe(topic)

    def poll_commands(self) -> RobotCommands:
        """Update `match` and `offset_us`, and return the new commands or `NO_COMMANDS`."""
        for topic, value, time_us in self._client.read_updates():
            message = None
            try:
                self._handlers[topic](value, time_us)
            except _INVALID_VALUE_ERRORS as error:
                message = f"ignored an invalid value of {topic}: {error!s:.200}"
            self._alerts.set_alert(topic, message, "warning")
        self._limelight.refresh_inputs()
        self.offset_us = self._client.get_robot_offset_us()
        if self.offset_us is not None or self._client.is_connected():
            self._last_connected_s = self._clock()
        else:
            self._handle_disconnection()
        commands, self._commands = self._commands, NO_COMMANDS
        return commands

    def _handle_disconnection(self) -> None:
        self._last_disconnected_s = self._clock()
        # Robot code may be restarting. If it is not, the server resends its requests.
        self._last_pipeline = None
        self.history.add_mount(get_time_us(), None)
        if self._last_driver_mode:
            self._handle_driver_mode(False)
        if self._last_disconnected_s - self._last_connected_s > _MATCH_STATE_TIMEOUT_S:
            self._last_connected_s = float("inf")  # Reset only once per disconnection.
            self.match = MatchState()
            self._handle_flag("record", False)

    def _handle_pipeline(self, value: object) -> None:
        self._last_pipeline = value
        self._commands = replace(self._commands, pipeline=value)

    def _handle_driver_mode(self, value: object) -> None:
        self._last_driver_mode = value == 1
        self._handle_flag("driver_mode", value)

    def _handle_flag(self, field_name: str, value: object) -> None:
        changes: dict[str, Any] = {field_name: value == 1}
        self._commands = replace(self._commands, **changes)

    def _handle_mark(self, value: object, time_us: int) -> None:
        is_resyncing = self._clock() - self._last_disconnected_s < _RESYNC_DURATION_S
        is_duplicate = is_resyncing and value == self._last_mark
        self._last_mark = value
        # The server stores the last mark, and sends it again to a restarted process.
        if value and not is_duplicate and time_us >= self._start_time_us:
            marks = (*self._commands.marks[-15:], _convert_to_text(value)[:_MAX_MARK_LENGTH])
            self._commands = replace(self._commands, marks=marks)

    def _handle_control_data(self, value: object) -> None:
        """Decode the integer bit field that controllers publish up to 2026."""
        bits = _parse_nonnegative_int(value)
        self._set_mode(
            enabled=bool(bits & 0x01), autonomous=bool(bits & 0x02), on_field=bool(bits & 0x10)
        )

    def _handle_control_word(self, value: object) -> None:
        """Decode the 64-bit little-endian word that controllers publish from 2027."""
        if isinstance(value, bytes) and len(value) == 8:
            bits = value[7]
            self._set_mode(
                enabled=bool(bits & 0x04), autonomous=bits & 0x03 == 1, on_field=bool(bits & 0x10)
            )

    def _set_mode(self, *, enabled: bool, autonomous: bool, on_field: bool) -> None:
        if enabled and not self.match.enabled:
            # The web page may have changed these since robot code's last command.
            self._handle_driver_mode(self._last_driver_mode)
            if self._last_pipeline is not None:
                self._handle_pipeline(self._last_pipeline)
            elif on_field:
                self._commands = replace(self._commands, reset_pipeline=True)
        self.match = replace(self.match, enabled=enabled, autonomous=autonomous, on_field=on_field)

    def _handle_event_name(self, value: object) -> None:
        self.match = replace(self.match, event=_convert_to_text(value)[:_MAX_EVENT_NAME_LENGTH])

    def _handle_match_field(self, field_name: str, value: object) -> None:
        changes: dict[str, Any] = {field_name: _parse_nonnegative_int(value)}
        self.match = replace(self.match, **changes)


def _call_without_timestamp(handler: Callable[[Any], None], value: object, _time_us: int) -> None:
    handler(value)


def _convert_to_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _parse_nonnegative_int(value: object) -> int:
    """Return `value` as an integer, or 0 unless it is a number in [0, 2**31)."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 0

"""The RobotPy calls that the other examples use, under their 2027 and their 2026 names."""

from typing import Any

import commands2
import ntcore
import wpilib

IS_2027 = hasattr(ntcore.NetworkTableInstance, "get_default")
MAX_AGE_S = 0.25
"""A frozen coprocessor's last value stays in NetworkTables, so older values are ignored."""

# The default options deliver one value per 100 ms, and omit repeated values.
if IS_2027:
    from wpimath import ChassisVelocities, Pose2d, Rotation2d, Transform2d, Translation2d

    Command = commands2.Command
    get_time_s = wpilib.Timer.get_monotonic_timestamp
    _TICKS_PER_S = 1e9
    _OPTIONS = ntcore.PubSubOptions(periodic=0.004, send_all=True, keep_duplicates=True)
    _instance = ntcore.NetworkTableInstance.get_default()
    _get_topic = _instance.get_topic
else:
    from wpimath.geometry import Pose2d, Rotation2d, Transform2d, Translation2d
    from wpimath.kinematics import ChassisSpeeds as ChassisVelocities

    class Command(commands2.Command):
        add_requirements = commands2.Command.addRequirements

        def isFinished(self) -> bool:  # noqa: N802
            return self.is_finished()

    get_time_s = wpilib.Timer.getFPGATimestamp
    _TICKS_PER_S = 1e6
    _OPTIONS = ntcore.PubSubOptions(periodic=0.004, sendAll=True, keepDuplicates=True)
    _instance = ntcore.NetworkTableInstance.getDefault()
    _get_topic = _instance.getTopic

__all__ = ["ChassisVelocities", "Command", "Pose2d", "Rotation2d", "Transform2d", "Translation2d"]


def create_publisher(topic_name: str, struct_type: type | None = None) -> Any:
    """Return a publisher of a WPILib struct, or by default of doubles."""
    topic = _get_topic(topic_name)
    typed = ntcore.StructTopic(topic, struct_type) if struct_type else ntcore.DoubleTopic(topic)
    return typed.publish(_OPTIONS)


class ArraySubscriber:
    """Reads the fresh values of an array topic, with their times on the clock of `get_time_s`."""

    def __init__(self, topic_name: str, struct_type: type | None = None) -> None:
        """The elements are WPILib structs, or by default doubles."""
        topic = _get_topic(topic_name)
        typed = (
            ntcore.StructArrayTopic(topic, struct_type)
            if struct_type
            else ntcore.DoubleArrayTopic(topic)
        )
        self._subscriber = typed.subscribe([], _OPTIONS)

    def get_latest(self) -> tuple[list, float]:
        """Return the newest array and its time. The array is empty if it is stale."""
        subscriber = self._subscriber
        return _convert_value(subscriber.get_atomic() if IS_2027 else subscriber.getAtomic())

    def read_queue(self) -> list[tuple[list, float]]:
        """Return the same for each array since the last call, oldest first."""
        subscriber = self._subscriber
        values = subscriber.read_queue() if IS_2027 else subscriber.readQueue()
        return [_convert_value(value) for value in values]


def _convert_value(timestamped: Any) -> tuple[list, float]:
    time_s = timestamped.time / _TICKS_PER_S
    return timestamped.value if abs(get_time_s() - time_s) <= MAX_AGE_S else [], time_s

"""The one field map that all cameras update."""

import threading
from dataclasses import dataclass, field

from pipeline.messages.field_map import EMPTY_MAP_STATE, FieldMapState


@dataclass(slots=True)
class SharedMap:
    """A worker holds `lock` from reading `state` until it has stored the next one.

    The order of the cameras' updates differs from run to run. Each frame is therefore recorded
    with the state that it found, and replays without the other cameras' recordings.
    """

    state: FieldMapState = EMPTY_MAP_STATE
    lock: threading.Lock = field(default_factory=threading.Lock)

"""Reading a bounded number of frames from each input."""

import math
from collections.abc import Callable, Iterator, Sequence

from pipeline.sources.inputs import (
    InputFrame,
    InputGroup,
    InputReport,
    count_input_frames,
    read_input_frames,
)

ProgressCallback = Callable[[float], None]


def sample_frames(
    groups: Sequence[InputGroup], max_count: int, report: InputReport, on_progress: ProgressCallback
) -> Iterator[tuple[int, InputFrame]]:
    """Yield (group index, frame) for every still image, and a sample of the rest."""
    for index, group in enumerate(groups):
        frame_count = count_input_frames(group)
        step = math.ceil(frame_count / max_count) if group.is_continuous else 1
        for item in read_input_frames([group], report, validate=False, step=step):
            on_progress((index + min(item.frame_number / frame_count, 1)) / len(groups))
            yield index, item

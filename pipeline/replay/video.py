"""Write a replay as a video with the targets drawn on each frame."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.imaging.annotation import draw_targets, draw_text, render_frame
from pipeline.imaging.frame import Frame, Pixels
from pipeline.imaging.video_writer import MAX_VIDEO_SIDE_PX, open_video_writer, prepare_for_video
from pipeline.replay.result import FrameResults, ReplayResult

_MAX_RESULT_AGE_S = 0.5


@contextmanager
def open_annotated_video(path: Path, thread_count: int) -> Iterator[Callable[[FrameResults], None]]:
    """Yield a function that annotates a frame with its results, and appends it to the video.

    On a frame that a slow pipeline skipped, its previous result is drawn.
    """
    latest_results: dict[str | None, ReplayResult] = {}
    with open_video_writer(path, thread_count) as writer:

        def write_results(results: FrameResults) -> None:
            first = results[0]
            for each in results:
                if each.frame or not each.result.width:
                    latest_results.pop(each.spec.pipeline.name, None)
                    latest_results[None if each.is_selected else each.spec.pipeline.name] = each
            if first.frame:
                min_time_s = first.time_s - _MAX_RESULT_AGE_S * first.has_timestamp
                shown = [each for each in latest_results.values() if each.time_s >= min_time_s]
                writer.write_frame(partial(_render_pixels, first, first.frame, shown), first.time_s)

        yield write_results


def _render_pixels(first: ReplayResult, frame: Frame, results: FrameResults) -> Pixels:
    image = render_frame(prepare_for_video(frame), MAX_VIDEO_SIDE_PX)
    results = sorted(results, key=lambda each: not each.is_selected)
    for each in reversed(results):
        draw_targets(
            image, each.result.targets, each.result.classes, frame.width, not each.is_selected
        )
    names = " + ".join(each.spec.pipeline.name for each in results)
    caption = f"{first.time_s:.2f} s" if first.has_timestamp else first.source_name
    draw_text(image, (6, 4), f"{names}  {caption}")
    return np.asarray(image)

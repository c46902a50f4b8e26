"""Renders the annotated image of the driver stream."""

from collections.abc import Sequence
from contextlib import suppress

from PIL import Image, ImageDraw

from pipeline.errors import BadFrameError
from pipeline.imaging.annotation import draw_targets, draw_text, render_frame
from pipeline.messages.result import Snapshot

_ERROR_COLOR = (255, 110, 100)


def render_driver_image(
    snapshot: Snapshot | None, long_side_px: int, latest_snapshots: Sequence[Snapshot] = ()
) -> Image.Image:
    """Render the frame with its targets, crosshair and pipeline names, or "NO CAMERA".

    Args:
        latest_snapshots: Every running pipeline's latest result, the selected one's first.
    """
    image = None
    if snapshot is not None and snapshot.frame is not None:
        with suppress(BadFrameError):  # In driver mode, this is the frame's first decode.
            image = render_frame(snapshot.frame, long_side_px)
    if snapshot is None or image is None:
        return _render_no_camera_image(long_side_px)
    snapshots = list(latest_snapshots)
    if not (snapshots and snapshot.spec.camera.concurrent_pipelines):
        snapshots = [snapshot]
    for each in reversed(snapshots):
        result, is_concurrent = each.result, each is not snapshots[0]
        if result.width:
            draw_targets(image, result.targets, result.classes, result.width, is_concurrent)
    _draw_crosshair(image, *snapshots[0].spec.pipeline.target.crosshair)
    stopped_names = [each.spec.pipeline.name for each in snapshots if not each.detected]
    if snapshot.driver_mode:
        draw_text(image, (5, 3), "driver mode")
    elif stopped_names:
        draw_text(image, (5, 3), f"not running: {', '.join(stopped_names)}", _ERROR_COLOR)
    else:
        draw_text(image, (5, 3), " + ".join(each.spec.pipeline.name for each in snapshots))
    return image


def _render_no_camera_image(long_side_px: int) -> Image.Image:
    image = Image.new("RGB", (160, 120), (70, 16, 16))
    draw_text(image, (80, 60), "NO CAMERA", anchor="mm")
    return image.resize((long_side_px, long_side_px * 3 // 4), Image.Resampling.BICUBIC)


def _draw_crosshair(image: Image.Image, x_fraction: float, y_fraction: float) -> None:
    draw = ImageDraw.Draw(image)
    x, y = round(x_fraction * (image.width - 1)), round(y_fraction * (image.height - 1))
    arm_length_px, line_width_px = max(image.size) // 36, max(1, round(image.width / 400))
    for color, width in (("black", line_width_px + 2), ("white", line_width_px)):
        draw.line((x - arm_length_px, y, x + arm_length_px, y), color, width)
        draw.line((x, y - arm_length_px, x, y + arm_length_px), color, width)

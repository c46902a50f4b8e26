"""Select and describe a USB camera's video mode."""

from collections.abc import Sequence

from cscore import VideoMode

from pipeline.settings.camera import CameraSettings

_PREFERRED_PIXEL_COUNT = 1280 * 800
_DEFAULT_MIN_FPS = 25
_FPS_TOLERANCE = 1  # cscore truncates a rate such as 29.97 to an integer.


def get_format_name(mode: VideoMode) -> str:
    """Return a pixel format's name, such as `MJPEG`, or `Unknown` if cscore cannot read it."""
    return VideoMode.PixelFormat(mode.pixelFormat).name.removeprefix("k")


def describe_mode(mode: VideoMode) -> str:
    """Return a description such as `1280x800 at 120 fps (MJPEG)`."""
    return f"{mode.width}x{mode.height} at {mode.fps} fps ({get_format_name(mode)})"


def select_mode(modes: Sequence[VideoMode], settings: CameraSettings) -> VideoMode:
    """Return the mode closest to `settings`, slower than `fps` only if no other reaches it.

    cscore would default to the lowest resolution.
    """

    def compute_cost(mode: VideoMode) -> tuple[float, ...]:
        is_uncompressed = get_format_name(mode) != "MJPEG"
        fps_cost = abs(mode.fps - settings.fps) if settings.fps else -mode.fps
        is_too_slow = mode.fps < (settings.fps or _DEFAULT_MIN_FPS) - _FPS_TOLERANCE
        if settings.width and settings.height:
            size_cost = abs(mode.width - settings.width) + abs(mode.height - settings.height)
            return size_cost, is_too_slow, fps_cost, is_uncompressed
        size_cost = abs(mode.width * mode.height - _PREFERRED_PIXEL_COUNT)
        return is_too_slow, is_uncompressed, size_cost, fps_cost

    return min(modes, key=compute_cost)

"""Read video files, applying their rotation and pixel aspect ratio as a video player does."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from pipeline.errors import BadFrameError, WaldoError
from pipeline.imaging.frame import MAX_PIXELS, Frame, check_image_size
from pipeline.sources.base import FileSource

# Without the whitelists, FFmpeg would follow playlists to URLs, and render text files as video.
_DEMUXERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mjpeg,jpeg_pipe,h264,hevc,yuv4mpegpipe"
_FFMPEG_OPTIONS = {
    "format_whitelist": _DEMUXERS,
    "protocol_whitelist": "file",
    "max_pixels": str(MAX_PIXELS),
}
_MAX_DECODED_FRAMES_PER_SAMPLE = 8


def open_video(path: Path) -> FileSource:
    """Validate a video file, and read or estimate its frame count."""
    with _open_container(path) as container:
        stream = container.streams.video[0]
        duration_s = (container.duration or 0) / av.time_base
        frame_count = stream.frames or round(duration_s * float(stream.average_rate or 0))

    def read_frames() -> Iterator[tuple[str, Frame]]:
        return ((path.name, frame) for _, frame in read_video_frames(path))

    return FileSource(read_frames, frame_count or None, is_continuous=True)


@contextmanager
def _open_container(path: Path) -> Iterator[InputContainer]:
    """Open a video, and convert the block's decoding errors to `WaldoError`."""
    try:
        container = av.open(str(path.absolute()), options=dict(_FFMPEG_OPTIONS))
    except av.FFmpegError as error:
        raise WaldoError(f"{path} is not a readable video, image or recording") from error
    with container:
        codec_context = container.streams.video[0].cctx if container.streams.video else None
        if codec_context is None:
            raise WaldoError(f"{path} has no decodable video stream")
        try:
            check_image_size(codec_context.width, codec_context.height)
            yield container
        except BadFrameError as error:
            raise WaldoError(f"{path}: {error}") from error
        except av.FFmpegError as error:
            raise WaldoError(f"{path} is corrupt or truncated ({error.strerror})") from error


def read_video_frames(path: Path, step: float = 1) -> Iterator[tuple[int, Frame]]:
    """Yield one frame in `step`, with its number.

    With a large `step`, only the frames soon after a keyframe are decoded, so that the time depends
    on the number of samples. Their spacing is then uneven, and their numbers are approximate.
    """
    with _open_container(path) as container:
        stream = container.streams.video[0]
        stream.cctx.thread_type = "AUTO"
        stream.cctx.options["max_pixels"] = str(MAX_PIXELS)
        reformatter = VideoReformatter()
        period_s = 1 / float(stream.average_rate or 30)
        decoded_step, sample_count = min(step, _MAX_DECODED_FRAMES_PER_SAMPLE), 0
        frames = _decode_fraction(container, stream, decoded_step / step)
        for decoded_count, (index, decoded) in enumerate(frames):
            if decoded_count < sample_count * decoded_step:
                continue
            sample_count += 1
            width = round(decoded.width * float(stream.sample_aspect_ratio or 1))
            check_image_size(width, decoded.height)
            pixels = reformatter.reformat(decoded, width=width, format="rgb24").to_ndarray()
            upright = np.ascontiguousarray(np.rot90(pixels, round(decoded.rotation / 90)), np.uint8)
            time_s = index * period_s if decoded.time is None else decoded.time
            yield index, Frame.from_pixels(upright, round(time_s * 1e6))
        if not sample_count:
            raise WaldoError(f"{path} has no frames")


def _decode_fraction(
    container: InputContainer, stream: VideoStream, fraction: float
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Yield about `fraction` of the frames, with their numbers, in runs that start at keyframes."""
    decoded_count, frame_numbers = 0, count()
    is_decoding = True
    for index, packet in enumerate(container.demux(stream)):
        is_due = decoded_count <= fraction * index + _MAX_DECODED_FRAMES_PER_SAMPLE - 1
        if is_due and packet.is_keyframe and not is_decoding:
            stream.cctx.flush_buffers()
            is_decoding, frame_numbers = True, count(index)
        if is_decoding:
            frames = stream.decode(packet if is_due else None)  # None drains the decoder.
            yield from ((next(frame_numbers), frame) for frame in frames)
            is_decoding, decoded_count = is_due, decoded_count + is_due

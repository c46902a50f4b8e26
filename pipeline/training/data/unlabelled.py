"""An evenly spaced sample of the frames that `--unlabelled` names."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.imaging.frame import Pixels
from pipeline.sources.inputs import (
    InputFrame,
    InputGroup,
    InputReport,
    count_input_frames,
    expand_inputs,
    read_input_frames,
)
from pipeline.system.cores import count_usable_cores
from pipeline.system.parallel import map_in_order
from pipeline.training.data.image_cache import ImageFormat

MAX_UNLABELLED_FRAMES = 600
_STATUS_INTERVAL_FRAMES = 200


class UnlabelledInput:
    """Recordings, videos and images. `report` names each file that cannot be used."""

    def __init__(self, paths: Sequence[Path], excluded_paths: Iterable[Path] = ()) -> None:
        """`excluded_paths` are image files to skip: those with labels, or that measure accuracy."""
        self.report = InputReport()
        self._groups: list[InputGroup] = []
        self._included_paths: set[Path] = set()
        excluded = {path.resolve() for path in excluded_paths} if paths else set()
        for group in expand_inputs(paths, self.report):
            if new_paths := [
                path for path in group.paths if path.resolve() not in excluded and path not in self
            ]:
                self._included_paths.update(path.resolve() for path in new_paths)
                self._groups.append(replace(group, paths=tuple(new_paths)))
        if paths and not self._groups:
            self.report.notices.append(
                "--unlabelled had no effect: the data set already has all of its images"
            )

    def __contains__(self, path: Path) -> bool:
        return bool(self._included_paths) and path.resolve() in self._included_paths

    @property
    def max_frame_count(self) -> int:
        return MAX_UNLABELLED_FRAMES if self._groups else 0

    def read_images(
        self, image_format: ImageFormat, on_status: Callable[[str], None]
    ) -> list[Pixels]:
        """Return up to `MAX_UNLABELLED_FRAMES` images in input order, skipping corrupt frames."""
        images: list[Pixels] = []
        step = max(sum(map(count_input_frames, self._groups)) / MAX_UNLABELLED_FRAMES, 1)
        items, stride = read_input_frames(self._groups, self.report, validate=False, step=step), 1

        def convert_frame(item: InputFrame) -> Pixels | None:
            with self.report.catch_errors(item.path):
                return image_format.convert_frame(item.frame)
            return None

        for index, pixels in enumerate(map_in_order(convert_frame, items, count_usable_cores())):
            if index % _STATUS_INTERVAL_FRAMES == 0:
                on_status(f"reading unlabelled frames: {index}")
            if len(images) == 2 * MAX_UNLABELLED_FRAMES:
                # A video's header may omit or understate its frame count.
                images, stride = images[::2], stride * 2
            if index % stride == 0 and pixels is not None:
                images.append(pixels)
        if self._groups and not images:
            raise self.report.make_fatal_error()
        kept_count = min(len(images), MAX_UNLABELLED_FRAMES)
        return [images[index * len(images) // kept_count] for index in range(kept_count)]

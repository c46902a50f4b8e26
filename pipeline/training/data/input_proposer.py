"""Select the pipeline that proposes the labels of each input frame."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.config.overrides import ConfigOverrides
from pipeline.processor.frame_processor import Processor
from pipeline.recordings.reader import Recording
from pipeline.recordings.records import RecordedSpec
from pipeline.replay.replayer import Replayer
from pipeline.sources.inputs import InputFrame, InputGroup, InputReport
from pipeline.training.data.label_proposals import LabelProposer
from pipeline.training.data.labels import Boxes

_TAG_DETECTOR = "apriltag"


class InputProposer:
    """Proposes with the pipeline that recorded a frame, modified by `overrides` as in a replay.

    A tag pipeline would propose no game pieces. Its frames, and those of videos and images, use
    the inputs' first other pipeline, preferably of the same camera.
    """

    def __init__(
        self, groups: Sequence[InputGroup], overrides: ConfigOverrides, report: InputReport
    ) -> None:
        self._processors: dict[tuple[Path, RecordedSpec], Processor] = {}
        self.usable_groups: list[InputGroup] = []
        """`groups`, without the recordings whose pipelines cannot be loaded."""
        for group in groups:
            with report.catch_errors(group.paths[0]):
                if group.is_recording:
                    self._processors |= _load_processors(group.paths[0], overrides)
                self.usable_groups.append(group)
        if groups and not self.usable_groups:
            raise report.make_fatal_error()
        recorded = list(self._processors.values())
        self._piece_processors = (
            [other for other in recorded if other.spec.pipeline.detector != _TAG_DETECTOR]
            or recorded
            or [Processor(overrides.load_spec())]
        )
        self.default_processor = self._piece_processors[0]
        names = (name for processor in self._piece_processors for name in processor.classes)
        self.classes = tuple({name.casefold(): name for name in names}.values())
        """The classes of every pipeline that proposes labels."""

    @property
    def has_distinct_pipelines(self) -> bool:
        """Whether the pipelines detect different classes."""
        return len(self.classes) > len(self.default_processor.classes)

    def propose_boxes(
        self, input_frame: InputFrame, classes: Sequence[str], default_class: str | None
    ) -> Boxes:
        """Return a frame's boxes, with the IDs of a data set's `classes`."""
        processor = self._select_processor(input_frame)
        label = processor.classes[0]
        if self.has_distinct_pipelines and label.casefold() in map(str.casefold, classes):
            default_class = label
        return LabelProposer(processor, classes, default_class)(input_frame.frame)

    def _select_processor(self, input_frame: InputFrame) -> Processor:
        if input_frame.record is None:
            return self.default_processor
        spec = input_frame.record.spec
        processor = self._processors.get((input_frame.path, spec))
        if processor in self._piece_processors:
            return processor
        same_camera = (p for p in self._piece_processors if p.spec.camera.name == spec.camera.name)
        return next(same_camera, self.default_processor)


def _load_processors(
    path: Path, overrides: ConfigOverrides
) -> dict[tuple[Path, RecordedSpec], Processor]:
    recording = Recording(path)
    replayer = Replayer(recording, overrides)
    results = {each.spec: each for record in recording.read_records() for each in record.results}
    return {(path, spec): replayer.get_processor(result) for spec, result in results.items()}

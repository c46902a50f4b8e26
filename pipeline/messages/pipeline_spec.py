"""The settings and assets that determine a frame's result."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.imaging.frame import Frame
from pipeline.settings.camera import CameraSettings
from pipeline.settings.field import FieldSettings
from pipeline.settings.pipeline import PipelineSettings

MODEL_ASSET = "model"


@dataclass(frozen=True, slots=True)
class PipelineSpec:
    """One camera and pipeline, with the contents of the files that their settings refer to.

    `pipeline.config.loader.load_pipeline_spec` reads those files.
    """

    camera: CameraSettings
    pipeline: PipelineSettings
    calibration: CameraIntrinsics | None = None
    assets: Mapping[str, bytes] = field(default_factory=dict, repr=False, hash=False)
    """File contents by asset name, such as `MODEL_ASSET`."""
    field_settings: FieldSettings = field(default_factory=FieldSettings)
    layout: FieldLayout | None = field(default=None, repr=False)
    """The layout that `field_settings` names."""
    shares_color_decode: bool = False
    """See `Frame`. It changes pixels slightly, so it is recorded."""

    @property
    def model(self) -> bytes | None:
        """The contents of the pipeline's model file, if it is loaded."""
        return self.assets.get(MODEL_ASSET)

    @property
    def is_concurrent(self) -> bool:
        """Whether the pipeline is one of the camera's `concurrent_pipelines`."""
        return self.camera.is_concurrent_pipeline(self.pipeline.name)

    def orient_frame(self, frame: Frame) -> Frame:
        """Return the frame as this camera's pipelines see it.

        It is rotated upright for the mount; with no mount, it keeps its own rotation. It has a
        `shared_decode` exactly if the camera has concurrent pipelines, in a replay too.
        """
        frame = frame.with_shared_decode(
            bool(self.camera.concurrent_pipelines), color=self.shares_color_decode
        )
        if self.camera.mount is None or self.camera.quarter_turns == frame.quarter_turns:
            return frame
        return frame.with_rotation(self.camera.quarter_turns)


def make_assets(model: bytes | None) -> dict[str, bytes]:
    """Return the `assets` of a pipeline that has this model, or no model."""
    return {} if model is None else {MODEL_ASSET: model}

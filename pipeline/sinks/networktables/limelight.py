"""The topics that robot code written for a Limelight reads."""

from itertools import chain

from pipeline.imaging.annotation import compute_outline
from pipeline.messages.result import DetectionResult, Snapshot
from pipeline.networktables.client import NtClient
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.networktables.vendor_target import VendorTarget, convert_to_vendor_targets
from pipeline.targets import SIZE_COLUMNS, Field, Targets

_BASIC_TOPIC_TYPES = dict.fromkeys(("tx", "ty", "ta", "tid", "tl", "cl", "hb", "getpipe"), "double")
_HELPER_TOPIC_TYPES = {
    **dict.fromkeys(("txnc", "tync"), "double"),
    **dict.fromkeys(("t2d", "rawdetections", "rawtargets", "tcornxy"), "double[]"),
    "tdclass": "string",
    "tv": "double",
}
_ANGLE_TOPICS = frozenset(("tx", "ty", "txnc", "tync"))
_MAX_RAW_TARGET_COUNT = 3
_NO_TARGET = VendorTarget()


class LimelightOutput:
    """Publishes the best target, and if `camera.table` is set, LimelightHelpers' 2D topics too."""

    def __init__(self, client: NtClient, camera: CameraSettings) -> None:
        self._publishes_helper_topics = camera.table is not None
        topic_types = (
            _BASIC_TOPIC_TYPES | _HELPER_TOPIC_TYPES
            if self._publishes_helper_topics
            else _BASIC_TOPIC_TYPES
        )
        self._setters = {
            name: client.create_publisher(f"{camera.limelight_root}/{name}", type_name)
            for name, type_name in topic_types.items()
        }

    def send(self, snapshot: Snapshot, targets: Targets) -> None:
        """Publish one result's topics."""
        vendor_targets = convert_to_vendor_targets(
            targets if self._publishes_helper_topics else targets[:1], snapshot.result
        )
        best = vendor_targets[0] if vendor_targets else _NO_TARGET
        basic_values = {
            "tx": best.right_deg,
            "ty": best.up_deg,
            "ta": best.area_percent,
            "tid": float(best.tag_id),
            "tl": (snapshot.done_time_us - snapshot.arrival_time_us) / 1000,
            "cl": (snapshot.arrival_time_us - snapshot.capture_time_us) / 1000,
            "hb": float(snapshot.sequence),
            "getpipe": float(snapshot.spec.pipeline.index),
        }
        helper_values = (
            _compute_helper_values(vendor_targets, basic_values, snapshot.result)
            if self._publishes_helper_topics
            else {}
        )
        # Beside the camera's own `tv` of 1, an angle of 0 would mean a centred target.
        has_lens_model = snapshot.spec.camera.has_lens_model
        for name, value in chain(basic_values.items(), helper_values.items()):
            if has_lens_model or name not in _ANGLE_TOPICS:
                self._setters[name](value)


def _compute_helper_values(
    vendor_targets: list[VendorTarget], basic_values: dict[str, float], result: DetectionResult
) -> dict[str, object]:
    best = vendor_targets[0] if vendor_targets else _NO_TARGET
    corners = [list(chain(*compute_outline(target.row))) for target in vendor_targets]
    detections = (
        (target.class_id, target.right_deg, target.up_deg, target.area_percent, *points)
        for target, points in zip(vendor_targets, corners, strict=True)
    )
    t2d = (
        bool(vendor_targets),
        len(vendor_targets),
        *(basic_values[name] for name in ("tl", "cl", "tx", "ty", "tx", "ty", "ta", "tid")),
        # Versions of LimelightHelpers differ in which of these two is the detector's class.
        best.class_id,
        best.class_id,
        *(_compute_sizes_px(best, corners[0]) if vendor_targets else (0, 0, 0, 0)),
        best.skew_deg,
    )
    return {
        "txnc": best.right_deg,
        "tync": best.up_deg,
        "t2d": list(map(float, t2d)),
        "rawdetections": list(map(float, chain(*detections))),
        "rawtargets": [
            value
            for target in vendor_targets[:_MAX_RAW_TARGET_COUNT]
            for value in _normalize_position(target, result)
        ],
        "tcornxy": corners[0] if vendor_targets else [],
        "tdclass": result.classes[best.class_id] if vendor_targets else "",
        "tv": float(bool(vendor_targets)),
    }


def _compute_sizes_px(
    target: VendorTarget, corners: list[float]
) -> tuple[float, float, float, float]:
    """Return the box's long and short sides, then its horizontal and vertical extents."""
    sides, xs, ys = target.row[SIZE_COLUMNS], corners[::2], corners[1::2]
    return max(sides), min(sides), max(xs) - min(xs), max(ys) - min(ys)


def _normalize_position(
    target: VendorTarget, result: DetectionResult
) -> tuple[float, float, float]:
    """Return the centre (right and up, each from -1 to 1) and the area in percent."""
    right = (2 * target.row[Field.X] + 1) / result.width - 1
    up = 1 - (2 * target.row[Field.Y] + 1) / result.height
    return right, up, target.area_percent

import json

import pytest

from pipeline.errors import WaldoError
from pipeline.models.kernel import decode_kernel, encode_kernel
from pipeline.targets import CENTER_COLUMNS, Field
from tests.support.shapes import Canvas, find_nearest_target, make_detector

VERSION_1 = """{
  "format": "waldo-kernel",
  "version": 1,
  "label": "ball",
  "kernel": [
    [-0.05, -0.06, -0.05],
    [-0.06, 0.5, -0.06],
    [-0.05, -0.06, -0.05]
  ],
  "operation": "convolve",
  "threshold": 0.6,
  "channel": "gray",
  "input_offset": 60.0,
  "input_scale": 64.0,
  "tap_spacing": 0.55,
  "sizes": [0.03, 0.3],
  "aspect": 1.0,
  "size_factor": 0.75
}
"""


def make_model_file(**values):
    return json.dumps(json.loads(VERSION_1) | values).encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_round_trips_from_any_editor_encoding(encoding):
    saved = VERSION_1.replace("\n", "\r\n").encode(encoding)
    assert encode_kernel(decode_kernel(saved)).decode() == VERSION_1


def test_a_model_detects_targets_at_multiple_scales():
    discs = [(150, 200, 50), (450, 500, 120), (950, 400, 280)]
    canvas = Canvas()
    for disc in discs:
        canvas.draw_disc(*disc)
    detector = make_detector("kernel", make_model_file(), model="ball.json")
    targets = detector.detect(canvas.to_frame(3))
    assert (len(targets), detector.classes) == (3, ("ball",))
    for x, y, size in discs:
        target = find_nearest_target(targets, x, y)
        assert target[CENTER_COLUMNS] == pytest.approx([x, y], abs=0.1 * size)
        assert target[Field.WIDTH] == pytest.approx(size, rel=0.5)
    assert (
        len(
            make_detector("kernel", make_model_file(), model="ball.json", threshold=5).detect(
                canvas.to_frame()
            )
        )
        == 0
    )


def test_a_model_is_convolved_unless_operation_overrides_it():
    gradient_model = make_model_file(kernel=[[0, 0, 0], [-1, 0, 1], [0, 0, 0]], sizes=[0.03, 0.04])
    frame = Canvas().draw_disc(640, 400, 40).to_frame()
    assert make_detector("kernel", gradient_model, model="m.json").detect(frame)[0, Field.X] > 645
    assert (
        make_detector("kernel", gradient_model, model="m.json", operation="correlate").detect(
            frame
        )[0, Field.X]
        < 635
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (VERSION_1[:150].encode(), "damaged"),
        (bytes(300), "damaged"),
        (b"[" * 90_000, "damaged"),
        (b'{"cameraIntrinsics": {}}', "not a model"),
        (make_model_file(version=2), "update Waldo"),
        (make_model_file(kernel=[[1, 2, 3]]), "kernel"),
        (make_model_file(threshold=float("nan")), "threshold"),
        (make_model_file(input_scale=0), "input_scale"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corrupt_unsupported_and_newer_files_are_rejected_with_the_file_name(data, cause):
    with pytest.raises(WaldoError, match=rf"^ball\.json .*{cause}"):
        make_detector("kernel", data, model="ball.json")

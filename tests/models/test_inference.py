import os
import subprocess
import sys

import numpy as np
import pytest

from pipeline.models.inference import NetworkSession
from pipeline.models.layers import HEAD_NAME
from pipeline.models.network import ModelMetadata, NetworkModel, decode_network, encode_network
from pipeline.targets import Field
from pipeline.training.evaluation.charts import compute_feature_maps
from tests.support.scenes import MODEL_V1
from tests.training.engine.test_passes import make_random_weights


@pytest.mark.parametrize("shape", [(200, 320, 3), (135, 241, 3), (77, 33), (1, 1), (9, 400)])
def test_onnx_inference_matches_the_training_forward_pass(shape):
    rng = np.random.default_rng(0)
    metadata = ModelMetadata(classes=tuple("abcde"), input="color" if len(shape) == 3 else "gray")
    model = NetworkModel(metadata, make_random_weights(metadata.layers, rng).matrices)
    pixels = rng.integers(256, size=shape, dtype=np.uint8)
    exported = NetworkSession(decode_network(encode_network(model))).compute_head(pixels)
    trained = compute_feature_maps(model, pixels)[HEAD_NAME][..., :9].transpose(2, 0, 1)
    np.testing.assert_allclose(exported, trained, atol=2e-4)


def test_importing_the_detector_disables_telemetry_and_imports_no_training_code():
    script = (
        "import os, sys\n"
        "def audit_import(event, args):\n"
        "    if event == 'import' and args[0] == 'onnxruntime':\n"
        "        print(os.environ.get('ORT_DISABLE_TELEMETRY'))\n"
        "sys.addaudithook(audit_import)\n"
        "import pipeline.detectors.network\n"
        "print('pipeline.training' in sys.modules)\n"
    )
    environment = {
        name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"
    }
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["1", "False"]


def test_suppression_removes_duplicates_but_keeps_a_nested_object_of_another_class(monkeypatch):
    head = np.full((6, 30, 30), -9, np.float32)
    head[:2], head[2:4] = 0, np.log(200 / 48)
    # A robot, its duplicate peak, its duplicate in the other class, and a game piece inside it.
    head[4, 15, 15], head[4, 15, 25], head[5, 17, 15], head[5, 15, 5] = 4, 3, 2, 1
    session = NetworkSession(decode_network(MODEL_V1.read_bytes()))
    monkeypatch.setattr(session, "compute_head", lambda _: head)
    targets = session.detect_targets(np.zeros((240, 240, 3), np.uint8), 0.5)
    assert targets[:, [Field.X, Field.Y, Field.CLASS]].tolist() == [[120, 120, 0], [40, 120, 1]]

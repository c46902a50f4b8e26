import json

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import WaldoError
from pipeline.models.network import decode_network, encode_network
from tests.support.scenes import MODEL_V1

MODEL_BYTES = MODEL_V1.read_bytes()


def mutate_model(mutate):
    proto = onnx.load_from_string(MODEL_BYTES)
    mutate(proto)
    return proto.SerializeToString()


def override_metadata(**values):
    def mutate(proto):
        entry = next(entry for entry in proto.metadata_props if entry.key == "waldo")
        entry.value = json.dumps(json.loads(entry.value) | values)

    return mutate_model(mutate)


def test_a_version_1_file_is_read():
    metadata = decode_network(MODEL_BYTES).metadata
    assert (metadata.version, metadata.classes, metadata.input) == (1, ("ball", "crate"), "color")


def test_the_file_is_valid_onnx_and_round_trips_exactly():
    model = decode_network(MODEL_BYTES)
    data = encode_network(model)
    onnx.checker.check_model(data, full_check=True)
    decoded = decode_network(data)
    assert decoded.metadata == model.metadata
    assert all(
        np.array_equal(decoded.matrices[name], matrix) for name, matrix in model.matrices.items()
    )


def remove_waldo_metadata(proto):
    proto.producer_name = "pytorch"
    del proto.metadata_props[:]


def reference_external_data(proto):
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "weights.bin")
    proto.graph.initializer[0].ClearField("raw_data")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "damaged"),
        (MODEL_BYTES[: len(MODEL_BYTES) // 2], "damaged"),
        (MODEL_BYTES[:9000] + bytes(512) + MODEL_BYTES[9512:], "damaged"),
        (b'{"kernel": [[1, 2, 1]]}', "not an ONNX file.*yolo export"),
        (mutate_model(remove_waldo_metadata), "not made by `waldo train`"),
        (override_metadata(version=2, input="depth"), "version 2.*update Waldo"),
        (override_metadata(threshold=0.11), "damaged"),
        (mutate_model(reference_external_data), "damaged"),
        (mutate_model(lambda proto: setattr(proto.graph.node[1], "op_type", "Loop")), "damaged"),
    ],
    ids=range(9),
)
def test_an_invalid_model_is_rejected_with_the_cause(data, cause):
    with pytest.raises(WaldoError, match=cause):
        decode_network(data)


@given(st.integers(-400, 4000) | st.integers(0, len(MODEL_BYTES) - 1), st.binary(max_size=3))
def test_a_corrupt_file_never_decodes_to_a_different_model(offset, patch):
    offset %= len(MODEL_BYTES)
    try:
        model = decode_network(MODEL_BYTES[:offset] + patch + MODEL_BYTES[offset + 1 :])
    except WaldoError:
        return
    assert encode_network(model) == encode_network(decode_network(MODEL_BYTES))

"""The initial weights of a run: random, or transferred from a pretrained model."""

from pathlib import Path

import numpy as np

from pipeline.errors import WaldoError
from pipeline.models.layers import BOX_CHANNELS, HEAD_NAME, Float32Array
from pipeline.models.network import MAX_FILE_BYTES, ModelMetadata, NetworkModel, decode_network
from pipeline.system.files import read_bytes
from pipeline.training.engine.weights import NetworkWeights

_LUMA_COEFFICIENTS = np.array([0.299, 0.587, 0.114], np.float32)


def read_network(path: Path) -> NetworkModel:
    data = read_bytes(path, MAX_FILE_BYTES)
    try:
        return decode_network(data)
    except WaldoError as error:
        raise WaldoError(f"{path}: {error}") from error


def initialize_weights(
    metadata: ModelMetadata, seed: int, pretrained: NetworkModel | None
) -> NetworkWeights:
    """`pretrained` may have another input mode, and other classes, which are matched by name."""
    weights = NetworkWeights(metadata.layers)
    weights.initialize_randomly(np.random.default_rng(seed))
    if pretrained is None:
        return weights
    first_name, *hidden_names, _ = (layer.name for layer in metadata.layers)
    weights.matrices[first_name][:] = _convert_input_channels(
        pretrained.matrices[first_name], metadata.channels
    )
    for name in hidden_names:
        weights.matrices[name][:] = pretrained.matrices[name]
    head, pretrained_head = weights.matrices[HEAD_NAME], pretrained.matrices[HEAD_NAME]
    head[:, :BOX_CHANNELS] = pretrained_head[:, :BOX_CHANNELS]
    pretrained_columns = {
        name.casefold(): column
        for column, name in enumerate(pretrained.metadata.classes, BOX_CHANNELS)
    }
    for column, name in enumerate(metadata.classes, BOX_CHANNELS):
        if name.casefold() in pretrained_columns:
            head[:, column] = pretrained_head[:, pretrained_columns[name.casefold()]]
    return weights


def _convert_input_channels(matrix: Float32Array, channel_count: int) -> Float32Array:
    """Convert the first layer to 1 or 3 input channels, preserving its response to a gray image."""
    kernels = matrix[:-1].reshape(9, -1, matrix.shape[1])
    if kernels.shape[1] != channel_count:
        kernels = (
            kernels.sum(axis=1) if channel_count == 1 else kernels * _LUMA_COEFFICIENTS[:, None]
        )
    return np.vstack([kernels.reshape(-1, matrix.shape[1]), matrix[-1]])

"""Sorting of a data set's pending frames by a network's uncertainty."""

from collections.abc import Callable

from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.training.data.annotation_store import AnnotationStore


def sort_pending_frames(
    store: AnnotationStore,
    spec: PipelineSpec,
    on_progress: Callable[[float], None] = lambda _: None,
) -> bool:
    """Put the least certain frames first, if `spec` runs a network. Return whether it does."""
    if spec.pipeline.detector != "network" or spec.model is None:
        return False
    # Imported here, so that labelling with another detector does not load onnxruntime.
    from pipeline.models.network import decode_network
    from pipeline.training.network.uncertainty import rank_by_uncertainty

    with store.lock:
        states = store.get_states()
        names = {store.get_image_path(name): name for name in states if states[name].is_pending}
    paths = rank_by_uncertainty(decode_network(spec.model), list(names), on_progress)
    store.save_pending_order([names[path] for path in paths])
    return True

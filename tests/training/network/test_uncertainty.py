import numpy as np

from pipeline.training.data.annotation_store import AnnotationStore
from pipeline.training.data.labels import make_empty_boxes
from pipeline.training.network.initialization import read_network
from pipeline.training.network.uncertainty import order_with_diversity, rank_by_uncertainty
from tests.support.scenes import CLASSES, MODEL_V1, render_faded_balls


def make_store_with_one_uncertain_frame(root):
    """Its frames have clear balls, no balls, and balls that fade into the background."""
    store = AnnotationStore.open_or_create(root, CLASSES)
    for stem, opacities in ("a", [1, 1]), ("b", []), ("c", np.linspace(0.1, 0.6, 10)):
        store.add_frame(render_faded_balls(*opacities), stem, make_empty_boxes())
    return store


def test_the_least_certain_frame_is_first_and_an_unreadable_one_is_last(tmp_path):
    paths = make_store_with_one_uncertain_frame(tmp_path).list_all_images()
    paths[0].write_bytes(b"")
    ranked = rank_by_uncertainty(read_network(MODEL_V1), paths)
    assert [path.stem for path in ranked] == ["c", "b", "a"]
    assert rank_by_uncertainty(read_network(MODEL_V1), []) == []


def test_a_duplicate_of_a_selected_frame_is_postponed():
    signatures = np.array([[1, 0], [1, 0], [0, 1]], np.float32)
    assert order_with_diversity(np.array([4.0, 5.0, 1.0]), signatures) == [1, 2, 0]


def test_a_stale_or_corrupt_order_loses_no_frame(tmp_path):
    store = make_store_with_one_uncertain_frame(tmp_path)
    store.save_pending_order(["deleted.jpg", "c.jpg"])
    assert list(store.get_states()) == ["c.jpg", "a.jpg", "b.jpg"]
    (tmp_path / "proposals/order.txt").write_bytes(b"\xff\x00")
    assert list(store.get_states()) == ["a.jpg", "b.jpg", "c.jpg"]

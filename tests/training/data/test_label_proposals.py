from pathlib import Path

import numpy as np
import pytest

from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.processor.frame_processor import Processor
from pipeline.sources.inputs import InputFrame, InputReport
from pipeline.training.data.annotation_store import AnnotationStore
from pipeline.training.data.label_proposals import LabelProposer, import_frames, refresh_proposals
from pipeline.training.data.labels import BoxField, make_empty_boxes
from tests.support.scenes import CLASSES, MODEL_V1, render_labelled_scene
from tests.support.shapes import Canvas


@pytest.fixture
def store(tmp_path):
    return AnnotationStore.open_or_create(tmp_path, CLASSES)


def import_video(store, frames, max_count=50, report=None):
    input_frames = [InputFrame(Path("q1.mp4"), *entry) for entry in enumerate(frames)]
    return import_frames(
        store,
        lambda: input_frames,
        lambda _: make_empty_boxes(),
        max_count,
        report or InputReport(),
    )


def test_static_scene_yields_one_frame_per_ball_position(store):
    def render_frame(x, seed):
        return Canvas(640, 400, 60 + seed % 5).draw_disc(x, 200, 16).to_frame(noise=8, seed=seed)

    names = import_video(
        store, [render_frame(100 + 200 * (index // 6), index) for index in range(18)]
    ).added_names
    assert [int(name[3:9]) // 6 for name in names] == [0, 1, 2]


def test_rare_scenes_are_selected_before_repeats_of_a_common_one(store):
    common = [Canvas(320, 240).draw_disc(20 + 5 * index, 100, 20).to_frame() for index in range(40)]
    frames = [*common[:20], render_labelled_scene(1)[0], render_labelled_scene(2)[0], *common[20:]]
    assert {"q1_000020.jpg", "q1_000021.jpg"} < set(import_video(store, frames, 3).added_names)


def test_fast_camera_motion_does_not_supply_every_frame(store):
    slow = [Canvas(320, 240).draw_disc(60 + index, 120, 100).to_frame() for index in range(200)]
    names = import_video(
        store, [*slow, *(render_labelled_scene(seed)[0] for seed in range(10))], 8
    ).added_names
    assert 3 <= sum(int(name[3:9]) < 200 for name in names) < 8


def test_second_import_adds_only_new_frames(store):
    frames = [render_labelled_scene(seed)[0] for seed in range(7)]
    first = import_video(store, frames, 4).added_names
    store.accept_frame(first[0])
    store.discard_frame(first[1])
    second = import_video(store, frames).added_names
    assert (len(first), len(second), len({*first, *second})) == (4, 3, 7)
    assert import_video(store, frames).added_names == []


def test_long_recording_is_sampled_to_its_end(store):
    dark, bright = (Frame.from_pixels(np.eye(8, dtype=np.uint8) * level) for level in (0, 255))
    assert len(import_video(store, [dark] * 4100 + [bright] * 5).added_names) == 2


def test_corrupt_frames_are_skipped_and_counted(store):
    intact = render_labelled_scene(0)[0]
    truncated = Frame.from_jpeg(intact.data[:2000])
    report = InputReport()
    summary = import_video(store, [truncated, intact], report=report).format_summary()
    assert summary == "Added 1 of 2 frames."
    assert [error[:20] for error in report.errors] == ["q1.mp4: damaged JPEG"]
    with pytest.raises(WaldoError, match="damaged JPEG"):
        import_video(store, [truncated])


def test_refresh_updates_unedited_frames_with_the_dataset_class_ids(tmp_path):
    store = AnnotationStore.open_or_create(tmp_path, ["robot", "Crate"])
    frame, expected_boxes = render_labelled_scene(20_001)
    unedited, edited = (store.add_frame(frame, "a", make_empty_boxes()) for _ in range(2))
    store.save_boxes(edited, make_empty_boxes())
    proposer = LabelProposer(Processor(ConfigOverrides(model=MODEL_V1).load_spec()), store.classes)
    assert refresh_proposals(store, proposer) == 1
    crates = expected_boxes[expected_boxes[:, BoxField.CLASS] == 1]
    assert 0 < len(crates) < len(expected_boxes)
    proposed = store.read_boxes(unedited)
    np.testing.assert_allclose(np.sort(proposed, axis=0), np.sort(crates, axis=0), atol=0.02)
    assert len(store.read_boxes(edited)) == 0

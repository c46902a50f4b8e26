"""Target filtering, ranking and tracking."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.detectors import parse_pipeline
from pipeline.detectors.base import Detections
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.processor.selection import filter_targets
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.sources.synthetic import DemoScene
from pipeline.targets import CENTER_COLUMNS, Field, make_targets

PROJECTED_COLUMNS = [Field.YAW_LEFT_DEG, Field.PITCH_UP_DEG, Field.X_M, Field.Y_M]


def make_processor(mount=None, **pipeline):
    camera = CameraSettings(name="front", source="0", fov_deg=70, mount=mount)
    return Processor(
        PipelineSpec(camera, parse_pipeline({"name": "ball", "detector": "blob", **pipeline}))
    )


def process_scenes(scenes, fps=50, **settings):
    """Process scenes of (x, y, size, score) rows, and return each frame's targets."""
    processor, tracker_state, results = make_processor(**settings), TrackerState(), []
    for index, scene in enumerate(scenes):
        x, y, size, score = np.reshape(scene, (-1, 4)).T
        frame = Frame(b"", 1280, 800, round(index * 1e6 / fps))
        result, tracker_state = processor.build_result(
            Detections(make_targets(x, y, size, size, score)), frame, tracker_state
        )
        results.append(result.targets)
    return results


@pytest.mark.parametrize(
    ("settings", "expected_x"),
    [
        ({}, [100, 600, 900]),
        ({"filter": {"min_size_px": 40}}, [600, 900]),
        ({"filter": {"max_size_px": 40}}, [100, 600]),
        ({"filter": {"min_aspect": 1.5}}, [600]),
        ({"filter": {"max_aspect": 0.8}}, [900]),
        ({"filter": {"min_score": 0.6}}, [100, 600]),
        ({"filter": {"labels": ["Cube"]}}, [900]),
        ({"input": {"ignore": [[0, 0.8, 1, 1], [0, 0, 0.1, 0.5]]}}, [600]),
    ],
)
def test_filters_and_ignored_regions_drop_targets(settings, expected_x):
    targets = make_targets(
        [100, 600, 900], [50, 400, 799], [20, 40, 30], [20, 20, 90], [0.9, 0.6, 0.3], [0, 0, 1]
    )
    pipeline = parse_pipeline({"name": "a", "detector": "blob", **settings})
    assert (
        filter_targets(targets, pipeline, ("cone", "cube"), 1280, 800)[:, Field.X].tolist()
        == expected_x
    )


def test_unknown_filter_label_is_rejected():
    with pytest.raises(WaldoError, match="did you mean 'ball'"):
        make_processor(filter={"labels": ["balls"]})


@pytest.mark.parametrize("mount", [None, Mount(z_m=0.5)])
@pytest.mark.parametrize(
    ("sort", "best_x"), [("score", 100), ("size", 1100), ("nearest", 400), ("crosshair", 650)]
)
def test_each_sort_criterion_ranks_the_expected_target_first(sort, best_x, mount):
    scene = [(100, 100, 20, 0.9), (1100, 500, 90, 0.5), (400, 780, 30, 0.4), (650, 420, 20, 0.3)]
    assert process_scenes([scene], target={"sort": sort}, mount=mount)[0][0, Field.X] == best_x


def make_competing_scenes(count):
    return [[(300, 400, 50, 0.8 - 0.1 * (i % 2)), (900, 400, 50, 0.75)] for i in range(count)]


def test_the_best_of_two_similar_targets_is_held():
    assert {targets[0, Field.X] for targets in process_scenes(make_competing_scenes(20))} == {300}
    assert {
        t[0, Field.X] for t in process_scenes(make_competing_scenes(20), target={"hold": False})
    } == {300, 900}


def test_hold_ends_when_the_target_is_lost_or_the_switch_ratio_is_exceeded():
    after_loss = process_scenes(
        [*make_competing_scenes(3), [(900, 400, 50, 0.75)], *make_competing_scenes(3)]
    )
    assert [targets[0, Field.X] for targets in after_loss] == [300] * 3 + [900] * 4
    after_switch = process_scenes(
        [[(300, 400, 50, 0.3)], [(900, 400, 50, 0.9), (300, 400, 50, 0.3)]]
    )
    assert after_switch[1][0, Field.X] == 900


def test_track_id_survives_a_short_dropout_but_not_a_timeout():
    ball = [(300, 400, 50, 0.8)]
    results = process_scenes([ball, [], [], ball, *[[]] * 30, ball])
    assert [results[index][0, Field.TRACK_ID] for index in (0, 3, -1)] == [0, 0, 1]


def test_targets_that_cross_keep_their_ids():
    scenes = [[(200 + 25 * i, 400, 40, 0.8), (1000 - 25 * i, 410, 40, 0.7)] for i in range(33)]
    for targets in process_scenes(scenes):
        assert dict(targets[:, [Field.Y, Field.TRACK_ID]].tolist()) == {400: 0, 410: 1}


@given(st.integers(0, 2**32 - 1), st.integers(1, 500))
def test_many_moving_targets_keep_their_ids_in_any_order(seed, count):
    rng = np.random.default_rng(seed)
    cells = rng.permutation(32 * 20)[:count]
    scenes = [
        np.column_stack(
            [cells % 32 * 40 + 6 * i, cells // 32 * 40, np.full(count, 30), rng.random(count)]
        )
        for i in range(3)
    ]
    first, _, last = (
        {t[Field.TRACK_ID]: (t[Field.X], t[Field.Y]) for t in targets}
        for targets in process_scenes(scenes)
    )
    assert len(first) == count
    assert last == {track: (x + 12, y) for track, (x, y) in first.items()}


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rolled_camera_gives_the_same_targets(quarter_turns):
    pixels = np.ascontiguousarray(DemoScene(1280, 800).render_pixels(0)[:799, 150:949])
    mount = {"z_m": 0.6, "pitch_up_deg": -15}
    level, _ = make_processor(Mount(**mount)).process_frame(
        Frame.from_pixels(pixels), TrackerState()
    )
    rotated_frame = Frame.from_pixels(np.ascontiguousarray(np.rot90(pixels, quarter_turns)))
    rolled, _ = make_processor(Mount(**mount, roll_deg=90 * quarter_turns)).process_frame(
        rotated_frame, TrackerState()
    )
    expected, actual = (r.targets[r.targets[:, Field.X].argsort()] for r in (level, rolled))
    assert len(expected) >= 2
    assert actual[:, CENTER_COLUMNS] == pytest.approx(expected[:, CENTER_COLUMNS], abs=0.5)
    assert actual[:, PROJECTED_COLUMNS] == pytest.approx(expected[:, PROJECTED_COLUMNS], abs=0.05)

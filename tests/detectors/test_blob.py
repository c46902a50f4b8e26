import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.sources.file_source import open_file_source
from pipeline.targets import BOX_COLUMNS, CENTER_COLUMNS, SIZE_COLUMNS, Field
from pipeline.training.data.dataset import read_dataset
from pipeline.training.evaluation.evaluator import evaluate_detector
from tests.support.shapes import Canvas, find_nearest_target, make_detector, scatter_discs


def assert_targets_match(targets, discs):
    assert len(targets) == len(discs)
    for x, y, diameter in discs:
        target = find_nearest_target(targets, x, y)
        assert np.hypot(target[Field.X] - x, target[Field.Y] - y) <= max(0.5, 0.02 * diameter)
        assert target[SIZE_COLUMNS] == pytest.approx([diameter, diameter], rel=0.1)


@pytest.mark.parametrize(
    ("frame_size", "min_diameter", "max_diameter", "settings"),
    [
        ((1280, 800), 24, 300, {}),
        ((1280, 800), 8, 300, {"input": {"reduce": 1}}),
        ((1280, 800), 24, 300, {"polarity": "dark"}),
        ((1280, 800), 24, 300, {"polarity": "auto"}),
        ((160, 120), 8, 50, {}),
        ((1001, 667), 24, 200, {"input": {"reduce": 3}}),
        ((3840, 2160), 56, 900, {}),
    ],
)
def test_discs_are_located_at_any_size_with_noise_and_light_falloff(
    frame_size, min_diameter, max_diameter, settings
):
    discs = scatter_discs(
        np.random.default_rng(max_diameter),
        np.geomspace(min_diameter, max_diameter, 12),
        *frame_size,
    )
    background, value = (200, 60) if settings.get("polarity") else (60, 200)
    canvas = Canvas(*frame_size, background)
    for disc in discs:
        canvas.draw_disc(*disc, value)
    assert_targets_match(make_detector("blob", **settings).detect(canvas.to_frame(6, 0.5)), discs)


def test_five_hundred_discs_are_all_located():
    discs = [(40 + 44.3 * column, 40 + 37.7 * row, 26) for column in range(25) for row in range(20)]
    canvas = Canvas()
    for disc in discs:
        canvas.draw_disc(*disc)
    assert_targets_match(make_detector("blob").detect(canvas.to_frame(3)), discs)


@pytest.mark.parametrize("diameter", [40, 60, 150])
def test_touching_balls_are_separate(diameter):
    centres = [(0, 0), (1, 0), (2, 0), (0.5, 0.866), (1.5, 0.866), (5, 1), (5, 2)]
    discs = [(200 + x * diameter, 200 + y * diameter, diameter) for x, y in centres]
    canvas = Canvas()
    for disc in discs:
        canvas.draw_disc(*disc)
    targets = make_detector("blob").detect(canvas.to_frame(3))
    assert len(targets) == len(discs)
    for x, y, _ in discs:
        assert find_nearest_target(targets, x, y)[BOX_COLUMNS] == pytest.approx(
            [x, y, diameter, diameter], abs=0.1 * diameter
        )


@pytest.mark.parametrize("width", [6, 24, 40, 70, 120])
def test_lines_their_ends_and_corners_are_not_balls(width):
    for tilt in (0, 20, 45):
        canvas = Canvas().draw_bar(300, 400, width, 500, tilt).draw_bar(800, 400, width, 2000, tilt)
        assert (
            len(make_detector("blob").detect(canvas.draw_bar(1280, 800, 400, 400).to_frame(3))) == 0
        )


def test_a_ball_clipped_by_the_border_retains_its_true_centre():
    (target,) = make_detector("blob").detect(Canvas().draw_disc(25, 400, 120).to_frame(3))
    assert target[BOX_COLUMNS] == pytest.approx([25, 400, 120, 120], abs=3)


def test_polarity_selects_bright_dark_or_both():
    frame = (
        Canvas(background=128).draw_disc(300, 400, 80, 220).draw_disc(900, 400, 80, 30).to_frame()
    )
    for polarity, expected in (
        ("auto", [300, 900]),
        ("bright", [300]),
        ("dark", [900]),
        ("both", [300, 900]),
    ):
        assert (
            sorted(make_detector("blob", polarity=polarity).detect(frame)[:, Field.X].round())
            == expected
        )


def test_a_mark_on_a_ball_is_not_a_dark_ball():
    (target,) = make_detector("blob").detect(
        Canvas().draw_disc(600, 400, 200).draw_disc(630, 390, 60, 20).to_frame(3)
    )
    assert target[[Field.X, Field.Y, Field.WIDTH]] == pytest.approx([600, 400, 200], abs=1)


def test_hue_channel_distinguishes_red_from_blue_and_ball_from_tape():
    canvas = Canvas(background=(110, 105, 95)).draw_bar(640, 400, 30, 900, 30, (70, 150, 255))
    canvas.draw_disc(300, 300, 70, (220, 40, 30)).draw_disc(1000, 500, 70, (40, 100, 210))
    frame = canvas.draw_disc(200, 600, 70, (255, 255, 255)).to_frame(4, 0.5)
    for channel, x in (("Red", 300), ("blue", 1000), ("#2864D2", 1000)):
        (target,) = make_detector("blob", input={"channel": channel}).detect(frame)
        assert target[Field.X] == pytest.approx(x, abs=1.4)


@pytest.mark.parametrize(
    ("channel", "message"), [("bleu", "did you mean 'blue'"), ("#808080", "no hue")]
)
def test_invalid_channel_is_rejected(channel, message):
    with pytest.raises(WaldoError, match=f"input.channel.*{message}"):
        make_detector("blob", input={"channel": channel})


def test_f1_on_real_fuel_images_meets_minimum(data_directory):
    dataset = read_dataset(data_directory / "fuel-2026")
    assert (
        evaluate_detector(
            make_detector("blob").detect, (), dataset.val, dataset.classes
        ).total_counts.f1
        >= 0.85
    )


def test_real_cargo_is_located_by_hue(data_directory):
    _, frame = next(
        iter(open_file_source(data_directory / "cargo-2022" / "cargo.mp4").read_frames())
    )
    for channel, centre in (("red", (868, 188)), ("blue", (1198, 178))):
        targets = make_detector("blob", min_contrast=40, input={"channel": channel}).detect(frame)
        assert targets[:, CENTER_COLUMNS].tolist() == [pytest.approx(centre, abs=20)]

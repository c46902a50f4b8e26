from itertools import groupby
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.training.data.dataset import Example
from pipeline.training.data.holdout import split_holdout
from pipeline.training.data.labels import BoxField


def make_example(name, *class_ids):
    return Example(
        Path(f"{name}.jpg"),
        np.reshape([[class_id, 0.5, 0.5, 0.1, 0.1] for class_id in class_ids], (-1, 5)),
    )


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.integers(1, 3))
def test_frames_are_held_out_in_blocks_with_all_their_copies(recording_lengths, copy_count):
    photos = [
        f"match{match}_mp4-{index}_jpg"
        for match, length in enumerate(recording_lengths)
        for index in range(length)
    ]
    examples = [
        make_example(f"{photo}.rf.{copy}f3a", 0) for photo in photos for copy in range(copy_count)
    ]
    training, holdout = split_holdout(examples[::-1])
    assert sorted(map(id, training + holdout)) == sorted(map(id, examples))
    holdout_photos = {example.image_path.name.partition(".rf.")[0] for example in holdout}
    assert len(holdout) == len(holdout_photos) * copy_count
    block_lengths = [
        len(list(block))
        for is_holdout, block in groupby(photos, holdout_photos.__contains__)
        if is_holdout
    ]
    assert min(block_lengths, default=2) >= 2
    assert bool(holdout) == (len(photos) >= 6)
    assert len(holdout) <= len(examples) / 2


def test_short_recordings_are_held_out_whole():
    training, holdout = split_holdout(
        [make_example(f"q{match}_{index:04d}", 0) for match in range(40) for index in range(5)]
    )
    matches = [
        {example.image_path.stem.partition("_")[0] for example in split}
        for split in (training, holdout)
    ]
    assert matches[1]
    assert not matches[0] & matches[1]


def test_holdout_has_objects_when_few_frames_do():
    _, holdout = split_holdout(
        [make_example(f"f{index}", *[0] * (index >= 80)) for index in range(100)]
    )
    assert any(len(example.boxes) for example in holdout)


def test_holdout_is_empty_when_one_frame_has_all_the_objects():
    examples = [make_example(f"f{index}", *[0] * (index == 4)) for index in range(20)]
    assert split_holdout(examples)[1] == []


@given(st.integers(0, 29))
def test_only_example_of_a_class_stays_in_the_training_split(rare_index):
    training, _ = split_holdout(
        [make_example(f"f{index}", int(index == rare_index)) for index in range(30)]
    )
    assert any(example.boxes[0, BoxField.CLASS] == 1 for example in training)

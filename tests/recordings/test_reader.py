import hashlib
from dataclasses import replace
from itertools import chain

import pytest
from google.protobuf import descriptor_pb2, message_factory
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import Writer

from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.messages.pipeline_spec import make_assets
from pipeline.messages.robot_state import MatchState
from pipeline.recordings.reader import Recording
from pipeline.replay.job import ReplayJob
from tests.support.fuzzing import corrupt_bytes
from tests.support.recordings import (
    generate_snapshots,
    make_scene_spec,
    record_scene,
    render_scene_jpegs,
    write_recording,
)

MATCH = MatchState(True, False, True, "Équipe", 2, 12, 1)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """240 snapshots, and the bytes of their recording."""
    extra_fields = {"match": MATCH, "robot_offset_us": -5, "marks": ("shot",)}
    snapshots = list(generate_snapshots(240, get_extra_fields=lambda _: extra_fields))
    return snapshots, write_recording(
        tmp_path_factory.mktemp("original") / "a.mcap", snapshots
    ).read_bytes()


def open_recording(directory, data):
    (directory / "b.mcap").write_bytes(data)
    return Recording(directory / "b.mcap")


def assert_records_match(snapshots, records):
    for record in records:
        snapshot = snapshots[record.sequence]
        assert record.frame == snapshot.frame
        assert record.result.targets.tobytes() == snapshot.result.targets.tobytes()
        assert record.tracker_state.tracks.tobytes() == snapshot.tracker_state.tracks.tobytes()
        assert record.time_s == pytest.approx(record.sequence / 60, abs=1e-6)


def test_recording_round_trips_every_field(tmp_path, original):
    snapshots, data = original
    recording = open_recording(tmp_path, data)
    records = list(recording.read_records())
    assert_records_match(snapshots, records)
    assert (len(records), recording.is_complete, recording.duration_s) == (
        240,
        True,
        records[-1].time_s,
    )
    last_record = records[-1]
    assert (
        last_record.match,
        last_record.marks,
        last_record.robot_offset_us,
        last_record.latency_ms,
    ) == (
        MATCH,
        ("shot",),
        -5,
        5,
    )
    assert last_record.spec.camera == snapshots[0].spec.camera


def test_seeking_and_time_ranges_select_the_expected_records(tmp_path, original):
    recording = open_recording(tmp_path, original[1])
    times_s = (-1, 0, 1.51, 2.999, 100)
    assert [recording.find_frame_record(time_s).sequence for time_s in times_s] == [
        0,
        0,
        90,
        179,
        239,
    ]
    assert [record.sequence for record in recording.read_records(1, 2)] == list(range(60, 121))


def test_mcap_library_decodes_messages_from_embedded_schemas(tmp_path, original):
    snapshots, data = original
    with open_recording(tmp_path, data).path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        decoded = {}
        for schema, _, message in reader.iter_messages(["/image", "/result"]):
            if schema.name not in decoded:
                files = descriptor_pb2.FileDescriptorSet.FromString(schema.data).file
                message_class = message_factory.GetMessages(files)[schema.name]
                decoded[schema.name] = message_class.FromString(message.data)
    image = decoded["foxglove.CompressedImage"]
    assert (image.format, image.data) == ("jpeg", snapshots[0].frame.data)
    assert decoded["waldo.Result"].count == 3


@settings(max_examples=50)
@given(st.floats(0.15, 0.99), st.integers(0, 2_000_000))
def test_truncated_or_zero_filled_tail_loses_at_most_one_chunk(
    tmp_path, original, fraction, zero_count
):
    snapshots, data = original
    recording = open_recording(tmp_path, data[: int(fraction * len(data))] + bytes(zero_count))
    records = list(recording.read_records())
    assert_records_match(snapshots, records)
    assert [record.sequence for record in records] == list(range(len(records)))
    assert len(records) > 240 * fraction - 30
    assert not recording.is_complete


@settings(max_examples=50)
@given(st.floats(0, 0.9), st.integers(1, 300_000), st.sampled_from([b"\0", b"\xff", b"\x06", b""]))
def test_corruption_loses_only_the_affected_chunks(tmp_path, original, fraction, length, fill_byte):
    snapshots, data = original
    start = int(fraction * len(data))
    records = list(
        open_recording(
            tmp_path, data[:start] + fill_byte * length + data[start + length :]
        ).read_records()
    )
    assert_records_match(snapshots, records)
    assert len(records) >= 240 - 3 * 240 * 530_000 / len(data)


@settings(max_examples=200)
@given(st.data())
def test_corrupt_file_yields_correct_records_or_raises_waldo_error(tmp_path, data):
    path = tmp_path / "small.mcap"
    snapshots = list(generate_snapshots(2, jpegs=render_scene_jpegs(2, (64, 40))))
    intact_data = (path if path.exists() else write_recording(path, snapshots)).read_bytes()
    try:
        records = list(
            open_recording(tmp_path, data.draw(corrupt_bytes(intact_data))).read_records()
        )
    except WaldoError:
        records = []
    assert_records_match(snapshots, records)


def test_model_is_readable_when_its_first_copy_is_corrupt(tmp_path):
    model = bytes(range(256)) * 100
    snapshots = (
        replace(s, spec=replace(s.spec, assets=make_assets(model))) for s in generate_snapshots(120)
    )
    data = write_recording(tmp_path / "a.mcap", snapshots).read_bytes()
    recording = open_recording(tmp_path, data.replace(model, bytes(len(model)), 1))
    assert recording.first_record.spec.model_sha256 == hashlib.sha256(model).hexdigest()
    assert recording.read_model(recording.first_record.spec.model_sha256) == model


def test_every_settings_change_is_recorded(tmp_path):
    big_spec = make_scene_spec(name="big", index=1, filter={"min_size_px": 40})
    path = write_recording(
        tmp_path / "a.mcap",
        chain(generate_snapshots(5), generate_snapshots(5, spec=big_spec, first_index=5)),
    )
    names = [record.spec.pipeline.name for record in Recording(path).read_records()]
    assert names == ["ball"] * 5 + ["big"] * 5
    assert "bit for bit" in ReplayJob((path,), ConfigOverrides()).run(None, float).lines[1]


def test_camera_url_password_is_not_recorded(tmp_path):
    spec = make_scene_spec()
    camera = spec.camera.model_copy(update={"source": "http://admin:hunter2@127.0.0.1/a"})
    path = record_scene(tmp_path / "a.mcap", 1, spec=replace(spec, camera=camera))
    assert b"hunter2" not in path.read_bytes()


def test_foreign_truncated_and_newer_files_are_rejected(tmp_path, original):
    foreign_writer = Writer(str(tmp_path / "ros.mcap"))
    foreign_writer.start(library="rosbag2")
    foreign_writer.finish()
    for data, expected_message in [
        (b"", "not a recording"),
        (render_scene_jpegs()[0], "not a recording"),
        ((tmp_path / "ros.mcap").read_bytes(), "from 'rosbag2', not a Waldo recording"),
        (original[1][:2000], "truncated before its first result"),
        (original[1].replace(b"waldo recording 2", b"waldo recording 3"), "format 3.*upgrade"),
    ]:
        with pytest.raises(WaldoError, match=rf"b\.mcap.*{expected_message}"):
            open_recording(tmp_path, data)


def test_recording_with_unknown_detector_opens_and_fails_only_on_replay(tmp_path):
    spec = make_scene_spec()
    spec = replace(spec, pipeline=spec.pipeline.model_copy(update={"detector": "custom"}))
    snapshots = (replace(snapshot, spec=spec) for snapshot in generate_snapshots(1))
    path = write_recording(tmp_path / "a.mcap", snapshots)
    pipeline = Recording(path).first_record.spec.pipeline
    assert (pipeline.name, pipeline.parse_common_settings().target.height_m) == ("ball", 0.075)
    with pytest.raises(WaldoError, match="pipeline ball: detector: 'custom'"):
        ReplayJob((path,), ConfigOverrides()).run(None, float)

"""Two cameras' pieces on one map: published, recorded, replayed and exported."""

import numpy as np
import pytest
import wpiutil.log

from pipeline.recordings.reader import Recording
from tests.support.commands import replay_to_rows, run_waldo, start_waldo, wait_until
from tests.support.map_scene import EXPECTED_PIECES, open_map_cameras
from tests.support.robot import write_config


def unpack_positions(data):
    return np.frombuffer(data or b"").reshape(-1, 2)


def test_the_map_of_two_cameras_is_published_replayed_exactly_and_exported(tmp_path, robot):
    recording = {"when": "always", "min_free_gb": 0}
    with open_map_cameras(robot) as (cameras, pipelines, take_rear_piece):
        config = write_config(
            tmp_path, robot.get_settings(), cameras, pipelines, recording=recording
        )
        with start_waldo("run", "--config", config) as process:

            def wait_for_pieces(count):
                wait_until(lambda: len(unpack_positions(robot.get_value(topic))) == count)
                return unpack_positions(robot.get_value(topic))

            topic = "/waldo/field/pieces"
            assert wait_for_pieces(3) == pytest.approx(EXPECTED_PIECES, abs=0.05)
            clusters = robot.get_value("/waldo/front/clusters")
            assert clusters[:4] == [1, 6, 8, 1]
            assert clusters[6:9] == pytest.approx([2, 0, 2], abs=0.05)
            assert robot.get_value("/waldo/field/clusters")[6:9] == pytest.approx(
                [5, 5, 2], abs=0.1
            )
            wait_until(lambda: robot.get_value("/waldo/front/status/recording"))
            robot.collect_results(0.3)
            take_rear_piece()
            wait_for_pieces(2)
            robot.collect_results(0.3)
            process.terminate()
            process.wait()
    (path,) = (tmp_path / "recordings").glob("*_front_*.mcap")
    assert "bit for bit" in run_waldo("replay", path).stderr
    recorded = [
        record.result.field_map.pieces.tolist()
        for record in Recording(path).read_records()
        if record.frame and record.result.field_map
    ]
    assert {2, 3} <= {len(pieces) for pieces in recorded}
    assert [
        row["field_pieces"] for row in replay_to_rows(path) if "field_pieces" in row
    ] == recorded
    run_waldo("export", path, "--to", tmp_path / "match.wpilog")
    starts, last_values = {}, {}
    for record in wpiutil.log.DataLogReader(str(tmp_path / "match.wpilog")):
        if record.isStart():
            start = record.getStartData()
            starts[start.name] = start.type, start.entry
        else:
            last_values[record.getEntry()] = bytes(record.getRaw())
    assert {"/waldo/field/clusters", "/waldo/front/clusters"} <= set(starts)
    type_name, entry = starts[topic]
    assert type_name == "struct:Translation2d[]"
    assert unpack_positions(last_values[entry]) == pytest.approx(EXPECTED_PIECES[:2], abs=0.05)

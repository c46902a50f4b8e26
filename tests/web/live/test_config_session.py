import json

from pipeline.config.backup import unpack_backup
from pipeline.config.loader import read_config
from tests.support.commands import wait_until
from tests.support.pages import CAMERA, run_coprocessor, write_web_config

REJECT_ALL_TARGETS = {"filter.min_size_px": "500"}


def get_settings(client):
    return client.request_json("settings", camera="front", index=0)


def make_calibration_json(width, height):
    matrix = [[500, 0, width / 2], [0, 500, height / 2], [0, 0, 1]]
    values = {"camera_matrix": matrix, "distortion": [0] * 5, "width": width, "height": height}
    return json.dumps(values).encode()


def test_valid_edit_applies_within_two_frames_and_invalid_edit_is_rejected(tmp_path, robot):
    with run_coprocessor(write_web_config(tmp_path, robot, [CAMERA | {"fps": 4}])) as client:
        start_sequence = robot.wait_for_result().sequence
        client.edit_settings("pipeline", "ball", **REJECT_ALL_TARGETS)
        assert (
            robot.wait_for_result(lambda result: not result.targets).sequence - start_sequence <= 2
        )
        client.request_json("settings/undo", {})
        robot.wait_for_result()
        for texts in ({"threshold": "7"}, {"filter.labels": "cube"}, {"detector": "network"}):
            assert client.request_error(
                "settings", {"table": "pipeline", "name": "ball", "texts": texts}
            )
        for name in ("a.onnx", "a.json", "a.txt"):
            assert name in client.request_error(
                "model", b"{}", name=name, camera="front", pipeline="ball"
            )
        assert all(result.targets for result in robot.collect_results(0.6))
        assert not get_settings(client)["unsaved"]
        assert not (tmp_path / "models").exists()


def test_edits_survive_a_power_cut_without_overrides_and_can_still_be_undone(tmp_path, robot):
    config = write_web_config(tmp_path, robot)
    original = config.read_bytes()
    with run_coprocessor(config, "--set", "min_contrast=9") as client:
        client.edit_settings("pipeline", "ball", **REJECT_ALL_TARGETS)
        client.edit_settings("recording", "", quota_gb="3")
        settings = get_settings(client)
        assert (settings["restart"], settings["file_notice"]) == (["recording"], None)
        client.process.kill()
    text = config.read_text()
    assert text.startswith("# Our robot.")
    assert "min_contrast" not in text
    assert read_config(config).pipelines[0].filter.min_size_px == 500
    with run_coprocessor(config) as client:
        for _ in range(2):
            client.request_json("settings/undo", {})
        robot.wait_for_result()
        assert config.read_bytes() == original
        client.request_json("settings/redo", {})
        robot.wait_for_result(lambda result: not result.targets)


def test_edit_that_cannot_be_saved_runs_is_reported_and_can_be_undone_and_redone(tmp_path, robot):
    with run_coprocessor(write_web_config(tmp_path, robot)) as client:
        (tmp_path / ".history").write_text("a file, not a directory")
        client.edit_settings("pipeline", "ball", **REJECT_ALL_TARGETS)
        assert "cannot write" in get_settings(client)["save_error"]
        assert "cannot write" in client.request_error("settings/save", {})
        client.request_json("settings/undo", {})
        assert not get_settings(client)["unsaved"]
        client.request_json("settings/redo", {})
        (tmp_path / ".history").unlink()
        client.request_json("settings/save", {})
        assert read_config(client.config).pipelines[0].filter.min_size_px == 500


def test_backup_restores_settings_and_calibration(tmp_path, robot):
    with run_coprocessor(write_web_config(tmp_path, robot)) as client:
        robot.wait_for_result()
        query = {"camera": "front", "name": "C:\\lenses\\..\\front.json"}
        assert "aspect ratio" in client.request_error(
            "calibration", make_calibration_json(640, 480), **query
        )
        client.request_json("calibration", make_calibration_json(1280, 800), **query)
        client.request_json("pipelines/copy", {"camera": "front", "name": "ball"})
        robot.wait_for_result(lambda result: result.pipeline == 1)
        client.edit_settings("pipeline", "ball 2", index="5")
        robot.wait_for_result(lambda result: result.pipeline == 5)
        backup = client.send_request("backup").body
        assert unpack_backup(backup)[1] == {
            "calibrations/front.json": make_calibration_json(1280, 800)
        }

        while get_settings(client)["undo"]:
            client.request_json("settings/undo", {})
        (tmp_path / "calibrations" / "front.json").unlink()
        client.request_json("backup", backup)
        assert [pipeline.index for pipeline in read_config(client.config).pipelines] == [0, 5]
        client.request_json("pipelines/select", {"camera": "front", "index": 5})
        robot.wait_for_result(lambda result: result.pipeline == 5 and result.targets)
        wait_until(lambda: not robot.get_alerts())

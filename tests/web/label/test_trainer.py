import time
from contextlib import closing

import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.sources.synthetic import DemoScene
from pipeline.training.data.annotation_store import AnnotationStore
from pipeline.training.data.labels import normalize_boxes
from pipeline.web.label.trainer import Trainer
from tests.support.commands import wait_until
from tests.support.pages import run_coprocessor, write_web_config


def test_kernel_run_gets_the_next_number_and_a_second_upload_replaces_the_first(tmp_path, robot):
    dataset_path, scene = tmp_path / "-balls", DemoScene(640, 400)
    store = AnnotationStore.open_or_create(dataset_path, ["ball"])
    for index in range(0, 720, 90):
        boxes = np.array(
            [
                [0, ball.x, ball.y, ball.diameter_px, ball.diameter_px]
                for ball in scene.locate_balls(index)
            ]
        )
        frame = Frame.from_jpeg(scene.render_jpeg(index))
        store.accept_frame(
            store.add_frame(frame, f"frame{index}", normalize_boxes(boxes, 640, 400))
        )
    (dataset_path / "models").mkdir()
    (dataset_path / "models" / "ball-7.onnx").write_bytes(b"previous model")
    with closing(Trainer(dataset_path, dataset_path)) as trainer:
        trainer.start_run("ball", "kernel", minutes=0.05)
        with pytest.raises(WaldoError, match="already running"):
            trainer.start_run("ball", "kernel", minutes=0.05)
        wait_until(lambda: not trainer.get_status()["running"] or time.sleep(0.1), 200)
        assert trainer.get_status()["model"] == "ball-8.json", trainer.get_status()

    model = (dataset_path / "models" / "ball-8.json").read_bytes()
    with run_coprocessor(write_web_config(tmp_path, robot)) as client:
        client.request_json("model", model, name="mine.json", camera="front", pipeline="ball")
        robot.wait_for_result(lambda frame: frame.pipeline == 1 and frame.targets)
        assert "mine (learned)" in (
            kernel["name"] for kernel in client.request_json("kernels")["kernels"]
        )
        client.request_json(
            "model", model + b"\n", name="mine.json", camera="front", pipeline="mine"
        )
        assert len(client.request_json("settings", camera="front", index=1)["pipelines"]) == 2
        assert len(list((tmp_path / "models").iterdir())) == 2

"""The time until each page shows its content in Chromium, with a usual and a ten times larger set.

The usual set is 30 recordings, 200 frames to label, and 4 pipelines.
"""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import load_real_jpegs, print_table
from pipeline.imaging.frame import Frame
from pipeline.training.data.annotation_store import AnnotationStore
from pipeline.training.data.labels import make_empty_boxes
from tests.support.pages import run_coprocessor, run_web_command, write_web_config
from tests.support.recordings import record_scene
from tests.support.robot import RobotServer

SCALES = (1, 10)
RECORDING_COUNT, FRAME_COUNT, PIPELINE_COUNT = 30, 200, 4
# Path: a selector that matches once the page has its data.
LIVE_PAGES = {
    "/": "#picture polygon",
    "/calibrate": "main img[src]",
    "/playground": "main img[src]",
    "/recordings": "#rows tr",
}


def measure_load_s(page, url, selector):
    start_s = time.perf_counter()
    page.goto(url)
    page.locator(selector).first.wait_for(state="attached")
    return time.perf_counter() - start_s


def write_recordings(directory, count):
    directory.mkdir()
    data = record_scene(directory.parent / "match.mcap").read_bytes()
    for number in range(1, count + 1):
        (directory / f"{number:05}_practice_front_abcd.mcap").write_bytes(data)


def write_label_set(directory, count):
    store = AnnotationStore.open_or_create(directory, ["ball"])
    frame = Frame.from_jpeg(load_real_jpegs(1280, 800, frame_count=1)[0])
    for index in range(count):
        store.add_frame(frame, f"match_{index:06}", make_empty_boxes())


def measure_pages(page, directory, scale):
    write_recordings(directory / "recordings", scale * RECORDING_COUNT)
    write_label_set(directory / "labels", scale * FRAME_COUNT)
    pipelines = [{"name": f"p{i}", "detector": "blob"} for i in range(scale * PIPELINE_COUNT)]
    with (
        RobotServer() as robot,
        run_coprocessor(write_web_config(directory, robot, pipelines=pipelines)) as client,
    ):
        robot.wait_for_result()
        for path, selector in LIVE_PAGES.items():
            yield f"`{path}`", measure_load_s(page, client.url + path, selector)
    with run_web_command("review", directory / "recordings") as client:
        yield "review", measure_load_s(page, client.url, "#viewer img[src]")
    with run_web_command("label", "--out", directory / "labels", "--page") as client:
        yield "labelling", measure_load_s(page, f"{client.url}/label", "#viewer img[src]")
        start_s = time.perf_counter()
        for _ in range(10):
            page.click("#accept")
            page.wait_for_selector("#viewer[aria-busy=false]")
        page.locator("#confirmed-count", has_text="10 ").wait_for()
        page.locator("#save-status", has_text="Saved").wait_for()
        yield "labelling: accepting a frame", (time.perf_counter() - start_s) / 10


def main():
    columns = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for scale in SCALES:
            with tempfile.TemporaryDirectory() as directory:
                columns.append(dict(measure_pages(page, Path(directory), scale)))
    rows = ((name, *(column[name] for column in columns)) for name in columns[0])
    print_table(("page", "s", "s at 10x"), rows)


if __name__ == "__main__":
    main()

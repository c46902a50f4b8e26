"""`waldo review` in Chromium: the latency from a seek or a settings change to the painted frame."""

import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.timing import DATA_DIRECTORY, load_real_jpegs, print_table
from tests.support.browsing import choose_file, get_screen_point
from tests.support.commands import run_waldo
from tests.support.pages import run_web_command
from tests.support.recordings import START_US, generate_snapshots, write_recording

MATCH_DURATION_S, FPS, SAMPLE_COUNT = 150, 60, 20
# Measures from the input event's timestamp to the first paint after the overlay is replaced.
LATENCY_PROBE_SCRIPT = """() => {
    let startMs;
    const startTimer = (event) => (startMs = event.timeStamp);
    for (const type of ["pointerdown", "change"]) addEventListener(type, startTimer, true);
    new MutationObserver(() => requestAnimationFrame(() => setTimeout(() => {
        if (startMs) window.latenciesMs.push(performance.now() - startMs);
        startMs = null;
    }))).observe(document.querySelector("#viewer svg"), { childList: true });
}"""


def generate_match_snapshots():
    """Repeat 8 real frames and their results for the duration of a match."""
    snapshots = list(generate_snapshots(8, jpegs=load_real_jpegs(1280, 800)))
    for index in range(MATCH_DURATION_S * FPS):
        time_us = START_US + index * 1_000_000 // FPS
        times = dict.fromkeys(("capture_time_us", "arrival_time_us", "done_time_us"), time_us)
        yield replace(snapshots[index % len(snapshots)], sequence=index, **times)


def measure_latency_ms(page, action):
    """Return the median and the maximum, while the page compares the whole recording."""
    page.evaluate("window.latenciesMs = []")
    for index in range(SAMPLE_COUNT):
        action(index)
        while page.evaluate("latenciesMs.length") <= index:
            time.sleep(0.02)
        time.sleep(0.3 * (index % 2))
    latencies_ms = page.evaluate("latenciesMs")
    return float(np.median(latencies_ms)), float(max(latencies_ms))


def measure_actions(page, model_path):
    seek_fractions = np.random.default_rng(0).uniform(0.01, 0.99, SAMPLE_COUNT)

    def click_timeline(index):
        page.mouse.click(*get_screen_point(page, "#timeline", seek_fractions[index], 0.5))

    def change_threshold(index):
        page.get_by_label("Threshold").fill(f"{0.3 + index / 100:.2f}")
        page.keyboard.press("Enter")

    for detector in ("blob", "network"):
        if detector == "network":
            choose_file(page, "Try a model", model_path)
            page.get_by_label("Model", exact=True).wait_for()
            time.sleep(1)
        yield f"{detector}: settings change", *measure_latency_ms(page, change_threshold)
        yield f"{detector}: seek to a random time", *measure_latency_ms(page, click_timeline)


def main():
    with tempfile.TemporaryDirectory() as directory_name, sync_playwright() as playwright:
        directory = Path(directory_name)
        model_path = directory / "fuel.onnx"
        write_recording(directory / "match.mcap", generate_match_snapshots(), bytes_per_s=5e6)
        run_waldo("train", DATA_DIRECTORY / "fuel-2026", "--out", model_path, "--steps", 100)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        with run_web_command("review", directory) as client:
            start_s, load_times_s = time.perf_counter(), []
            page.goto(client.url)
            for selector in ("#viewer img[src]", "#timeline .phase"):
                page.wait_for_selector(selector)
                load_times_s.append(time.perf_counter() - start_s)
            header = [f"opening a {MATCH_DURATION_S} s match: first frame, s", "timeline, s"]
            print_table(header, [load_times_s])
            page.evaluate(LATENCY_PROBE_SCRIPT)
            rows = measure_actions(page, model_path)
            print_table(["latency to the new frame", "median, ms", "maximum, ms"], rows)


if __name__ == "__main__":
    main()

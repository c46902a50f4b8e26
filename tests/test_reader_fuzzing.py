import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="uses RLIMIT_AS and /proc")
@pytest.mark.parametrize("reader", ["layout", "calibration", "coco", "voc", "yolo"])
def test_each_input_gives_a_result_or_a_waldo_error_in_limited_time_and_memory(reader):
    command = [sys.executable, "-m", "tests.support.reader_fuzzer", reader]
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=120, cwd=Path(__file__).parents[1]
    )
    assert process.returncode == 0, process.stderr
    report = json.loads(process.stdout)
    assert report["failures"] == []
    # The mutations must reach both outcomes.
    assert min(report["accepted"], report["rejected"]) >= 5

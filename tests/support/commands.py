"""Run the `waldo` command in a subprocess."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

WALDO_COMMAND = [sys.executable, "-m", "pipeline"]


def run_waldo(*arguments, expected_status=0, command_prefix=(), **options):
    """Run a command to completion, and assert its exit status."""
    command = [*command_prefix, *WALDO_COMMAND, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=240, **options)
    assert process.returncode == expected_status, process.stderr
    return process


def run_expecting_error(*arguments, **options):
    """Assert that a command exits with status 2 and a one-line error, and return that line."""
    lines = run_waldo(*arguments, expected_status=2, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]


def replay_to_rows(*arguments):
    """Run `waldo replay`, and return its parsed JSON Lines rows."""
    lines = run_waldo("replay", *arguments, "--jsonl", "-").stdout.splitlines()
    return [json.loads(line) for line in lines]


@contextmanager
def start_waldo(*arguments, command_prefix=(), **options):
    """Start a command, and terminate it when the block exits."""
    command = [*command_prefix, *WALDO_COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(15)
            finally:
                process.kill()


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=60):
    """Poll `condition`, and return its first truthy value. The default allows for JIT compiling."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"the condition is still false after {timeout_s} s"
        time.sleep(0.005)
    return value

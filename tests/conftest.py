import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "waldo", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("waldo")

VERSION_1_DIRECTORY = Path(__file__).parent / "fixtures" / "version_1"
"""Files in version 1 of each released format. Never regenerate them."""
CASES_DIRECTORY = Path(__file__).parent / "fixtures" / "cases"
"""Small inputs that reproduce past faults."""


def skip_outside_ci(reason):
    """Skip the test, or fail it in CI, where every prerequisite should be installed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real camera frames."""
    default_directory = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("WALDO_DATA", default_directory)).resolve()
    if not directory.is_dir():
        skip_outside_ci("no real frames; set WALDO_DATA to their directory")
    return directory


@pytest.fixture
def robot():
    """A real NetworkTables server."""
    from tests.support.robot import RobotServer

    with RobotServer() as server:
        yield server

import pytest

from tests.support.recordings import generate_snapshots


@pytest.fixture(scope="module")
def snapshot():
    return next(generate_snapshots(1))

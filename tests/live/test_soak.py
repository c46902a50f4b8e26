import sys

import pytest

from benchmarks.soak import start_soak_test


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_minute_of_faults_causes_no_stale_or_wrong_outputs_or_resource_leaks():
    with start_soak_test() as soak:
        result = soak.run_fault_cycles(40)
    assert result.fault_count >= 22
    assert result.failures == []
    assert result.stale_target_count == 0
    (first_mb, *first_counts), (last_mb, *last_counts) = (
        result.resource_samples[0],
        result.resource_samples[-1],
    )
    assert last_mb < first_mb + 25
    # A connection may be opening or closing when a sample is taken.
    assert all(last <= first + 4 for first, last in zip(first_counts, last_counts, strict=True))

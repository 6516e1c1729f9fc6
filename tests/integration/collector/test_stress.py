"""The loader, malloc, exceptions, threads and fork all at once, at a very high sampling rate."""

import os

import pytest
from harness import BUILD, workload
from hosts import reported


@pytest.mark.skipif(not os.path.exists("/proc/self/timers"), reason="the kernel lists no timers")
@pytest.mark.parametrize(
    ("unwinder", "records"),
    [("eh-frame", 40_000), ("frame-pointer", 10_000), ("libunwind", 10_000)],
)
def test_nothing_hangs_or_crashes(harness, unwinder, records):
    plugins = [workload("hosts") / name for name in ("libalpha.so", "libomega.so")]
    command = [BUILD / "tests/stress/stress", 1, records, *plugins]
    result = harness.profile(command, ["--unwinder", unwinder], timeout=240)
    assert reported(result.stdout)["records"] >= records
    assert {"alpha_work", "omega_work", "__cxa_throw"} <= result.folded.functions

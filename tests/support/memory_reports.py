"""The host in tests/workloads/memory, and what `ringprof memory` says of it."""

import json

import pytest
from exporting import Host
from harness import ASAN_RUNTIME, RINGPROF, workload
from processes import wait_until

MIB = 1 << 20
KEEPER = workload("memory/keeper")

needs_own_allocator = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="the sanitizer's malloc takes the allocator's place"
)


def run_keeper(harness, *flags, **options):
    """Its `pid` is that of `ringprof run`."""
    return Host(harness, [RINGPROF, "run", "-q", *flags, "--", KEEPER], **options)


def reports(harness, *arguments):
    result = harness.ringprof("memory", "--json", *arguments, check=False)
    return json.loads(result.stdout)["hosts"] if result.stdout else []


def report_when(harness, condition, *arguments):
    def look():
        return next(filter(condition, reports(harness, *arguments)), None)

    return wait_until(look, "such memory figures")


def figure(report, path):
    """None when it is left out."""
    for key in path.split("."):
        report = report and report.get(key)
    return report


def at_least(path, amount):
    return lambda report: (figure(report, path) or 0) >= amount

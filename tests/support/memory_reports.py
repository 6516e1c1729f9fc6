"""Runs the host in tests/workloads/memory, and reads `ringprof memory`'s reports on it."""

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
    """Runs the keeper under `ringprof run`. The result's `pid` is the command's, not the host's."""
    return Host(harness, [RINGPROF, "run", "-q", *flags, "--", KEEPER], **options)


def reports(harness, *arguments):
    result = harness.ringprof("memory", "--json", *arguments, check=False)
    return json.loads(result.stdout)["hosts"] if result.stdout else []


def report_when(harness, condition, *arguments):
    def poll():
        return next(filter(condition, reports(harness, *arguments)), None)

    return wait_until(poll, "such memory figures")


def figure(report, path):
    """The value at a dotted path in the report, or None if it is absent."""
    for key in path.split("."):
        report = report and report.get(key)
    return report


def at_least(path, amount):
    return lambda report: (figure(report, path) or 0) >= amount

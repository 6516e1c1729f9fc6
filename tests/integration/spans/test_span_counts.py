"""Which spans count as requests, and how many requests `ringprof diff` takes them for."""

import re

import pytest
import spans
from harness import workload
from hosts import reported


def record(harness, scenario, *flags):
    command = [workload("spans/counted"), scenario]
    return reported(harness.ringprof("run", "-q", "-o", "run.rcap", *flags, "--", *command).stdout)


def figure(pattern, text):
    found = re.search(pattern, text)
    assert found, text
    return float(found[1])


def counts(table):
    """Of the usual requests, and of the slowest."""
    return [figure(rf"the {side}: +(?:about )?(\d+) ", table) for side in ("usual", "slowest")]


def test_every_child_of_a_span_is_nested_in_it(harness):
    record(harness, "siblings")
    parent, *children = spans.listed(harness, "run.rcap")

    assert not parent["nested"] and [child["nested"] for child in children] == [True] * 12
    assert len(spans.listed(harness, "run.rcap", "--span", "1")) == 13
    assert len(spans.listed(harness, "run.rcap", "--span", "5")) == 1
    assert not spans.listed(harness, "run.rcap", "--faster-than", f"{parent['duration_ns']}ns")
    assert (
        "no usual requests"
        in harness.ringprof("diff", "run.rcap", "--route=/r", check=False).stderr
    )


def test_diff_leaves_out_the_requests_whose_samples_were_overwritten(harness):
    flags = ["--rate=1000", "--ring-max=1MiB", "--sidecar", harness.runtime_dir]
    harness.ringprof("run", "-q", *flags, "--", workload("spans/counted"), "deep")
    (ring,) = harness.rings()
    harness.ringprof("replay", ring, "-o", "all.rcap")
    harness.ringprof("replay", ring, "--route=/r", "-o", "route.rcap")

    for file in (ring, "all.rcap", "route.rcap"):
        result = harness.ringprof("diff", file, "--route=/r")
        left_out = figure(r"left out (\d+) requests", result.stderr)
        assert left_out > 25 and left_out + sum(counts(result.stdout)) == 100
        usual_ms = figure(r"CPU time: ([\d.]+)ms before", result.stdout)
        assert usual_ms == pytest.approx(20, rel=0.2), file


def test_diff_counts_every_request_of_a_whole_capture(harness):
    # At this rate, several requests end before the first sample.
    record(harness, "deep", "--rate=10")
    result = harness.ringprof("diff", "run.rcap", "--route=/r", "--slowest=50")

    assert sum(counts(result.stdout)) == 100 and "left out" not in result.stderr

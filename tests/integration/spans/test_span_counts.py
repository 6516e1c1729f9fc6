"""Which spans count as requests, and how many requests `ringprof diff` takes them for."""

import re

import pytest
import spans
from harness import workload
from hosts import MS, reported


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


def test_diff_weighs_thinned_requests_and_their_samples(harness):
    times = record(harness, "flood", "--profile=cpu,wall")
    made = 18_450
    assert spans.listing(harness, "run.rcap")["recorded"] < 0.8 * made

    result = harness.ringprof("diff", "run.rcap", "--slowest=1", "--total")
    table = result.stdout
    assert result.stderr == ""
    assert "usual:  about" in table and counts(table) == [pytest.approx(made, rel=0.1), 1]
    average_ms = (times["quick_ns"] + times["steady_ns"]) / made / MS
    assert figure(r"usual: .* on average ([\d.]+)ms", table) == pytest.approx(average_ms, rel=0.1)
    for kind in ("quick", "steady"):
        before_ms = figure(rf"ms +([\d.]+)ms +0.0ms +gone +{kind}_wait", table)
        assert before_ms == pytest.approx(times[f"{kind}_ns"] / made / MS, rel=0.3), table

    table = harness.ringprof("diff", "run.rcap", "--slowest=10%").stdout
    assert counts(table)[1] == pytest.approx(made / 10, rel=0.1)


@pytest.mark.parametrize("profile", ["cpu", "cpu,wall"])
def test_diff_says_why_a_wait_has_no_stacks(harness, profile):
    record(harness, "suspended", "--profile", profile)
    result = harness.ringprof("diff", "run.rcap", "--route=/r")
    has_wall = "wall" in profile

    assert counts(result.stdout) == [5, 1]
    assert ("CPU time:" in result.stdout) != has_wall
    assert result.stderr.count("record with --profile cpu,wall") == (0 if has_wall else 1)
    assert ("suspended, on no thread" in result.stderr) == has_wall
    assert "overwritten" not in result.stderr

"""Which spans count as requests, and how many requests `ringprof diff` takes them for."""

import spans
from harness import workload
from hosts import reported


def record(harness, scenario, *flags):
    command = [workload("spans/counted"), scenario]
    return reported(harness.ringprof("run", "-q", "-o", "run.rcap", *flags, "--", *command).stdout)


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

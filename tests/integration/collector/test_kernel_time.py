"""Each CPU sample tells user code from the kernel, with timers and with perf events."""

import gzip
import os
import re
from typing import Any

import pprof
import pytest
from harness import SOURCE, Harness
from hosts import host, profile_with_labels, reported
from perf_events import needs_perf_events
from rubies import Ruby, first_ruby  # noqa: F401

SPLIT = re.compile(r"^  (\d+)% in user code, (\d+)% in the kernel", re.MULTILINE)
each_clock = pytest.mark.parametrize("rate", [100, pytest.param(4000, marks=needs_perf_events)])


def kernel_percent(summary: str) -> int:
    found = SPLIT.search(summary)
    assert found, summary
    return int(found[2])


def cpu_ns(profile: Any, function: str | None = None, mode: str | None = None) -> int:
    return sum(
        sample.values["cpu"]
        for sample in profile.samples
        if function in (None, *sample.stack) and mode in (None, sample.labels.get("cpu_mode"))
    )


def in_turn(harness: Harness, rate: int, milliseconds: int, *work: str) -> Any:
    command = host("modes", "in_turn", milliseconds, *work)
    return profile_with_labels(harness, command, ["--rate", rate, "--labels", "cpu_mode"])


@each_clock
@pytest.mark.parametrize("work", ["reads", "faults"])
def test_the_kernels_share_is_that_of_getrusage(harness: Harness, rate: int, work: str) -> None:
    # getrusage only samples the kernel's ticks, and needs many of them where the modes are mixed.
    result = in_turn(harness, rate, 3000 if (rate, work) == (4000, "faults") else 1200, work)
    usage = reported(result.stdout)
    expected = 100 * usage["kernel_ns"] / usage["cpu_ns"]
    assert expected > 50
    assert kernel_percent(result.stderr) == pytest.approx(expected, abs=5)
    labelled = 100 * cpu_ns(result.profile, mode="kernel") / cpu_ns(result.profile)
    assert kernel_percent(result.stderr) == pytest.approx(labelled, abs=0.51)


@needs_perf_events
def test_so_it_is_on_a_shared_core(harness: Harness) -> None:
    """There our handler must not make the thread lose its core just before each tick."""
    pinned = ["taskset", "--cpu-list", max(os.sched_getaffinity(0))]
    harness.start([*pinned, "sh", "-c", "while :; do :; done"])
    command = [*pinned, *host("modes", "in_turn", 600, "faults")]
    result = harness.profile(command, ["--rate", 4000])
    usage = reported(result.stdout)
    expected = 100 * usage["kernel_ns"] / usage["cpu_ns"]
    assert kernel_percent(result.stderr) == pytest.approx(expected, abs=12)


@each_clock
def test_computing_and_copying_are_user_code(harness: Harness, rate: int) -> None:
    result = in_turn(harness, rate, 1000, "computes", "copies")
    assert cpu_ns(result.profile, mode="user") > 0.9 * cpu_ns(result.profile)
    assert kernel_percent(result.stderr) <= 5


@each_clock
def test_kernel_time_goes_to_the_stack_that_caused_it(harness: Harness, rate: int) -> None:
    """All three take turns of a few milliseconds, so user code always runs right afterwards."""
    result = in_turn(harness, rate, 1500, "computes", "reads", "faults")
    profile, spent = result.profile, reported(result.stdout)
    assert cpu_ns(profile, "computes", "kernel") < 0.1 * spent["computes"]
    assert cpu_ns(profile, "reads", "kernel") > 0.4 * spent["reads"]
    assert cpu_ns(profile, "touches", "kernel") > 0.1 * spent["faults"]
    assert cpu_ns(profile) == pytest.approx(spent["cpu_ns"], rel=0.02)
    if rate > 100:
        assert cpu_ns(profile, "computes") == pytest.approx(spent["computes"], rel=0.1)


@needs_perf_events
def test_a_long_call_stands_only_for_itself(harness: Harness) -> None:
    result = in_turn(harness, 4000, 1000, "calls_long", "calls_briefly")
    spent = reported(result.stdout)["calls_long"]
    assert cpu_ns(result.profile, "calls_long", "kernel") == pytest.approx(spent, rel=0.2)


def test_the_label_is_only_there_on_request(harness: Harness) -> None:
    result = profile_with_labels(harness, host("modes", "in_turn", 300, "reads"))
    assert kernel_percent(result.stderr) > 50
    assert not [sample for sample in result.profile.samples if "cpu_mode" in sample.labels]


def test_a_replay_has_the_split_and_can_filter_by_it(harness: Harness) -> None:
    command = host("modes", "in_turn", 600, "computes", "reads")
    live = harness.ringprof("run", "--labels", "cpu_mode", "-o", "run.rcap", "--", *command)
    replayed = harness.ringprof("replay", "run.rcap")
    assert kernel_percent(replayed.stdout) == kernel_percent(live.stderr) > 0
    for mode in ("user", "kernel"):
        harness.ringprof("replay", "--tag", f"cpu_mode={mode}", "-o", f"{mode}.pb.gz", "run.rcap")
    harness.ringprof("replay", "-o", "all.pb.gz", "run.rcap")
    whole = pprof.read(harness.folder / "all.pb.gz")
    for mode in ("user", "kernel"):
        assert cpu_ns(pprof.read(harness.folder / f"{mode}.pb.gz")) == cpu_ns(whole, mode=mode) > 0


def test_a_released_recording_has_no_split(harness: Harness) -> None:
    formats = SOURCE / "tests/formats"
    ring = harness.folder / "old.ring"
    ring.write_bytes(gzip.decompress((formats / "version-1.ring.gz").read_bytes()))
    for recording in (ring, formats / "version-1.rcap"):
        summary = harness.ringprof("replay", recording).stdout
        assert "of CPU time" in summary and "in the kernel" not in summary


def test_ruby_keeps_the_mode(harness: Harness, any_ruby: Ruby) -> None:
    code = """
        def reads(file, buffer) = file.sysread(1 << 20, buffer)
        file, buffer = File.open("/dev/zero"), String.new
        for_ms(400) { reads(file, buffer) }
    """
    result = profile_with_labels(harness, any_ruby.script(code), ["--labels", "cpu_mode"])
    assert kernel_percent(result.stderr) > 50

"""Perfetto traces. Reading one also checks the importer's rules: see support/pftrace.py."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import pytest
from exporting import MS, Folder, Host
from harness import LIBRARY, SOURCE, Harness, preload, workload
from pftrace import Slice, Trace

STALLER = workload("exporter/staller")
WORKERS = 3
# The polls that find a wait's edges come late on a loaded machine.
EDGE_NS = 150 * MS


class Stall(NamedTuple):
    start_ns: int
    end_ns: int

    @classmethod
    def printed_in(cls, text: str) -> "Stall":
        return cls(*map(int, re.findall(r"\d+", text)))

    def is_held_by(self, slices: list[Slice]) -> bool:
        near = [s for s in slices if s.end_ns > self.start_ns and s.start_ns < self.end_ns]
        return (
            min(s.start_ns for s in near) == pytest.approx(self.start_ns, abs=EDGE_NS, rel=0)
            and max(s.end_ns for s in near) == pytest.approx(self.end_ns, abs=EDGE_NS, rel=0)
            and sum(s.length_ns for s in near) > self.end_ns - self.start_ns - 2 * EDGE_NS
        )


def record(harness: Harness, *flags: str) -> tuple[Stall, Trace]:
    outputs = ["-o", "live.pftrace", "-o", "run.rcap"]
    result = harness.ringprof("run", *outputs, *flags, "--", STALLER, input="burn\nstall\nburn\n")
    assert "live.pftrace" in result.stderr
    return Stall.printed_in(result.stdout), Trace(harness.folder / "live.pftrace")


def replay(harness: Harness, *arguments: object) -> Trace:
    harness.ringprof("replay", *arguments, "-o", "replayed.pftrace")
    return Trace(harness.folder / "replayed.pftrace")


def spans_of(trace: Trace) -> list[Slice]:
    return [span for track in trace.named("Spans") for span in track.slices]


def texts_of(trace: Trace) -> Iterator[str]:
    for track in trace.tracks:
        for each in track.slices:
            yield from (each.name, *each.stack, *each.arguments, *each.arguments.values())
    for sample in trace.samples:
        yield from sample.stack


def test_a_stall_lies_at_its_time(harness: Harness) -> None:
    stall, live = record(harness, "--profile", "cpu,wall")

    for trace in (live, replay(harness, "run.rcap")):
        (process,) = trace.processes
        assert process.name == "staller"
        assert stall.is_held_by(trace.slices_under("reload", "blocked"))
        assert len(trace.threads) == 1 + WORKERS
        assert len(trace.named("worker")) == WORKERS
        for worker in trace.named("worker"):
            waits = [s for s in worker.slices if s.name == "request, in pthread_mutex_lock"]
            assert stall.is_held_by(waits)
            assert {(s.parent and s.parent.name, s.arguments["waits_for"]) for s in waits} == {
                ("blocked", "lock")
            }

        (main,) = trace.named("main")
        burning = [sample for sample in main.samples if "burn" in sample.stack]
        assert {sample.time_ns > stall.start_ns for sample in burning} == {False, True}
        # The first sample after the stall may be spread back into it.
        assert not [s for s in burning if stall.start_ns < s.time_ns < stall.end_ns - EDGE_NS]
        assert all(sample.stack.index("main") < sample.stack.index("burn") for sample in burning)
        assert all(sample.cpu_mode for sample in burning)
        assert trace.slices_under("burn", "running")

        (span,) = spans_of(trace)
        assert stall.is_held_by([span])
        assert span.name == "/reload\ufffd"
        assert span.arguments["span_id"] == b"spanspan".hex()
        assert trace.named("Spans")[0].parent is main

        (resident,) = trace.named("Resident set (RSS)")
        assert resident.parent is process
        assert all(value > 100_000 for _, value in resident.values)


def test_replay_filters_and_rules(harness: Harness) -> None:
    rules = ["--rule", "drop-tag user", "--rule", "rename request -> renamed"]
    stall, live = record(harness, "--profile", "wall", "--labels", "thread_name", *rules)
    texts = set(texts_of(live))
    assert "renamed, in pthread_mutex_lock" in texts
    assert not {"request", "secret"} & texts
    assert spans_of(live)
    assert {thread.name for thread in live.threads} == {"staller"}
    # Without a CPU profile, running time gives the samples.
    assert any("burn" in sample.stack for sample in live.samples)

    from_ns = (stall.start_ns + 200 * MS) // MS * MS
    to_ns = from_ns + 100 * MS
    part = replay(harness, "run.rcap", "--from", from_ns, "--to", to_ns, "--rule", "drop-tag route")
    (wait,) = part.slices_under("reload")
    assert (wait.start_ns, wait.end_ns) == (from_ns, to_ns)
    assert "route" not in set(texts_of(part))

    tid = live.processes[0].pid
    assert [thread.tid for thread in replay(harness, "run.rcap", "--thread", tid).threads] == [tid]
    assert replay(harness, "run.rcap", "--app", "absent").tracks == []


def test_a_killed_exporters_successor_has_the_whole_trace(harness: Harness) -> None:
    folder = Folder(harness)
    env = preload(LIBRARY) | {"RINGPROF_SIDECAR": folder.path, "RINGPROF_PROFILE": "cpu,wall"}
    host = Host(harness, [STALLER], env=env)
    stalls = []

    for is_killed in (True, False):
        exporter = folder.serve("--interval", "1h", "-o", "all.pftrace")
        print("stall", file=host.process.stdin, flush=True)
        stalls.append(Stall.printed_in(host.process.stdout.readline()))
        assert host.process.stdout.readline() == "ok\n"
        host.do("burn")
        assert folder.ask() == ""
        if is_killed:
            exporter.kill()
            exporter.wait()
            # So that the rest can come only from the journal.
            (harness.folder / "all.pftrace").unlink()
    harness.ringprof("snapshot", "--dir", folder.path, "-o", "snapshot.pftrace")
    host.end()
    assert "gap" not in folder.finish()

    for name in ("all.pftrace", "snapshot.pftrace"):
        trace = Trace(harness.folder / name)
        assert all(stall.is_held_by(trace.slices_under("reload", "blocked")) for stall in stalls)
        assert len(spans_of(trace)) == len(stalls)
        for thread in trace.threads:
            assert len({sample.time_ns for sample in thread.samples}) == len(thread.samples)
    assert not list(folder.path.glob("spool/*.journal"))


def test_disorder_overlaps_and_equal_pids(harness: Harness) -> None:
    harness.run([workload("exporter/made-trace"), "made.pftrace"])
    trace = Trace(harness.folder / "made.pftrace")

    def listed(slices: list[Slice]) -> list[tuple[str, int, int]]:
        return [(s.name, s.start_ns % 10**9 // 1000, s.end_ns % 10**9 // 1000) for s in slices]

    assert listed(trace.threads[0].slices) == [
        ("blocked", 1000, 4000),
        ("query", 1000, 3000),
        ("commit", 3000, 4000),
        ("runnable", 4000, 5000),
        ("commit", 4000, 5000),
        ("running", 5000, 6000),
        ("render", 5000, 6000),
        ("running", 8000, 9000),
        ("render", 8000, 9000),
    ]
    assert [listed(track.slices) for track in trace.named("Spans")] == [
        [("/first", 1000, 5000), ("/third", 5000, 6000)],
        [("/second", 3000, 7000)],
    ]
    assert [span.name for span in spans_of(trace) if "unfinished" in span.arguments] == ["/third"]
    assert [(process.name, process.pid) for process in trace.processes] == [
        ("shop", 1),
        ("\ufffd (pid 1)", 10_000_001),
    ]


def test_processes_are_named_after_their_executables(harness: Harness) -> None:
    harness.run(["strip", "-o", "stripped", STALLER])
    script = 'echo burn | "$0"; echo burn | ./stripped'
    harness.ringprof("run", "-o", "run.pftrace", "--", "sh", "-c", script, STALLER)
    trace = Trace(harness.folder / "run.pftrace")

    assert {"staller (app sh)", "stripped (app sh)"} <= {each.name for each in trace.processes}
    assert not [thread.name for thread in trace.threads if "+0x" in thread.name]


def test_a_heavy_sample_counts_as_many(harness: Harness) -> None:
    harness.run([workload("exporter/made-trace"), "made.pftrace", 4030])
    samples = Trace(harness.folder / "made.pftrace").samples
    reading = sorted(s.time_ns % 10**9 // 1000 for s in samples if s.stack == ("read",))

    assert (len(samples) - len(reading), len(reading)) == (100, 403)
    assert reading[0] > 20_000 and reading[-1] == 60_300
    assert all(95 < later - earlier < 105 for earlier, later in itertools.pairwise(reading))


def test_heavy_samples_keep_a_trace_bounded(harness: Harness) -> None:
    """At the period, these would be 100 million samples."""
    harness.run([workload("exporter/made-trace"), "made.pftrace", 10**9])
    assert (harness.folder / "made.pftrace").stat().st_size < 100e6


def test_a_released_capture_gets_no_made_up_intervals(harness: Harness) -> None:
    trace = replay(harness, SOURCE / "tests/formats/version-1-types.rcap")
    marks = [each for track in trace.tracks for each in track.slices]

    assert "302.3ms blocked: nap, in usleep" in {mark.name for mark in marks}
    assert {mark.length_ns for mark in marks} == {0}


def test_a_long_run_says_that_its_start_is_missing(harness: Harness) -> None:
    harness.run([workload("exporter/made-capture"), "long.rcap", 1_100_000, 10, 1000])
    said = harness.ringprof("replay", "long.rcap", "-o", "long.pftrace").stderr

    assert re.search(r"the trace lacks the first 250\.\d+s of the run", said), said
    assert b"Earlier events were left out" in (harness.folder / "long.pftrace").read_bytes()

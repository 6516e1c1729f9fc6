"""Spans and requests of a C program, from the ring to `ringprof replay --spans`."""

import json
import os
import re
import shutil
import signal

import captures
import pprof
import processes
import pytest
import spans
from harness import EXPORTER, workload
from hosts import MS, about_ms, reported

SPANS_CHUNK = 5


def timed(*arguments):
    return [workload("spans/timed"), *arguments]


def record(harness, scenario, *flags):
    result = harness.ringprof("run", "-q", "-o", "run.rcap", *flags, "--", *timed(scenario))
    assert result.stderr == ""
    return reported(result.stdout)


def by_id(harness, *arguments):
    """By the byte that the id repeats."""
    listed = spans.listed(harness, *arguments)
    found = {int(span["id"][:2], 16): span for span in listed}
    assert len(found) == len(listed), listed
    return found


def start_hanging(harness, *flags, blocks_signals=False):
    command = timed("hangs", *["blocks"] * blocks_signals)
    run = harness.start_ringprof("run", "-q", *flags, "--", *command, stdin=-1)
    return run, reported(run.stdout.readline())["pid"]


def test_spans_have_their_times_ids_and_routes(harness):
    times = record(harness, "kinds", "-o", "run.pb.gz")
    listed = spans.listed(harness, "run.rcap")
    found = {span["route"]: span for span in listed}
    stall, compute, untraced = found["/stall"], found["/compute \033[31m"], found["/untraced"]

    assert (stall["id"], stall["trace_id"]) == ("a1" * 8, "1a" * 16)
    assert times["before_ns"] <= stall["start_ns"] <= times["begun_ns"]
    assert times["ending_ns"] <= spans.end_ns(stall) <= times["after_ns"]
    assert stall["cpu_ns"] < 45 * MS and stall["waiting_ns"] > 355 * MS
    assert compute["cpu_ns"] == about_ms(200)
    assert compute["cpu_ns"] + compute["waiting_ns"] == compute["duration_ns"]
    assert untraced["cpu_ns"] == about_ms(80) and untraced["trace_id"] is None
    assert not any(span["open"] or span["nested"] for span in listed)
    # Of the thousand empty spans, only one that met a sample or a wait for the CPU may be here.
    assert len(listed) < 10
    assert [span["duration_ns"] for span in listed] == sorted(
        (span["duration_ns"] for span in listed), reverse=True
    )

    table = harness.ringprof("replay", "--spans", "run.rcap").stdout
    assert re.search(rf"T[\d:.]+ {stall['id']} +{stall['pid']}  /stall\n", table)
    assert "\033" not in table and "/compute \\x1b[31m" in table
    assert captures.inspect(harness, "run.rcap")["spans"]["recorded"] == len(listed)
    assert f"Spans:      {len(listed)} recorded" in harness.ringprof("inspect", "run.rcap").stdout

    # The request's id chooses its samples, but is no label.
    assert captures.replay(harness, "run.rcap", "--span", untraced["id"]).share("inner_work") > 0.8
    samples = pprof.read(harness.folder / "run.pb.gz").samples
    keys = {key for sample in samples if "inner_work" in sample.stack for key in sample.labels}
    assert "route" in keys and keys <= {"route", "service_name"}


def test_filters_choose_spans_and_their_samples(harness):
    times = record(harness, "kinds", "--profile", "cpu,wall")
    trace = "2b" * 16

    for typed in (
        "0b" * 8,
        "0X" + "0B" * 8,
        "b" + "0b" * 7,
        f" {trace.upper()}\n",
        "2b2b2b2b-2b2b-2b2b-2b2b-2b2b2b2b2b2b",
        f"00-{trace}-00f067aa0ba902b7-01",
    ):
        assert list(by_id(harness, "run.rcap", "--span", typed)) == [0x0B], typed
    compute = captures.replay(harness, "run.rcap", "--span", trace)
    assert compute.inclusive_ns("compute") == about_ms(200)
    assert not compute.functions & {"between_spans", "inner_work", "stall"}

    everything = spans.listed(harness, "run.rcap")
    for typed in ("0.35s", "350ms", "350 MS"):
        slow = [span for span in everything if span["duration_ns"] >= 350 * MS]
        assert spans.listed(harness, "run.rcap", "--slower-than", typed) == slow
    waits = captures.replay(harness, "run.rcap", "--slower-than=350ms", "--profile=wall")
    assert waits.inclusive_ns("stall") > 300 * MS and "between_spans" not in waits.functions
    limit = f"{by_id(harness, 'run.rcap', '--route', '/stall')[0xA1]['duration_ns']}ns"
    quick = captures.replay(harness, "run.rcap", "--faster-than", limit, "--profile=wall")
    assert "stall" not in quick.functions
    middle = f"@{times['begun_ns'] + 100 * MS}"
    assert list(by_id(harness, "run.rcap", "--from", middle, "--to", middle)) == [0xA1]

    # A capture of a part keeps that part's spans, and they still find their samples.
    harness.ringprof("replay", "run.rcap", "--route=/untraced", "--shift-to-now", "-o", "part.rcap")
    assert list(spans.by_route(harness, "part.rcap")) == ["/untraced"]
    assert "inner_work" in captures.replay(harness, "part.rcap", "--route=/untraced").functions

    warning = harness.ringprof("replay", "run.rcap", "--span", "77").stderr
    assert "no spans match the filter" in warning


def test_spans_nest_within_a_trace_and_otherwise_follow_each_other(harness):
    times = record(harness, "nested")
    found = by_id(harness, "run.rcap")
    outer, inner = found[1], found[2]

    assert [number for number, span in found.items() if span["nested"]] == [2]
    assert outer["start_ns"] < inner["start_ns"] and spans.end_ns(inner) < spans.end_ns(outer)
    assert (outer["cpu_ns"], inner["cpu_ns"]) == (about_ms(200), about_ms(100))
    assert spans.end_ns(outer) <= found[3]["start_ns"]
    assert spans.end_ns(found[3]) <= found[4]["start_ns"] and found[3]["cpu_ns"] < 45 * MS
    assert spans.end_ns(found[5]) <= times["restored_ns"] and not found[5]["open"]

    def functions(number):
        return captures.replay(harness, "run.rcap", "--span", found[number]["id"]).functions

    assert {"inner_work", "compute"} <= functions(1)
    assert "compute" not in functions(2) and "between_spans" not in functions(3)


def test_a_span_has_its_own_route_whether_that_is_set_before_or_after(harness):
    # Being preempted in the moment between a span's start and its route can spoil a run.
    for _ in range(3):
        record(harness, "names")
        listed = sorted(spans.listed(harness, "run.rcap"), key=lambda span: span["start_ns"])
        if (routes := [span["route"] for span in listed]) == [f"/{n}" for n in range(1, 27)]:
            break
    assert routes == [f"/{n}" for n in range(1, 27)]
    for number, span in enumerate(listed, 1):
        assert str(number + 1) not in span["tags"], number


def test_spans_move_between_threads_with_their_tags(harness):
    record(harness, "moved")
    found = by_id(harness, "run.rcap")

    assert set(found) == {1, 2, 3} and not any(span["open"] for span in found.values())
    assert found[1]["cpu_ns"] == about_ms(100) and found[1]["duration_ns"] > 200 * MS
    assert found[1]["tid"] == found[3]["tid"] != found[2]["tid"]
    assert found[2]["cpu_ns"] < 45 * MS and found[2]["duration_ns"] > 260 * MS
    assert (
        "between_spans" not in captures.replay(harness, "run.rcap", "--span=" + "01" * 8).functions
    )


def test_a_span_across_a_fork_is_the_parents(harness):
    child = record(harness, "forks")["child"]
    found = by_id(harness, "run.rcap")

    assert set(found) == {1, 2} and found[1]["pid"] != found[2]["pid"] == child
    assert found[1]["duration_ns"] > 90 * MS


@pytest.mark.parametrize("blocks_signals", [False, True])
def test_an_open_span_shows_at_once_and_only_once(harness, blocks_signals):
    run, _ = start_hanging(harness, "-o", "run.rcap", blocks_signals=blocks_signals)
    harness.ringprof("snapshot", "-o", "first.rcap")
    shutil.copy(harness.rings()[0], harness.folder / "copy.ring")
    harness.ringprof("snapshot", "-o", "second.rcap")
    assert "/hangs (still open)" in harness.ringprof("snapshot", "--spans").stdout
    run.communicate("\n")

    for name in ("first.rcap", "copy.ring"):
        found = by_id(harness, name)
        assert {number: span["open"] for number, span in found.items()} == {1: False, 2: True}
        assert found[2]["route"] == "/hangs"
    first, second = by_id(harness, "first.rcap")[2], by_id(harness, "second.rcap")[2]
    assert 30 * MS < first["duration_ns"] < second["duration_ns"]
    assert by_id(harness, "second.rcap", "first.rcap")[2] == second
    whole = by_id(harness, "run.rcap")
    assert not whole[2]["open"] and whole[2]["duration_ns"] > second["duration_ns"]
    assert by_id(harness, "first.rcap", "run.rcap", "copy.ring", "second.rcap") == whole


def test_the_span_of_a_killed_host_lasts_until_the_kill(harness):
    run, pid = start_hanging(harness, "-o", "run.rcap", "--post-mortem", "dead")
    harness.ringprof("snapshot", "-o", "before.rcap")
    os.kill(pid, signal.SIGKILL)
    run.communicate()

    before = by_id(harness, "before.rcap")[2]
    for path in ("run.rcap", *(harness.folder / "dead").glob("*.killed.rcap")):
        span = by_id(harness, path)[2]
        assert span["open"] and span["route"] == "/hangs"
        assert span["duration_ns"] > before["duration_ns"] - 1000 * MS
        assert span["duration_ns"] > 30 * MS
    assert path != "run.rcap"


def test_a_growing_capture_has_a_span_that_hangs(harness):
    run, _ = start_hanging(harness, "-o", "run.rcap")
    processes.wait_until(
        lambda: any(
            chunk.kind == SPANS_CHUNK for chunk in captures.chunks(harness.folder / "run.rcap")
        ),
        "a chunk of spans",
    )
    processes.wait_until(lambda: 2 in by_id(harness, "run.rcap"), "the open span")
    run.communicate("\n")


@pytest.mark.parametrize("blocks_signals", [False, True])
def test_spans_do_not_kill_a_host_whose_ring_was_truncated(harness, blocks_signals):
    run, _ = start_hanging(harness, "--sidecar", harness.runtime_dir, blocks_signals=blocks_signals)
    os.truncate(harness.rings()[0], 0)
    assert "cpu_ns" in run.communicate("\n")[0] and run.returncode == 0


def test_a_flood_is_thinned_without_bias_and_overwrites_nothing_else(harness):
    result = harness.ringprof("run", "-q", "--sidecar", harness.runtime_dir, "--", *timed("flood"))
    (ring,) = harness.rings()
    listing = spans.listing(harness, ring)
    counts = {"/often": 0, "/seldom": 0, None: 0}
    for span in listing["slowest"]:
        counts[span["route"]] += span["count"]

    made = reported(result.stdout)["spans"]
    assert listing["recorded"] < made / 2
    assert sum(counts.values()) + listing["lost"] == pytest.approx(made, rel=0.2)
    assert counts["/often"] / counts["/seldom"] == pytest.approx(3, rel=0.35)
    assert by_id(harness, ring, "--span", "01" * 8)[1]["count"] == 1
    assert captures.inspect(harness, ring)["lost_samples"] == 0
    assert "thinned at random" in harness.ringprof("replay", "--spans", ring).stdout
    assert "floods" in captures.replay(harness, ring, "--slower-than", "10ms").warnings


def test_no_request_stays_open_after_a_stall_that_held_thousands(harness):
    run = harness.start_ringprof("run", "-q", "-o", "run.rcap", "--", *timed("stalled"), stdin=-1)
    processes.wait_until(
        lambda: (
            (harness.folder / "run.rcap").exists()
            and any(
                chunk.kind == SPANS_CHUNK for chunk in captures.chunks(harness.folder / "run.rcap")
            )
        ),
        "a chunk of open spans",
    )
    run.communicate("\n")
    listing = spans.listing(harness, "run.rcap")
    assert listing["open"] == 0
    assert sum(span["count"] for span in listing["slowest"]) == pytest.approx(3000, rel=0.02)


def test_a_host_without_spans_has_no_room_taken_for_them(harness):
    harness.ringprof("run", "--sidecar", harness.runtime_dir, "--", workload("burn"), 30)
    (ring,) = harness.rings()
    with ring.open("rb") as file:
        header = file.read(4096)
        table_off = int.from_bytes(header[56:64], "little")
        assert table_off and os.lseek(file.fileno(), table_off, os.SEEK_HOLE) == table_off
    # A lane of a type that an older exporter does not know would make it warn.
    assert int.from_bytes(header[128:132], "little") == 4
    assert "spans" not in captures.inspect(harness, ring)
    result = harness.ringprof("replay", "--spans", "--json", ring)
    assert json.loads(result.stdout)["slowest"] == [] and "hold no spans" in result.stderr


def test_profiling_starts_and_stops_under_threads_that_make_spans(harness):
    env = {"RINGPROF_OUTPUT": "run.rcap", "RINGPROF_EXPORTER": EXPORTER, "RINGPROF_RATE": 1000}
    assert "cpu_ns" in harness.run(timed("restarts"), env=env).stdout
    processes.wait_until(lambda: not harness.pids(), "the exporters to end")
    assert not harness.rings()


def test_rules_apply_to_the_tags_of_spans(harness):
    record(harness, "kinds", "--rule", "drop-tag span_id", "--rule", "drop-tag route")
    listed = spans.listed(harness, "run.rcap", "--span", "2b" * 16)
    assert [(span["route"], span["tags"]) for span in listed] == [(None, {"service_name": "timed"})]
    assert listed[0]["id"] != "0b" * 8
    assert "compute" in captures.replay(harness, "run.rcap", "--span", listed[0]["id"]).functions


def test_diff_compares_the_slowest_requests_with_the_usual_and_takes_filters(harness):
    record(harness, "requests", "--profile", "cpu,wall")

    for flags in (["--route", "/cart"], ["--slowest", "1"], ["--slower-than", "0.7s"]):
        table = harness.ringprof("diff", "run.rcap", "--total", "-o", "diff.html", *flags).stdout
        assert "Requests of /cart" in table and "stall" in spans.grown(table)
        assert re.search(r"the usual: +29 below .*\n.*the slowest: 1 from", table), table
    assert "slowest" in (harness.folder / "diff.html").read_text()

    sides = ["--before-tag", "half=first", "--after-tag", "half=second", "--total"]
    for files in (["run.rcap"], ["run.rcap", "run.rcap"]):
        table = harness.ringprof("diff", *files, *sides, "--route=/cart").stdout
        assert "inner_work" in spans.grown(table) and "compute" in table.partition("Shrank")[2]

    harness.ringprof("replay", "run.rcap", "-o", "run.pb.gz")
    harness.ringprof("diff", "run.pb.gz", "run.rcap", "--after-last", "1s")
    for arguments, message in {
        "run.pb.gz run.rcap --last 1s": "run.pb.gz is a pprof file",
        "run.rcap --slower-than 1h": "no request took",
        "run.rcap --slower-than 1ms": "no usual requests",
        "run.rcap --route /none": "no spans match",
    }.items():
        result = harness.ringprof("diff", *arguments.split(), check=False)
        assert result.returncode == 1 and message in result.stderr, arguments


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("replay a --span /cart", '16 or 32 hex digits, not "/cart"; for a route, use --route'),
        ("replay a --span " + "1" * 33, "16 or 32 hex digits"),
        ("replay a --span 0x", "16 or 32 hex digits"),
        ("replay a --span 0000", "all zeros"),
        ("replay a --span", "--span needs the id of a span or a trace"),
        ("replay a --slower-than 500", "needs a unit: 500ms, or 500s?"),
        ("replay a --slower-than -1s", "needs a time such as 500ms"),
        ("replay a --slower-than slow", "needs a time such as 500ms"),
        ("replay a --slower-than 2s --faster-than 1s", "no span can meet both"),
        ("replay a --json", "--json goes with --spans"),
        ("replay a --spans --top 0", "--top needs a whole number from 1 up"),
        ("diff a --slowest 100%", "a share below 100%"),
        ("diff a --slowest 1.5", "a number of requests"),
        ("diff a b --slowest 1", "the requests of one file"),
        ("diff a --slowest 1 --slower-than 1s", "give one"),
        ("diff a --before-from 2s --to 1s", "ends before it starts"),
        ("diff a --after-pid x", "--after-pid needs a number"),
    ],
)
def test_mistakes_are_named(harness, arguments, message):
    result = harness.ringprof(*arguments.split(), check=False)
    assert result.returncode == 2 and message in result.stderr

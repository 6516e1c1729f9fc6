"""Waits have a start and an end, and a range of a recording gets exactly its part of them."""

from pathlib import Path

import captures
import pytest
import pythons
from harness import SOURCE
from moments import MOMENTS, MS, PERIOD_NS, Stretch, ns_in, record, within
from rubies import first_ruby  # noqa: F401 (a fixture)

SCRIPTS = SOURCE / "tests/workloads/wall"
NO_SCHEDSTAT = "this kernel does not count the waits for a CPU"
# Edges between two waits, and between a wait and work.
WAITS = ["spin:30", "wait_a:50", "wait_b:2000", "wait_c:120", "spin:25", "wait_d:300", "spin:30"]


def has_sharp_edges(harness, whole, name, stretch, margin_ns):
    inner = stretch.widened(-margin_ns)
    return ns_in(within(harness, stretch.widened(margin_ns)), name) == ns_in(whole, name) and (
        inner.length_ns <= 0 or ns_in(within(harness, inner), name) > 0.99 * inner.length_ns
    )


@pytest.mark.parametrize("language", ["c", "python", "ruby"])
def test_each_wait_lies_within_two_periods_of_its_own_range(harness, request, language):
    command = [MOMENTS]
    if language == "python":
        if pythons.ASAN_RUNTIME:
            pytest.skip(pythons.unsanitized.kwargs["reason"])
        command = [pythons.interpreter(), SCRIPTS / "moments.py"]
    elif language == "ruby":
        command = [request.getfixturevalue("any_ruby").path, SCRIPTS / "moments.rb"]

    # A busy machine can delay any one poll, which can only blur an edge. So each wait must be
    # sharp in one of a few runs, and near its range in all.
    blurred = {"wait_a", "wait_b", "wait_c", "wait_d"}
    for _ in range(5):
        whole, steps = record(harness, [*command, *WAITS])
        assert captures.replay(harness, "run.rcap").stacks == whole.stacks
        for name in sorted(blurred):
            assert has_sharp_edges(harness, whole, name, steps[name], 25 * PERIOD_NS), name
            if has_sharp_edges(harness, whole, name, steps[name], 2 * PERIOD_NS):
                blurred.remove(name)
        if not blurred:
            break
    assert not blurred


def test_the_range_of_a_stall_holds_the_stall_and_slices_add_up(harness):
    whole, steps = record(harness, [MOMENTS, "servers:4", "wait_c:400", "reload:300", "wait_d:400"])
    stall = steps["reload"]
    during = within(harness, stall)
    assert during.inclusive_ns("reload") == pytest.approx(stall.length_ns, abs=60 * MS)
    assert during.inclusive_ns("pthread_mutex_lock") == pytest.approx(
        4 * stall.length_ns, abs=4 * 60 * MS
    )

    run = Stretch(steps["servers"].start_ns, steps["wait_d"].end_ns).widened(500 * MS)
    edges = range(run.start_ns, run.end_ns, 100 * MS)
    totals = [within(harness, Stretch(edge, edge + 100 * MS)).total_ns for edge in edges]
    assert sum(totals) == whole.total_ns
    assert max(totals) == pytest.approx(5 * 100 * MS, abs=5 * PERIOD_NS)


def test_parts_of_a_capture_count_once_beside_each_other_and_beside_the_whole(harness):
    whole, steps = record(harness, [MOMENTS, "idlers:2", "wait_a:700"])
    start, end = steps["wait_a"]
    first, second = Stretch(start - 1000 * MS, start + 400 * MS), Stretch(end - 500 * MS, end * 2)
    for name, part in (("first.rcap", first), ("second.rcap", second)):
        harness.ringprof("replay", "run.rcap", *part.flags(), "-o", name)
    assert captures.replay(harness, "first.rcap").stacks == within(harness, first).stacks

    for files in (["first.rcap", "second.rcap"], ["second.rcap", "run.rcap"], ["run.rcap"] * 2):
        joined = captures.replay(harness, *files)
        assert joined.total_ns == pytest.approx(whole.total_ns, abs=MS), files


def test_a_thread_that_lacks_a_cpu_has_no_more_time_in_a_range_than_the_range(harness):
    names = ["wait_a", "wait_b", "wait_c", "wait_d"]
    _, steps = record(
        harness,
        [MOMENTS, "hogs:6", *(step for name in names for step in ("spin:15", f"{name}:250"))],
    )
    for name in names:
        during = within(harness, steps[name])
        assert during.inclusive_ns("main") < steps[name].length_ns + 3 * PERIOD_NS, name
        assert during.inclusive_ns("spin") < 100 * MS, name


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason=NO_SCHEDSTAT)
def test_waiting_for_a_cpu_after_waking_is_neither_blocked_nor_charged_to_a_later_wait(harness):
    starved = ["hogs:1", "give_way", "spin:2", "wait_a:100", "spin:2", "wait_b:100"]
    record(harness, [MOMENTS, *starved, "calm", "wait_c:400"], "--interval", "100ms")
    blocked = captures.replay(harness, "run.rcap", "--tag", "thread_state=blocked")
    # The first starvation comes as a surprise, and is noticed within a second.
    assert blocked.inclusive_ns("wait_a") < 1200 * MS
    assert blocked.inclusive_ns("wait_b") < 250 * MS
    assert blocked.inclusive_ns("wait_c") > 300 * MS


def test_a_flood_of_short_waits_is_thinned_without_bias(harness):
    flags = ["--rate", 500, "--profile", "cpu,wall"]
    result = harness.profile([MOMENTS, "flood:4000"], [*flags, "-o", "run.rcap"])
    truth = {name: int(end) for name, _, end in map(str.split, result.stdout.splitlines()[:3])}
    wall = captures.replay(harness, "run.rcap", "--profile", "wall")
    busy = captures.replay(
        harness, "run.rcap", "--profile", "wall", "--tag", "thread_state=runnable"
    )
    # On an overloaded machine the polls come late, and most often when the host has gone to sleep.
    points = 0.08 + busy.total_ns / wall.total_ns
    for name, spent_ns in truth.items():
        assert wall.share(name) == pytest.approx(spent_ns / (4000 * MS), abs=points), name
    assert wall.total_ns == pytest.approx(4000 * MS, abs=150 * MS)
    assert "[lost]" not in wall.functions | result.folded.functions
    assert captures.samples_in(harness.folder / "run.rcap") < 4 * 500 * 4


@pytest.mark.parametrize("kind", ["cpu", "wall"])
@pytest.mark.parametrize("step", ["long_call:1024", "unsampled:400"])
def test_time_without_a_moment_is_spread_over_its_stretch(harness, kind, step):
    whole, steps = record(harness, [MOMENTS, "wait_a:100", step, "wait_b:100"], "--profile", kind)
    start, end = steps[step.partition(":")[0]]
    quarter_ns = (end - start) // 4
    quarters = [Stretch(start + i * quarter_ns, start + (i + 1) * quarter_ns) for i in range(4)]
    totals = [within(harness, quarter).total_ns for quarter in quarters]
    assert max(totals) < quarter_ns + 3 * PERIOD_NS
    assert sum(totals) > 0.6 * (whole.total_ns - (200 * MS if kind == "wall" else 0))


def test_a_recording_starts_when_the_run_did(harness):
    _, steps = record(harness, [MOMENTS, "wait_a:600"])
    start = captures.replay(harness, "run.rcap", "--to", "300ms")
    assert start.total_ns == pytest.approx(300 * MS, abs=MS)
    assert steps["wait_a"].length_ns > 600 * MS

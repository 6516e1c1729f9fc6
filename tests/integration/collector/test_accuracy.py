"""A profile's shares and totals match the kernel's CPU clocks."""

import pytest
from hosts import MS, about_ms, assert_adds_up, host, needs_start_routines, reported, stacks_through


@pytest.mark.parametrize(("rate", "milliseconds"), [(100, 3000), (1000, 2000)])
def test_a_known_split_is_measured_within_two_percentage_points(harness, rate, milliseconds):
    result = harness.profile(host("shares", "split", milliseconds), ["--rate", rate])
    folded = result.folded
    for function, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        assert folded.share(function) == pytest.approx(share, abs=0.02), folded
        for stack in stacks_through(folded, function):
            assert stack[0] == "_start" and "main" in stack
            assert stack[stack.index(function) - 1] == "split"
    assert_adds_up(result)


@needs_start_routines
@pytest.mark.parametrize(("rate", "pairs"), [(19, 1), (100, 1), (250, 2), (1000, 8)])
def test_threads_keep_their_shares_and_idle_ones_get_none(harness, rate, pairs):
    result = harness.profile(host("shares", "uneven_threads", pairs), ["--rate", rate])
    assert result.folded.share("seventy_thread") == pytest.approx(0.7, abs=0.02)
    assert result.folded.share("thirty_thread") == pytest.approx(0.3, abs=0.02)
    assert result.folded.inclusive_ns("idle_thread") < 2 * MS
    assert_adds_up(result)


def assert_has_the_threads_time(result, routine):
    clocks = reported(result.stdout)
    profiled_ns = result.folded.inclusive_ns(routine)
    assert 0.98 * clocks["returned_ns"] <= profiled_ns <= clocks["ended_ns"]


@needs_start_routines
def test_short_lived_threads_get_their_share_and_leak_nothing(harness):
    result = harness.profile(host("shares", "brief_threads", 1000))
    folded = result.folded
    assert_has_the_threads_time(result, "brief_thread")
    # Sampled and [unsampled] time share the same root frames, so a flame graph shows one tower.
    roots = {s[: s.index("brief_thread")] for s in stacks_through(folded, "brief_thread")}
    assert len(roots) == 1 and roots != {()}
    assert folded.inclusive_ns("c11_thread") == about_ms(300)
    assert_adds_up(result)


@needs_start_routines
def test_thousands_of_threads_at_once(harness):
    result = harness.profile(host("shares", "crowd", 3000))
    assert_has_the_threads_time(result, "crowd_thread")
    assert "[lost]" not in result.folded.functions
    assert_adds_up(result)


@needs_start_routines
def test_a_thread_without_a_timer_is_reported_and_still_counted(harness):
    result = harness.profile(host("shares", "no_timers_left"))
    assert "timer" in result.stderr
    assert result.folded.inclusive_ns("seventy_thread") == about_ms(300)
    assert {stack[-1] for stack in stacks_through(result.folded, "seventy_thread")} == {
        "[unsampled]"
    }
    assert_adds_up(result)


def test_periodic_work_at_the_sampling_rate_keeps_its_share(harness):
    """An aliasing timer would hit the same half of the cycle nearly every time."""
    folded = harness.profile(host("shares", "lockstep", 20, 125), ["--rate", 50]).folded
    assert folded.share("early_phase") == pytest.approx(0.5, abs=0.2), folded
    assert folded.share("late_phase") == pytest.approx(0.5, abs=0.2), folded


def test_time_inside_libc_is_sampled_like_any_other(harness):
    folded = harness.profile(host("shares", "inside_libc")).folded
    assert folded.inclusive_ns("steady") == about_ms(300)
    in_libc = folded.inclusive_ns("inside_libc") - folded.inclusive_ns("steady")
    assert in_libc == about_ms(300)
    assert folded.self_ns("inside_libc") < 50 * MS

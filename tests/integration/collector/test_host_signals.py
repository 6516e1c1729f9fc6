"""Hosts that handle, block or wait for signals behave as they do unprofiled."""

import signal

import pytest
from harness import workload
from hosts import MS, about_ms, assert_adds_up, host, needs_no_filter, reported, stacks_through

FAST = ["--rate", 1000]


def test_the_hosts_own_sigprof_handler_gets_its_signals_and_none_of_ours(harness):
    assert harness.profile(host("signals", "own_sigprof")).folded.inclusive_ns("work") > 150 * MS


@pytest.mark.parametrize("scenario", ["reset_every_action", "obsolete_calls", "demanding_handlers"])
def test_sampling_goes_on_whatever_actions_the_host_sets(harness, scenario):
    folded = harness.profile(host("signals", scenario)).folded
    assert folded.inclusive_ns("work") == about_ms(300)


@pytest.mark.parametrize("blocked", ["all", "one"])
def test_a_host_that_waits_for_sigprof_gets_its_own_and_none_of_ours(harness, blocked):
    assert harness.profile(host("signals", "collects_sigprof", blocked)).folded.total_ns > 120 * MS


@pytest.mark.parametrize(
    ("scenario", "fatal"), [("default_sigprof", signal.SIGPROF), ("own_sigsegv", signal.SIGSEGV)]
)
def test_a_fatal_signal_still_kills(harness, scenario, fatal):
    result = harness.profile(host("signals", scenario), FAST, check=False)
    assert result.returncode == -fatal, result.stderr
    assert "work" in result.folded.functions


@pytest.mark.parametrize("interval", ["10s", "50ms"])
def test_threads_that_block_even_libcs_signals_are_unsampled_and_counted_once(harness, interval):
    result = harness.profile(host("signals", "blocked_threads"), ["--interval", interval])
    folded = result.folded
    assert folded.inclusive_ns("work") == about_ms(300)
    assert folded.self_ns("[unsampled]") == about_ms(600)
    assert "hidden_work" not in folded.functions
    assert_adds_up(result)


def test_a_thread_that_only_inherited_a_full_mask_is_sampled(harness):
    folded = harness.profile(host("signals", "born_blocked")).folded
    assert folded.inclusive_ns("work") == about_ms(300)


@pytest.mark.parametrize("helper", ["off", "on"])
def test_a_pending_timer_signal_is_not_delivered_to_the_hosts_waits(harness, helper):
    command = host("signals", "waits_with_all_blocked", *["long"] * (helper == "on"))
    result = harness.profile(command, ["--helper-thread", helper])
    assert result.folded.share("[unsampled]") > 0.85


@needs_no_filter
@pytest.mark.parametrize(
    "scenario",
    [
        "empty_pipe",
        "empty_pipe blocks_sigprof",
        "quiet_socket",
        "idle_listener",
        "running_child",
        "semaphore",
    ],
)
def test_a_tick_never_undoes_the_hosts_own_interruption_of_a_call(harness, scenario):
    result = harness.profile(host("interrupts", *scenario.split()), FAST)
    assert reported(result.stdout)["repeated"] == 0
    assert stacks_through(result.folded, "interrupt_often")


@needs_no_filter
def test_the_helper_thread_does_not_keep_an_interruption_from_being_restored(harness):
    result = harness.profile(host("interrupts", "empty_pipe"), [*FAST, "--profile", "cpu,wall"])
    assert reported(result.stdout)["repeated"] == 0


@pytest.mark.parametrize("first", [signal.SIGALRM, signal.SIGPROF], ids=["SIGALRM", "SIGPROF"])
@pytest.mark.parametrize(
    "scenario", ["chained {}", "chained_once {} sigaction", "chained_once {} signal"]
)
def test_a_call_that_the_host_wants_repeated_sees_no_interruption(harness, first, scenario):
    result = harness.profile(host("interrupts", *scenario.format(first.value).split()), FAST)
    assert reported(result.stdout)["failed"] == 0


@pytest.mark.parametrize(
    ("inherited", "scenario"),
    [
        ("kill rt_sigpending", "empty_pipe"),
        (None, "sandboxed libc"),
        (None, "sandboxed raw"),
        (None, "secretive libc"),
        (None, "secretive raw"),
        ("refuse close_range", "sandboxed libc"),
        ("refuse close_range", "sandboxed raw"),
    ],
)
def test_a_filter_that_forbids_checking_for_an_interruption_kills_nobody(
    harness, inherited, scenario
):
    sandbox = [workload("deny_call"), *inherited.split()] if inherited else []
    result = harness.profile([*sandbox, *host("interrupts", *scenario.split())], FAST)
    assert stacks_through(result.folded, "interrupt_often")


def test_no_blocking_call_is_interrupted(harness):
    assert stacks_through(
        harness.profile(host("signals", "never_interrupted"), FAST).folded, "sleeping_thread"
    )


@pytest.mark.parametrize("unwinder", ["eh-frame", "frame-pointer", "libunwind"])
def test_errno_is_left_alone(harness, unwinder):
    result = harness.profile(host("signals", "errno_is_kept"), [*FAST, "--unwinder", unwinder])
    assert result.folded.share("watch_errno") > 0.8

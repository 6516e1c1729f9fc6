"""Rates above the kernel's tick: real samples from perf events, and timers where there are none."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import processes
import pytest
import pythons
from harness import ASAN_RUNTIME, BUILD, RINGPROF, Harness, needs_root, workload
from hosts import assert_adds_up, host, profile_with_labels, reported
from modes import copy_build, public_folder
from perf_events import ARE_ALLOWED, FALLBACK, LOCK_NO_MEMORY, needs_perf_events
from rubies import Ruby, first_ruby  # noqa: F401
from sidecars import as_user

# Nothing else runs as this user, whose allowance of locked pages one test uses up.
LONE_USER = 61009
either_signal = pytest.mark.parametrize("mask", [[], ["blocked"]], ids=["open", "blocked"])


def fast(harness: Harness, *scenario: Any, rate: int = 4000, under: Any = ()) -> Any:
    return harness.profile([*under, *host("high_rate", *scenario)], ["--rate", rate])


def samples_a_second(result: Any) -> float:
    found = re.search(r"of CPU time, (\d+) samples", result.stderr)
    assert found, result.stderr
    return 1e9 * int(found[1]) / reported(result.stdout)["cpu_ns"]


def rate_in(profile: Any, function: str) -> float:
    samples = pythons.samples_in(profile, function)
    return 1e9 * sum(s.values["samples"] for s in samples) / sum(s.values["cpu"] for s in samples)


@pytest.fixture(name="as_ordinary_user")
def ordinary_user(harness: Harness) -> Iterator[Any]:
    """Runs a scenario at 4 kHz, from copies that such a user can reach."""
    if ASAN_RUNTIME:
        pytest.skip("a sanitized library needs a sanitized program")
    with public_folder() as folder:
        (folder / "high_rate").write_bytes(workload("hosts/high_rate").read_bytes())
        copy_build(folder)
        for writable in (folder, harness.runtime_dir):
            writable.chmod(0o1777)
        command = ["prlimit", "--sigpending=20000", *as_user(LONE_USER)]
        command += [folder / RINGPROF.relative_to(BUILD), "run", "--rate=4000"]
        yield lambda *scenario: harness.run([*command, "./high_rate", *scenario], cwd=folder)


@needs_perf_events
@either_signal
def test_4_khz_gives_real_samples_and_holds_no_descriptor(harness: Harness, mask: Any) -> None:
    result = fast(harness, "spins", 600, *mask)
    assert samples_a_second(result) >= 3500
    assert_adds_up(result)
    assert result.folded.share("work") > 0.9
    assert FALLBACK not in result.stderr
    unprofiled = reported(harness.run(host("high_rate", "spins", 1)).stdout)
    assert reported(result.stdout)["descriptors"] == unprofiled["descriptors"]


@needs_perf_events
@needs_root
def test_an_ordinary_user_gets_them_too(as_ordinary_user: Any) -> None:
    assert samples_a_second(as_ordinary_user("spins", 400)) >= 3500


@needs_perf_events
def test_nothing_is_lost_at_10_khz(harness: Harness) -> None:
    result = fast(harness, "threads", 2, 1000, rate=10_000)
    assert samples_a_second(result) >= 7000
    assert "[lost]" not in result.folded.functions
    assert_adds_up(result)


@either_signal
def test_no_timed_call_is_interrupted(harness: Harness, mask: Any) -> None:
    result = fast(harness, "timed_calls", 100_000, *mask)
    assert reported(result.stdout)["interrupted"] == 0
    assert_adds_up(result)


@needs_perf_events
def test_each_busy_thread_gets_an_event_unnoticed(harness: Harness) -> None:
    said = reported(fast(harness, "threads", 8, 100).stdout)
    assert (said["events"], said["events_left"]) == (9, 1)


@needs_perf_events
def test_a_forked_child_gets_its_own_event(harness: Harness) -> None:
    result = fast(harness, "forks")
    assert reported(result.stdout)["events_of_child"] == 1
    assert samples_a_second(result) > 2000


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="a sanitized library needs a sanitized program")
def test_no_signal_reaches_a_new_program(harness: Harness) -> None:
    assert fast(harness, "execs", rate=10_000).returncode == 0


def test_a_host_gets_its_own_sigprof_and_no_other(harness: Harness) -> None:
    result = fast(harness, "handles_sigprof", rate=10_000)
    assert reported(result.stdout)["received"] == 1000
    assert result.stderr.count(FALLBACK) >= 1


@needs_perf_events
def test_signals_that_queue_up_are_bounded(harness: Harness) -> None:
    result = fast(harness, "blocks_unseen", rate=10_000, under=["prlimit", "--sigpending=9000"])
    assert FALLBACK not in result.stderr


@needs_perf_events
@needs_root
@pytest.mark.parametrize("call", ["sigqueue", "raise", "kill", "pthread_kill", "tgkill", "syscall"])
def test_a_host_may_fill_the_queue_of_signals(as_ordinary_user: Any, call: str) -> None:
    assert "ulimit -i" in as_ordinary_user("fills_the_queue", call).stderr


def test_each_version_of_pthread_kill_keeps_its_result(harness: Harness) -> None:
    unprofiled = reported(harness.run(host("high_rate", "signals_an_ended_thread")).stdout)
    profiled = reported(fast(harness, "signals_an_ended_thread").stdout)
    assert (profiled["old"], profiled["current"]) == (unprofiled["old"], unprofiled["current"])


@needs_perf_events
def test_a_host_may_lower_its_limit_on_signals(harness: Harness) -> None:
    assert "ulimit -i" in fast(harness, "lowers_the_limit").stderr


@needs_perf_events
@needs_root
@pytest.mark.skipif(LOCK_NO_MEMORY, reason="perf events have no limit on locked memory here")
def test_threads_without_locked_memory_keep_their_timers(as_ordinary_user: Any) -> None:
    result = as_ordinary_user("has_no_locked_memory")
    assert result.stderr.count(FALLBACK) == 1 and "ulimit -l" in result.stderr
    assert re.search(r"\d+% in user code", result.stderr) and samples_a_second(result) > 50


@pytest.mark.parametrize("action", ["refuse", "kill"])
def test_under_a_filter_timers_take_over_with_one_message(harness: Harness, action: str) -> None:
    twice = ["sh", "-c", '"$@" >/dev/null; "$@"', "sh", *host("high_rate", "spins", 150)]
    command = [workload("deny_call"), action, "perf_event_open", *twice]
    result = harness.profile(command, ["--rate", 4000])
    assert reported(result.stdout)["events"] == 0
    assert result.folded.inclusive_ns("work") == pytest.approx(300e6, rel=0.25)
    assert FALLBACK in result.stderr
    # Elsewhere the first program, which has no filter yet, may give another cause.
    if ARE_ALLOWED:
        assert result.stderr.count(FALLBACK) == 1 and "seccomp filter" in result.stderr


@needs_perf_events
@pytest.mark.parametrize("how", ["seen", "unseen"])
def test_no_event_is_opened_under_a_later_filter(harness: Harness, how: str) -> None:
    result = fast(harness, "filters_later", how)
    assert reported(result.stdout)["events"] == 1
    assert result.stderr.count("a seccomp filter may kill") == 1
    assert_adds_up(result)


@needs_perf_events
def test_a_filter_that_allows_events_is_no_obstacle(harness: Harness) -> None:
    result = fast(harness, "spins", 50, under=[workload("deny_call"), "kill", "rt_sigpending"])
    assert reported(result.stdout)["events"] == 1


def test_the_default_rate_never_touches_perf_events(harness: Harness) -> None:
    """A probe in a child would die unseen, but leave a message."""
    command = [workload("deny_call"), "kill", "perf_event_open", *host("high_rate", "spins", 140)]
    result = harness.profile(command)
    assert "perf event" not in result.stderr
    assert "Too few samples to trust: try --rate 4000\n" in result.stderr


@needs_perf_events
def test_set_and_pause_open_and_close_events(harness: Harness) -> None:
    flags = ["--helper-thread", "on", "-o", "set.folded"]
    command = host("high_rate", "spins_on_request")
    running = harness.start_ringprof("run", *flags, "--", *command, stdin=subprocess.PIPE)

    def events_after(words: str) -> int:
        processes.wait_until(
            lambda: harness.ringprof("set", *words.split(), check=False).returncode == 0
        )
        print(file=running.stdin, flush=True)
        return int(running.stdout.readline().split()[1])

    steps = ["rate 100", "rate 10000", "pause", "resume", "rate 4kHz", "rate 100"]
    assert [events_after(words) for words in steps] == [0, 1, 0, 1, 1, 0]
    running.communicate("")
    lines = Path(harness.folder, "set.folded").read_text().splitlines()
    in_work_ns = sum(int(line.split()[-1]) for line in lines if ";work" in line)
    assert in_work_ns == pytest.approx(250e6, abs=60e6)


@needs_perf_events
def test_a_wall_profile_adds_up(harness: Harness) -> None:
    command = host("modes", "in_turn", 600, "computes", "reads")
    result = profile_with_labels(harness, command, ["--profile", "wall", "--rate", 10_000])
    running = [s for s in result.profile.samples if s.labels["thread_state"] == "running"]
    spent = reported(result.stdout)
    assert sum(s.values["wall"] for s in running) == pytest.approx(spent["cpu_ns"], rel=0.05)
    computing = [s for s in running if "computes" in s.stack]
    assert sum(s.values["wall"] for s in computing) == pytest.approx(spent["computes"], rel=0.15)
    assert sum(s.values["samples"] for s in computing) > 1000


PYTHON_SPIN = """
import sys, time
def spin():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(50_000))
"""


@needs_perf_events
@pythons.unsanitized
def test_pythons_sample_rate(harness: Harness) -> None:
    code = PYTHON_SPIN + "import ringprof; assert ringprof.configure(sample_rate=4000); spin()"
    result = pythons.run_embedded(harness, [pythons.interpreter(), "-c", code])
    assert rate_in(result.profile, "spin") > 3000


@needs_perf_events
def test_rubys_sample_rate(harness: Harness, any_ruby: Ruby) -> None:
    code = 'require "ringprof"; Ringprof.configure { |c| c.sample_rate = 4000 } or abort; spin(300)'
    result = pythons.run_embedded(harness, any_ruby.script(code))
    assert rate_in(result.profile, "Object#spin") > 2000


@needs_perf_events
def test_a_sample_that_outlasts_the_period_does_not_starve_the_host(harness: Harness) -> None:
    """libunwind takes several periods for a stack this deep."""
    flags = ["--rate", 10_000, "--depth", 1000, "--unwinder", "libunwind"]
    result = harness.profile(host("high_rate", "recurses", 300), flags)
    said = reported(result.stdout)
    assert said["deep_ns"] < 3 * said["shallow_ns"]
    assert result.folded.share("descend") > 0.9
    assert_adds_up(result)


@needs_perf_events
@pythons.unsanitized
def test_a_deep_python_stack_at_10_khz(harness: Harness) -> None:
    code = PYTHON_SPIN + "def down(n): return down(n - 1) if n else spin()\ndown(900)"
    flags = ["--rate", 10_000, "--depth", 1000]
    result = harness.profile([pythons.interpreter(), "-c", code], flags)
    assert result.folded.inclusive_ns("spin") + result.folded.inclusive_ns("[lost]") > 250e6


def test_doctor_checks_perf_events_only_for_a_rate_that_needs_them(harness: Harness) -> None:
    def line(*flags: str, under: Any = ()) -> str:
        printed = harness.run([*under, RINGPROF, "doctor", *flags]).stdout
        return next(each for each in printed.splitlines() if each[6:].startswith("perf events"))

    killing = [workload("deny_call"), "kill", "perf_event_open"]
    assert re.match("ok .* not needed", line(under=killing))
    assert re.match("note .* heavier samples.*kills", line("--rate=4000", under=killing))
    assert not ARE_ALLOWED or "they work at 4000 Hz" in line("--rate=4000")

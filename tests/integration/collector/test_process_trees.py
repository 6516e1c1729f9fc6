"""Forks, execs and daemons: each process is profiled as itself, and nothing twice."""

import signal

import pytest
from folded import Folded
from harness import ASAN_RUNTIME, LIBRARY, preload
from hosts import MS, about_ms, assert_adds_up, host, profile_with_labels, reported
from processes import wait_until


def test_workers_are_profiled_as_themselves(harness):
    result = profile_with_labels(harness, host("family", "prefork"), ["--labels", "pid"])

    def by_pid(function):
        totals = result.profile.cpu_by(lambda s: function in s.stack and s.labels["pid"])
        del totals[False]
        return totals

    workers, parent = by_pid("worker_work"), by_pid("parent_work")
    assert list(workers.values()) == [about_ms(200)] * 3
    assert list(parent.values()) == [about_ms(200)] and not parent.keys() & workers.keys()
    assert result.profile.total() == pytest.approx(reported(result.stdout)["cpu_ns"], rel=0.02)


def test_without_subprocesses_exec_is_still_followed(harness):
    script = '"$0" exec_chain 1 100; exec "$0" prefork'
    command = ["sh", "-c", script, *host("family")]
    folded = harness.profile(command, ["--subprocesses=off"]).folded
    assert folded.inclusive_ns("parent_work") == about_ms(200)
    assert not {"worker_work", "link_work"} & folded.functions
    assert folded.total_ns < 290 * MS


@pytest.mark.parametrize(("links", "milliseconds"), [(5, 100), (100, 2)])
def test_an_exec_chain_adds_up(harness, links, milliseconds):
    assert_adds_up(harness.profile(host("family", "exec_chain", links, milliseconds)))


def test_a_pending_timer_signal_does_not_survive_exec(harness):
    assert harness.profile(host("family", "exec_with_tick_pending")).returncode == 0


def test_spawning_leaks_no_descriptor_and_no_mask(harness):
    result = harness.profile(host("family", "spawn_loop", 150), ["--rate", 1000])
    assert result.folded.inclusive_ns("parent_work") > 0


@pytest.mark.parametrize(("unwinder", "forks"), [("eh-frame", 2000), ("libunwind", 300)])
def test_forks_under_load_never_hang(harness, unwinder, forks):
    flags = ["--rate", 1000, "--unwinder", unwinder]
    # The sanitizer's own locks are not safe across a fork.
    command = host("family", "fork_storm", forks, *([] if ASAN_RUNTIME else ["threads"]))
    result = harness.profile(command, flags, timeout=240)
    assert "allocating_thread" in result.folded.functions
    assert not harness.rings()


def test_a_large_processs_fork_time_is_charged_to_fork(harness):
    folded = harness.profile(host("family", "large_fork"), ["--rate", 1000]).folded
    assert any("fork" in function and function != "large_fork" for function in folded.functions)


def test_a_child_that_runs_no_fork_handlers_is_left_alone(harness):
    folded = harness.profile(host("family", "bare_clone")).folded
    assert folded.inclusive_ns("parent_work") == about_ms(100)
    assert "worker_work" not in folded.functions


def test_a_daemon_keeps_its_descriptors_and_is_profiled_to_its_end(harness):
    output = harness.folder / "daemon.folded"
    harness.ringprof("run", "-o", output, "--", *host("family", "daemonize"))
    (harness.folder / "go").touch()
    wait_until(lambda: not harness.pids(), "the daemon and its exporter to end")
    assert (harness.folder / "checks-passed").is_dir()
    assert Folded(output).inclusive_ns("worker_work") == about_ms(300)
    assert not harness.sessions()


def test_no_thread_is_added_to_the_host(harness):
    assert (
        "parent_work" in harness.profile(host("family", "stays_single_threaded")).folded.functions
    )


@pytest.mark.parametrize("helper", ["off", "on"])
def test_the_main_thread_may_exit_before_the_others(harness, helper):
    result = harness.profile(host("family", "first_thread_leaves"), [f"--helper-thread={helper}"])
    assert reported(result.stdout) == {"buffered": 1}
    assert result.folded.inclusive_ns("worker_work") == about_ms(200)


@pytest.mark.parametrize(("how", "status"), [("exit", 3), ("kill", -signal.SIGKILL)])
def test_samples_outlive_a_sudden_end(harness, how, status):
    result = harness.profile(host("family", "sudden_end", how), check=False)
    assert result.returncode == status
    assert result.folded.inclusive_ns("parent_work") == about_ms(300)


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="its shadow memory makes each process slow to die")
def test_a_parallel_build_is_profiled_whole(harness):
    functions = "".join(
        f"int f{n}(int x) {{ while (x % {n + 2}) x = x * 3 + 1; return x; }}\n" for n in range(300)
    )
    for name in "abcd":
        (harness.folder / f"{name}.c").write_text(functions)
    (harness.folder / "Makefile").write_text("CFLAGS = -O2\nall: a.o b.o c.o d.o\n")
    result = harness.profile(["bash", "-c", "make -s -j2; times"])
    times = [time.rstrip("s").split("m") for time in result.stdout.split()]
    true_ns = sum(60 * int(minutes) + float(seconds) for minutes, seconds in times) * 1e9
    assert result.folded.total_ns == pytest.approx(true_ns, rel=0.02)
    assert result.folded.share("[unsampled]") < 0.25


def test_preloading_by_hand_profiles_the_whole_tree(harness):
    output = harness.folder / "by-hand.folded"
    command = ["sh", "-c", '"$0" exec_chain 1 200; "$0" prefork', *host("family")]
    harness.run(command, env={**preload(LIBRARY), "RINGPROF_OUTPUT": output})
    wait_until(lambda: not harness.pids(), "the exporter to end")
    assert Folded(output).inclusive_ns("link_work") == about_ms(200)
    assert Folded(output).inclusive_ns("worker_work") == about_ms(600)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({}, "RINGPROF_SERVER"), ({"RINGPROF_OUTPUT": "a.folded", "RINGPROF_RATE": "fast"}, "RATE")],
)
def test_preloading_with_bad_settings_warns_and_runs_the_program(harness, variables, cause):
    result = harness.run(["echo", "ran"], env={**preload(LIBRARY), **variables})
    assert result.stdout == "ran\n"
    assert result.stderr.count("\n") == 1 and cause in result.stderr

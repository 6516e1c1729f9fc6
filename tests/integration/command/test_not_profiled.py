"""`ringprof run` compares the profile with its command's CPU time, and reports what it missed."""

import os
import re
import shlex
import signal

import pprof
import processes
import pytest
from folded import Folded
from harness import RINGPROF, needs_root, slow, unshare, without_proc
from heap_profiles import needs_hooks
from hosts import MS, about_ms, host, is_total_of

MISSED = "[not profiled]"
WORK = host("unprofiled", "works", 400)
STATIC_WORK = host("static-worker", "works", 400)


def line(*words):
    return shlex.join(map(str, words))


def shell(script):
    return ["sh", "-c", script]


def warnings(result):
    return [text for text in result.stderr.splitlines() if f"is {MISSED}" in text]


def has_missed_time(harness, milliseconds):
    harness.ringprof("flush", check=False)
    path = harness.folder / "p.folded"
    return path.exists() and Folded(path).self_ns(MISSED) > milliseconds * MS


def assert_missed(result, program, milliseconds=400):
    assert result.folded.self_ns(MISSED) == about_ms(milliseconds)
    (warning,) = warnings(result)
    assert re.search(rf"probably that of {program} \(pid \d+\)", warning)


@pytest.mark.parametrize(
    ("command", "program"),
    [
        (["env", "-i", *WORK], "unprofiled"),
        (shell(f"LD_PRELOAD= {line(*WORK)}; true"), "unprofiled"),
        (shell(f"{line(*STATIC_WORK)}; true"), "static-worker"),
        (STATIC_WORK, "static-worker"),
        # The orphan holds the pipe, and ends as a child of `ringprof run`.
        (shell(f"({line(*STATIC_WORK)} &) | cat; sleep 0.1"), "static-worker"),
        pytest.param(["su", "-", "root", "-c", line(*WORK)], "unprofiled", marks=needs_root),
    ],
    ids=["env-i", "overwritten", "static-child", "static", "orphan", "su"],
)
def test_missed_time_is_shown_and_its_program_named_even_when_quiet(harness, command, program):
    result = harness.profile(command, ["-q"])
    missed = result.folded.self_ns(MISSED)
    # A login shell's own scripts may add any amount.
    assert_missed(result, program, max(400, missed / MS) if command[0] == "su" else 400)


def test_missed_time_is_in_every_output_with_the_commands_labels(harness, receiver):
    command = shell(f"{line(*host('unprofiled', 'works', 300))}; {line(*STATIC_WORK)}; true")
    flags = ["-o", "all.rcap", "--server", receiver.url, "--interval", "100ms", "--tag", "a=b"]
    result = harness.profile(command, [*flags, "--app", "shop"])
    assert_missed(result, "static-worker")
    assert result.folded.inclusive_ns("work") == about_ms(300)
    assert receiver.total() == result.folded.total_ns

    pushed = [sample for sample in receiver.samples if MISSED in sample.stack]
    assert sum(sample.cpu for sample in pushed) == result.folded.self_ns(MISSED)
    assert {(s.labels["service_name"], s.labels["a"]) for s in pushed} == {("shop", "b")}

    harness.ringprof("replay", "all.rcap", "-o", "again.folded")
    assert Folded(harness.folder / "again.folded").stacks == result.folded.stacks


def test_a_service_is_warned_of_while_it_runs_and_counted_once_across_exporters(harness):
    command = host("static-worker", "works_until", "end", 400)
    flags = ["-q", "--interval", "100ms", "--log-file", "log", "-o", "p.folded"]
    run = harness.start_ringprof("run", *flags, "--", *shell(f"{line(*command)}; true"))
    log = harness.folder / "log"
    processes.wait_until(lambda: log.exists() and MISSED in log.read_text(), "the warning")
    processes.wait_until(lambda: has_missed_time(harness, 370), "all of it to be accounted for")
    (first,) = harness.exporters()
    os.kill(first, signal.SIGKILL)
    processes.wait_until(lambda: set(harness.exporters()) - {first}, "the next exporter")
    (harness.folder / "end").touch()
    run.communicate()
    assert Folded(harness.folder / "p.folded").self_ns(MISSED) == about_ms(400)


def test_a_static_wrapper_that_becomes_a_profiled_program_counts_once(harness):
    command = host("static-worker", "works", 400, *host("unprofiled", "works", 200))
    folded = harness.profile(command, ["--interval", "50ms"]).folded
    assert folded.total_ns == about_ms(600)
    assert folded.inclusive_ns("work") == about_ms(200)


def test_children_that_nobody_waits_for_do_not_hide_missed_time(harness):
    """Such children's time is in the profile, but in no parent's CPU total."""
    script = """
        $SIG{CHLD} = "IGNORE";
        for (@ARGV) { fork or exec $_; wait }
    """
    ends = host("static-worker", "works_until", "end", 400)
    command = ["perl", "-e", script, line(*WORK), line(*WORK), line(*ends)]
    flags = ["-q", "--interval", "100ms", "--log-file", "log", "-o", "p.folded"]
    run = harness.start_ringprof("run", *flags, "--", *command)
    processes.wait_until(lambda: has_missed_time(harness, 370), "all of it to be accounted for")
    (harness.folder / "end").touch()
    run.communicate()
    assert Folded(harness.folder / "p.folded").self_ns(MISSED) == about_ms(400)
    assert "probably that of static-worker" in (harness.folder / "log").read_text()


SLOW_CONSTRUCTOR = """
#include <time.h>
__attribute__((constructor)) static void prepare(void) { while (clock() < 300000); }
"""


def test_a_program_that_is_slow_to_load_is_not_missed(harness):
    compile_library = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", "slow.so"]
    harness.run(compile_library, input=SLOW_CONSTRUCTOR)
    script = f'LD_PRELOAD="$LD_PRELOAD:$PWD/slow.so" {line(*WORK)}; true'
    result = harness.profile(shell(script), ["--interval", "50ms"])
    assert result.folded.total_ns == about_ms(700)
    assert MISSED not in result.folded.functions and not warnings(result)


@pytest.mark.parametrize("kind", [pytest.param("heap", marks=needs_hooks), "wall"])
def test_other_profiles_get_the_warning(harness, kind):
    result = harness.profile(["env", "-i", *WORK], ["-q", "--profile", kind])
    assert len(warnings(result)) == 1 and MISSED not in result.folded.functions
    assert not warnings(harness.profile(WORK, ["-q", "--profile", kind]))


@pytest.mark.parametrize("how", ["pause", "killed"])
def test_time_that_the_host_excludes_is_not_reported_as_missed(harness, how):
    command = host("unprofiled", "leaves_out", how)
    result = harness.profile(command, ["--interval", "50ms"], check=how != "killed")
    assert result.folded.total_ns == about_ms(100) and not warnings(result)


def test_children_under_no_subprocesses_are_not_reported_as_missed(harness):
    result = harness.profile(shell(f"{line(*WORK)}; true"), ["--no-subprocesses"])
    assert result.folded.total_ns < 100 * MS and not warnings(result)


def test_a_pid_namespace_is_not_reported_as_missed(harness):
    result = harness.profile([*unshare("--pid", "--fork"), *WORK], ["--interval", "50ms"])
    assert result.folded.total_ns == about_ms(400) and not warnings(result)


def test_a_process_that_is_slow_to_exit_from_a_pid_namespace_counts_once(harness):
    command = [*unshare("--pid"), *host("unprofiled", "ends_slowly", 400)]
    result = harness.profile(command, ["--interval", "50ms"])
    assert_counted_once(result.folded, profiled_ms=400, missed_ms=0)
    assert not warnings(result)


def entering(place):
    """The start of a command line whose rings name their process differently than `run` does."""
    if place == "no-proc":
        return without_proc()
    # The shell stays, so the namespace has an open ring throughout.
    parent = [*shell('"$@"; true'), "-"] if place == "beside-a-shell" else []
    return [*unshare("--pid", "--fork"), *parent]


def assert_counted_once(folded, profiled_ms, missed_ms):
    assert folded.inclusive_ns("work") == about_ms(profiled_ms)
    assert is_total_of(folded.total_ns, profiled_ms + missed_ms), folded


@pytest.mark.parametrize("place", ["pid-namespace", "beside-a-shell", "no-proc"])
@pytest.mark.parametrize(
    ("command", "missed_ms"),
    [
        ([*WORK, *STATIC_WORK], 400),
        ([*STATIC_WORK, *WORK], 400),
        ([*WORK, "/usr/bin/env", "-i", "/bin/sleep", "0.3"], 0),
    ],
    ids=["then-static", "static-first", "then-idle"],
)
def test_an_exec_to_or_from_a_program_without_a_ring_counts_once(
    harness, place, command, missed_ms
):
    result = harness.profile([*entering(place), *command], ["--interval", "50ms"])
    assert_counted_once(result.folded, 400, missed_ms)
    assert len(warnings(result)) == bool(missed_ms)
    assert not missed_ms or "probably that of static-worker" in result.stderr


def test_an_exec_to_where_there_is_no_proc_counts_once(harness):
    # The program is found by `env`, since `works` searches no path.
    result = harness.profile([*WORK, "/usr/bin/env", *without_proc(), *WORK])
    assert_counted_once(result.folded, profiled_ms=800, missed_ms=0)


# Each command, with the milliseconds that it works with a ring and without.
CONTAINED = {
    "idle": (["sleep", "0.9"], 0, 0),
    "brief": (["true"], 0, 0),
    "two-programs": ([*WORK, *WORK], 800, 0),
    "static-first": ([*STATIC_WORK, *WORK], 400, 400),
}


@pytest.mark.parametrize("hidden_in", ["first", "second", "both"])
@pytest.mark.parametrize("second", CONTAINED)
@pytest.mark.parametrize("first", ["two-programs", "static-first"])
def test_an_exec_counts_once_beside_a_container_with_the_same_pid(
    harness, first, second, hidden_in
):
    def container(which, name):
        hiding = without_proc() if hidden_in in (which, "both") else []
        return line(*hiding, *entering("pid-namespace"), *CONTAINED[name][0])

    script = f"{container('first', first)} & sleep 0.05; {container('second', second)}; wait"
    folded = harness.profile(shell(script), ["--interval", "50ms"]).folded
    _, profiled_ms, missed_ms = zip(CONTAINED[first], CONTAINED[second], strict=True)
    assert_counted_once(folded, sum(profiled_ms), sum(missed_ms))


def test_a_neighbour_without_proc_hides_no_time_of_a_child_that_nobody_waits_for(harness):
    enter = entering("pid-namespace")
    ignores = ["perl", "-e", '$SIG{CHLD} = "IGNORE"; fork or exec @ARGV; wait', "--"]
    idle = line(*without_proc(), *enter, *CONTAINED["idle"][0])
    script = f"{idle} & sleep 0.05; {line(*ignores, *enter, *STATIC_WORK, *WORK)}; wait"
    assert_counted_once(harness.profile(shell(script)).folded, 400, 400)


@pytest.mark.parametrize("place", ["here", "pid-namespace", "no-proc"])
@pytest.mark.parametrize("when", ["before", "during", "after"])
def test_an_exec_from_a_static_wrapper_counts_once_when_a_host_ends_paused(harness, place, when):
    """The tree's total is of no use then, so the wrapper's time is observed or in the next ring."""
    enter = [] if place == "here" else entering(place)
    paused = line(*host("unprofiled", "leaves_out", "killed"))
    wrapped = line(*enter, *host("static-worker", "works", 800), *WORK)
    script = {
        "before": f"{paused}; {wrapped}",
        "during": f"{wrapped} & {paused}; wait",
        "after": f"{wrapped}; {paused}; true",
    }[when]
    assert_counted_once(harness.profile(shell(script)).folded, 500, 800)


def test_an_exec_is_not_guessed_by_a_run_that_has_no_proc_to_make_up_the_time(harness):
    """The second container has the first's PID, and its ring begins further along the clock."""
    enter = entering("pid-namespace")
    first = line(*enter, *WORK, "/usr/bin/env", "-i", "/bin/true")
    script = f"{first}; {line(*enter, *host('static-worker', 'works', 600), *WORK)}"
    harness.run([*without_proc(), RINGPROF, "run", "-o", "p.folded", "--", *shell(script)])
    # Only the total, since an exporter without /proc names no functions.
    assert is_total_of(Folded(harness.folder / "p.folded").total_ns, 1400)


def test_an_exec_in_each_of_many_containers_without_proc_is_not_reported_as_missed(harness):
    job = line(*entering("pid-namespace"), *host("unprofiled", "works", 10), "/bin/true")
    result = harness.profile([*without_proc(), *shell(f"for i in $(seq 100); do {job}; done")])
    assert result.folded.total_ns > 950 * MS
    assert result.folded.self_ns(MISSED) < result.folded.total_ns / 6 and not warnings(result)


@slow
@pytest.mark.parametrize("scans", ["often", "seldom"])
def test_a_process_counts_once_after_thousands_of_other_rings_have_ended(harness, scans):
    """It execs a program without a ring, which outlives what the exporter remembers of rings."""
    waits = host("unprofiled", "works", 3000, *host("static-worker", "works_until", "end", 0))
    # A large tree is scanned seldom, unless a window ends.
    idle_count, interval = (0, "50ms") if scans == "often" else (400, "60s")
    script = f"""
        for i in $(seq {idle_count}); do env -i sleep 300 & idle="$idle $!"; done
        {line(*waits)} &
        until [ "$(cat /proc/$!/comm)" = static-worker ]; do sleep 0.05; done
        for i in $(seq 4500); do (:); done
        "$0" flush; kill $! $idle; wait
    """
    folded = harness.profile(
        [*shell(script), RINGPROF], ["--interval", interval], timeout=200
    ).folded
    assert folded.inclusive_ns("work") == about_ms(3000)
    # The kernel's work of ending so many processes is missed, which is about half a second.
    assert folded.self_ns(MISSED) < 2900 * MS


@slow
@pytest.mark.parametrize("pause", ["none", "ends-paused"])
def test_a_wrapper_counts_once_when_it_execs_after_thousands_of_other_execs(harness, pause):
    """Its time is written as missed long before, and more execs follow than the exporter keeps."""
    wrapper = host("static-worker", "works_until", "go", 1000, *WORK)
    paused = host("unprofiled", "leaves_out", "killed") if pause == "ends-paused" else ["true"]
    script = f"""
        {line(*wrapper)} & echo $! >pid
        until [ -e written ]; do sleep 0.05; done
        {line(*paused)}
        for i in $(seq 4500); do /usr/bin/env -i /bin/true; done
        touch go; wait
    """
    flags = ["-q", "--interval", "100ms", "--labels", "pid", "-o", "p.folded", "-o", "p.pb.gz"]
    run = harness.start_ringprof("run", *flags, "--", *shell(script))
    processes.wait_until(lambda: has_missed_time(harness, 970), "all of it to be accounted for")
    (harness.folder / "written").touch()
    run.communicate(timeout=200)
    pid = (harness.folder / "pid").read_text().strip()
    samples = pprof.read(harness.folder / "p.pb.gz").samples
    own = [sample for sample in samples if sample.labels.get("pid") == pid]
    # Its polling adds to the 400 ms of work, but far less than the 1000 ms before the exec.
    assert 340 < sum(sample.cpu for sample in own) / MS < 1000


def test_children_of_the_shell_that_execs_ringprof_are_not_reported_as_missed(harness):
    run = line(RINGPROF, "run", "-q", "-o", "p.folded", "--", "sleep", "0.5")
    earlier = line(*host("static-worker", "works", 200))
    result = harness.run(shell(f"{earlier}; {earlier} & sleep 0.05; exec {run}"))
    assert MISSED not in Folded(harness.folder / "p.folded").functions and result.stderr == ""

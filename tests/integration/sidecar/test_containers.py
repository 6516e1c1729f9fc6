"""In a locked-down container profiling works, or one message says why and the host runs on."""

import pytest
from folded import Folded
from harness import ASAN_RUNTIME, RINGPROF, preload, unshare, workload
from hosts import about_ms, contains_in_order, host, needs_start_routines, stacks_through

PLUGINS = [workload("hosts") / "libalpha.so", workload("hosts") / "libomega.so"]
each_reaction = pytest.mark.parametrize("reaction", ["refuse", "trap", "kill"])


@each_reaction
def test_a_seccomp_filter_around_everything(harness, reaction):
    output = harness.folder / "filtered.folded"
    run = [RINGPROF, "run", "-o", output, "--", *host("plugins", "take_turns", *PLUGINS)]
    harness.run(host("sandbox", "around", reaction, *run), env=preload())
    for stack in stacks_through(Folded(output), "alpha_work"):
        assert stack[0] == "_start" and "visit_alpha" in stack


@each_reaction
def test_a_seccomp_filter_that_the_host_installs_later(harness, reaction):
    folded = harness.profile(host("sandbox", "later", reaction, PLUGINS[0])).folded
    for stack in stacks_through(folded, "alpha_work"):
        assert contains_in_order(stack, "_start", "later", "plugin_entry")


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer makes system calls of its own")
@pytest.mark.parametrize("how", ["prctl", "seccomp"])
@pytest.mark.parametrize("helper", ["off", "on"])
def test_the_collector_stops_before_a_filter_that_would_kill_the_host_for_its_calls(
    harness, how, helper
):
    flags = ["--quiet", f"--helper-thread={helper}"]
    result = harness.profile(host("sandbox", "allow_list", how), flags)
    assert result.stderr.count("\n") == 1 and "seccomp" in result.stderr
    assert result.folded.inclusive_ns("work") == about_ms(100)
    assert "confined_work" not in result.folded.functions


def in_mount_namespace(harness, script, *arguments):
    command = [*unshare("--mount"), "sh", "-ec", script, "sh", RINGPROF, *arguments]
    return harness.run(command, env={**preload(), "RINGPROF_RUNTIME_DIR": None})


def test_a_read_only_root_with_only_a_tmpfs_to_write_to(harness):
    script = """
        mount -t tmpfs -o size=4m tmpfs /dev/shm
        mount -o remount,bind,ro /
        ringprof=$1; shift
        "$ringprof" run --quiet -o /dev/shm/out.folded -- "$@" >/dev/null
        cat /dev/shm/out.folded
    """
    result = in_mount_namespace(harness, script, *host("shares", "split", 500))
    (harness.folder / "copy.folded").write_text(result.stdout)
    assert Folded(harness.folder / "copy.folded").inclusive_ns("sixty") == about_ms(300)
    assert result.stderr == ""


def with_tmpfs_filled_first(harness, *command):
    """Fills the ring's file system from inside the profiled command, then runs `command`."""
    script = """
        mkdir rings; mount -t tmpfs -o size=4m tmpfs rings
        ringprof=$1; shift
        "$ringprof" run --quiet --runtime-dir rings -o out.folded -- "$@"
    """
    return in_mount_namespace(harness, script, *command), Folded(harness.folder / "out.folded")


def test_processes_keep_running_on_a_full_tmpfs_with_one_warning(harness):
    script = 'while printf %4096s; do :; done >rings/filler 2>&-; "$0" prefork; "$0" prefork'
    result, _ = with_tmpfs_filled_first(harness, "sh", "-c", script, *host("family"))
    assert result.stdout.count("cpu_ns") == 2
    assert result.stderr.count("\n") == 1 and "full" in result.stderr


@needs_start_routines
def test_a_ring_that_cannot_grow_keeps_what_it_has(harness):
    result, folded = with_tmpfs_filled_first(harness, *host("shares", "crowd", 200))
    assert result.stderr.count("\n") == 1 and "full" in result.stderr
    assert folded.share("crowd_thread") > 0.5


def test_rings_that_no_sidecar_reads_leave_room_for_others(harness):
    # --ring-max makes these rings start at full size. Others would grow at unpredictable times.
    script = """
        mkdir rings; mount -t tmpfs -o size=16m tmpfs rings
        "$1" run --sidecar rings --ring-max 1MiB -- sh -c 'for n in $(seq 30); do /bin/true; done'
        stat -f -c '%a %b' rings
    """
    free, whole = map(int, in_mount_namespace(harness, script).stdout.split())
    assert 0.12 < free / whole < 0.2


def test_a_limit_on_file_size_does_not_kill_the_host(harness):
    result = harness.profile(
        ["sh", "-c", 'ulimit -f 100; "$0" prefork', *host("family")], ["--quiet"]
    )
    assert "cpu_ns" in result.stdout
    assert result.stderr.count("\n") == 1 and "ulimit -f" in result.stderr

"""`ringprof run`: daemons, exporters that die, and the folders that rings are kept in."""

import os
import signal
import subprocess

import processes
import pytest
from folded import Folded
from harness import RINGPROF, preload, unshare, workload

BURN = workload("burn")


def start_waiting(harness, *flags, then="true", **options):
    """Starts a run whose command waits for a line of input and then does `then`."""
    command = ["sh", "-c", f"echo ready; read x; {then}"]
    run = harness.start_ringprof("run", *flags, *command, stdin=subprocess.PIPE, **options)
    assert run.stdout.readline() == "ready\n"
    return run


def daemon_script(harness):
    """A script that leaves a daemon, which burns CPU once the returned FIFO is written to."""
    fifo = harness.folder / "go"
    os.mkfifo(fifo)
    return f"(read x <go; '{BURN}' 200; true) >/dev/null 2>&1 &", fifo


def test_run_returns_while_a_daemon_goes_on_being_profiled(harness):
    script, fifo = daemon_script(harness)
    # Returning at all shows that the exporter has closed our pipes.
    result = harness.ringprof("run", "-o", "a.folded", "sh", "-c", script)
    assert "left processes running" in result.stderr
    assert harness.exporters()
    fifo.write_text("\n")
    processes.wait_until(lambda: not harness.pids(), "the daemon and the exporter to end")
    assert Folded(harness.folder / "a.folded").inclusive_ns("burn_cpu") > 100e6
    assert harness.sessions() == []


def test_without_subprocesses_a_daemon_is_neither_profiled_nor_waited_for(harness):
    script, _ = daemon_script(harness)
    result = harness.profile(["sh", "-c", f"'{BURN}' 100; {script}"], flags=["--no-subprocesses"])
    assert "burn_cpu" not in result.folded.functions
    assert (harness.exporters(), harness.sessions()) == ([], [])


def test_jobs_of_the_shell_that_execs_run_are_not_taken_for_the_commands(harness):
    script = 'sleep 600 >/dev/null 2>&1 & exec "$@"'
    result = harness.run(["sh", "-c", script, "-", RINGPROF, "run", "true"], env=preload())
    assert "left processes" not in result.stderr
    assert harness.exporters() == []


def test_the_exporter_inherits_nothing_of_the_commands(harness):
    with open(harness.folder / "extra", "w") as extra:
        start_waiting(harness, pass_fds=[extra.fileno()])
    [exporter] = processes.wait_until(harness.exporters)
    assert "libringprof" not in processes.environment(exporter).get("LD_PRELOAD", "")
    assert [os.readlink(f"/proc/{exporter}/fd/{fd}") for fd in (0, 1)] == ["/dev/null"] * 2
    held = harness.run(["ls", "-l", f"/proc/{exporter}/fd"], check=False).stdout
    assert extra.name not in held


def test_a_killed_exporter_is_started_again(harness):
    run = start_waiting(harness, "-o", "a.folded", then=f"'{BURN}' 200")
    [first] = processes.wait_until(harness.exporters)
    os.kill(first, signal.SIGKILL)
    processes.wait_until(lambda: set(harness.exporters()) - {first})
    _, stderr = run.communicate("\n")
    assert run.returncode == 0
    assert "starting it again" in stderr
    assert Folded(harness.folder / "a.folded").inclusive_ns("burn_cpu") > 100e6


@pytest.mark.parametrize(("ending", "starts"), [("exit 2", 1), ("kill -KILL $$", 6)])
def test_a_broken_exporter_loses_the_profile_but_not_the_commands_status(harness, ending, starts):
    exporter = harness.folder / "exporter"
    exporter.write_text(f"#!/bin/sh\necho >>starts\n{ending}\n")
    exporter.chmod(0o755)
    result = harness.ringprof("run", "--exporter", exporter, "sh", "-c", "exit 7", check=False)
    assert result.returncode == 7
    assert result.stderr.count("can't go on") == 1
    assert "wrote" not in result.stderr
    assert (harness.folder / "starts").read_text() == "\n" * starts
    assert harness.sessions() == []


def test_the_next_start_removes_an_ended_session_but_no_running_one(harness):
    dead = start_waiting(harness)
    # Stop both first, or one would tidy up after the other.
    for pid in (dead.pid, processes.wait_until(harness.exporters)[0]):
        os.kill(pid, signal.SIGSTOP)
        processes.wait_until(lambda pid=pid: processes.state(pid) == "T")
    while pids := harness.pids():
        processes.kill(pids)
    [left] = harness.sessions()
    assert harness.rings()

    running = start_waiting(harness, "-o", "a.folded", then=f"'{BURN}' 100")
    assert not left.exists()
    harness.profile(["true"])
    running.communicate("\n")
    assert "burn_cpu" in Folded(harness.folder / "a.folded").functions


def run_with_mounts(harness, setup, command):
    """Runs the command with a private /dev/shm, letting ringprof choose its runtime folder."""
    argv = [*unshare("--mount"), "sh", "-ec", f'{setup}; exec "$@"', "-", RINGPROF, "run", "-q"]
    env = {**preload(), "RINGPROF_RUNTIME_DIR": None, "TMPDIR": harness.folder}
    return harness.run([*argv, *command], env=env)


@pytest.mark.parametrize(
    ("options", "setup", "usable"),
    [
        ("size=8m", "true", True),
        ("size=1m", "true", False),
        ("ro", "true", False),
        ("size=8m", "ln -s . /dev/shm/ringprof-0", False),
        ("size=8m", "mkdir -m 777 /dev/shm/ringprof-0", False),
    ],
)
def test_rings_go_to_dev_shm_unless_it_is_unusable(harness, options, setup, usable):
    setup = f"mount -t tmpfs -o {options} none /dev/shm; {setup}"
    result = run_with_mounts(harness, setup, ["printenv", "RINGPROF_SESSION"])
    assert result.stdout.startswith(f"{'/dev/shm' if usable else harness.folder}/ringprof-0/")
    assert result.stderr == ""


def test_with_no_place_for_rings_the_command_runs_after_one_message(harness):
    result = harness.ringprof("run", "--runtime-dir", "/dev/null/rings", "echo", "ran")
    [message] = result.stderr.splitlines()
    assert "/dev/null/rings" in message
    assert "without profiling" in message
    assert result.stdout == "ran\n"

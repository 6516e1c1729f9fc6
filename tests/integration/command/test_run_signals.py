"""`ringprof run` is transparent to signals, job control and its command's exit status."""

import fcntl
import os
import pty
import signal
import termios

import processes
import pytest
from harness import RINGPROF, preload, unshare, workload

ECHO = workload("signal_echo")
# Pending signals are delivered lowest first, so this one comes after any sent before it.
MARKER = signal.SIGRTMIN + 1


def default_signals():
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN):
        signal.signal(number, signal.SIG_DFL)


def take_terminal():
    default_signals()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


@pytest.fixture
def terminal():
    """A pseudo-terminal: a file to type into, and the Popen options that attach a process to it."""
    master, slave = pty.openpty()
    with open(master, "wb", buffering=0) as keyboard:
        yield keyboard, {"stdin": slave, "preexec_fn": take_terminal}
    os.close(slave)


def next_number(process):
    return int(process.stdout.readline())


def start_echo(harness, *arguments, **options):
    run = harness.start_ringprof("run", "-q", ECHO, *arguments, **options)
    return run, next_number(run)


def wait_for_state(pid, letters):
    processes.wait_until(lambda: processes.state(pid) in letters, f"{pid} to be in {letters}")


def assert_arrives_once(run, number, send):
    """Stops run until the command has the signal, so that a forwarded copy can't merge with it."""
    run.send_signal(signal.SIGSTOP)
    wait_for_state(run.pid, ["T"])
    send()
    assert next_number(run) == number
    run.send_signal(signal.SIGCONT)
    run.send_signal(MARKER)
    assert next_number(run) == MARKER


@pytest.mark.parametrize("status", [0, 1, 137, 255])
def test_the_exit_status_passes_through(harness, status):
    assert harness.ringprof("run", "sh", "-c", f"exit {status}", check=False).returncode == status


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_run_dies_of_the_commands_signal_with_the_profile_written(harness, number):
    script = f"ulimit -c 0; '{workload('burn')}' 100; kill -{number:d} $$"
    result = harness.profile(["sh", "-c", script], check=False)
    assert result.returncode == -number
    assert "burn_cpu" in result.folded.functions


def test_signals_sent_to_run_reach_the_command(harness):
    run, _ = start_echo(harness)
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "ALRM", "WINCH"):
        run.send_signal(signal.Signals[f"SIG{name}"])
        assert next_number(run) == signal.Signals[f"SIG{name}"]
    run.send_signal(signal.SIGUSR2)
    assert run.wait() == 0


def test_killing_run_kills_the_command_and_the_profile_is_still_written(harness):
    run, _ = start_echo(harness)
    processes.wait_until(harness.exporters)
    run.kill()
    processes.wait_until(lambda: not harness.pids(), "everything to end")
    assert list(harness.folder.glob("*.html"))
    assert harness.sessions() == []


def test_a_signal_to_the_group_arrives_once_and_misses_the_exporter(harness):
    run, _ = start_echo(harness)
    [exporter] = processes.wait_until(harness.exporters)
    assert_arrives_once(run, signal.SIGTERM, lambda: os.killpg(run.pid, signal.SIGTERM))
    run.send_signal(signal.SIGTERM)
    assert next_number(run) == signal.SIGTERM
    assert os.getsid(exporter) == exporter


def test_runs_helper_processes_do_not_share_its_command_line(harness):
    run, _ = start_echo(harness)
    processes.wait_until(harness.exporters)

    def named_like_run():
        return [pid for pid in harness.pids() if "run" in processes.command_line(pid)]

    processes.wait_until(lambda: named_like_run() == [run.pid], "helpers to take their own names")


def test_ctrl_c_arrives_once(harness, terminal):
    keyboard, options = terminal
    run, _ = start_echo(harness, **options)
    assert_arrives_once(run, signal.SIGINT, lambda: keyboard.write(b"\x03"))


def test_ctrl_c_follows_a_command_into_its_own_group(harness, terminal):
    keyboard, options = terminal
    run, _ = start_echo(harness, "own-group", **options)
    keyboard.write(b"\x03")
    assert next_number(run) == signal.SIGINT


def test_a_hangup_reaches_the_command(harness, terminal):
    keyboard, options = terminal
    run, _ = start_echo(harness, **options)
    keyboard.close()
    assert next_number(run) == signal.SIGHUP


def test_ctrl_z_and_fg_work_in_a_shell(harness, terminal):
    keyboard, options = terminal
    script = 'exec 2>&0; set -m; "$@"; echo $?; read go; fg >/dev/null; echo $?'
    argv = ["bash", "-c", script, "-", RINGPROF, "run", "-q", ECHO]
    shell = harness.start(argv, env=preload(), **options)
    command = next_number(shell)
    keyboard.write(b"\x1a")
    assert next_number(shell) == 128 + signal.SIGTSTP
    assert processes.state(command) == "T"
    keyboard.write(b"\n")
    wait_for_state(command, ["R", "S"])
    keyboard.write(b"\x03")
    assert next_number(shell) == signal.SIGINT
    os.kill(command, signal.SIGUSR2)
    assert next_number(shell) == 0


def test_sigtstp_stops_run_and_the_command_and_one_sigcont_wakes_both(harness):
    def own_group():
        default_signals()
        os.setpgid(0, 0)

    run, command = start_echo(harness, start_new_session=False, preexec_fn=own_group)
    for _ in range(3):
        run.send_signal(signal.SIGTSTP)
        wait_for_state(command, ["T"])
        wait_for_state(run.pid, ["T"])
        run.send_signal(signal.SIGCONT)
        run.send_signal(signal.SIGUSR1)
        assert next_number(run) == signal.SIGUSR1


def test_stopping_only_the_command_leaves_run_waiting(harness):
    run, command = start_echo(harness)
    os.kill(command, signal.SIGSTOP)
    wait_for_state(command, ["T"])
    os.kill(command, signal.SIGUSR2)
    os.kill(command, signal.SIGCONT)
    assert run.wait() == 0


def test_the_command_inherits_masks_and_ignored_signals(harness):
    def arrange():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    def standard_signals(result):
        return [int(line.split()[1], 16) & 0x7FFFFFFF for line in result.stdout.splitlines()]

    command = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    plain = harness.run(command, preexec_fn=arrange)
    profiled = harness.profile(command, preexec_fn=arrange)
    assert standard_signals(profiled) == standard_signals(plain)


@pytest.mark.parametrize("proc", [["--mount-proc"], []], ids=["own-proc", "outer-proc"])
def test_as_pid_1_run_reaps_orphans_forwards_signals_and_writes_the_profile(harness, proc):
    script = f"""
        orphan=$('{workload("burn")}' 100 & echo $!)
        while kill -0 $orphan 2>/dev/null; do sleep 0.01; done
        sleep 600 &
        echo $PPID
        wait"""
    argv = [*unshare("--pid", "--fork", *proc), RINGPROF, "run", "-o", "a.folded"]
    outer = harness.start([*argv, "sh", "-c", script], env=preload())
    assert next_number(outer) == 1
    os.kill(processes.descendants(outer.pid)[0], signal.SIGTERM)
    assert outer.wait() == 128 + signal.SIGTERM
    assert "burn_cpu" in (harness.folder / "a.folded").read_text()
    assert harness.sessions() == []

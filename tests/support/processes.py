"""Waiting on conditions, and looking at the processes that a test has started."""

import contextlib
import ctypes
import os
import signal
import socket
import time
from pathlib import Path

DEADLINE_SECONDS = 60
PR_SET_CHILD_SUBREAPER = 36
THREADS_FIELD = 17  # of /proc/PID/stat, counting from the state


def wait_until(condition, what="the condition", timeout=DEADLINE_SECONDS):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.01)
    return value


def _read(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return b""


def _stat_fields(pid):
    return _read(pid, "stat").rpartition(b")")[2].decode().split()


def state(pid):
    """The process's state letter, such as R, S, T or Z; None if there is no such process."""
    fields = _stat_fields(pid)
    return fields[0] if fields else None


def parent(pid):
    fields = _stat_fields(pid)
    return int(fields[1]) if fields else None


def is_running(pid):
    """A zombie counts as running while it has other threads, which hold its files and locks."""
    fields = _stat_fields(pid)
    return bool(fields) and (fields[0] not in "ZX" or int(fields[THREADS_FIELD]) > 1)


def command_line(pid):
    return [os.fsdecode(word) for word in _read(pid, "cmdline").split(b"\0")[:-1]]


def environment(pid):
    entries = (os.fsdecode(entry) for entry in _read(pid, "environ").split(b"\0"))
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def describe(pid):
    """The process, and for each thread its name, its state and where it sleeps in the kernel."""
    lines = [f"process {pid}, child of {parent(pid)}: {' '.join(command_line(pid))[:200]!a}"]
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for tid in os.listdir(f"/proc/{pid}/task"):
            name, wait = (os.fsdecode(_read(tid, file)).strip() for file in ("comm", "wchan"))
            lines.append(f"  thread {tid} {name!a} {state(tid)} {wait}")
    return "\n".join(lines)


def descendants(root):
    children = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := _stat_fields(name):
            children.setdefault(int(fields[1]), []).append(int(name))
    found = list(children.get(root, []))
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def adopt_orphans():
    """Makes us a subreaper, so that daemons and exporters can be found and killed after a test."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "PR_SET_CHILD_SUBREAPER")


def kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def reap(pids):
    for pid in pids:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)


def free_port():
    """An unused loopback port, for a server that can't choose its own."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def is_listening(port):
    """Whether a TCP server listens on 127.0.0.1:port. Does not connect, since servers log that."""
    lines = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(fields[1] == f"0100007F:{port:04X}" and fields[3] == "0A" for fields in lines)

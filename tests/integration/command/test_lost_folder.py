"""The folder of rings is removed under running programs, as logind does at logout."""

import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import captures
import processes
import pytest
import sidecars
from exact_heaps import HOARDER, kept
from exporting import MS, Folder, Host
from folded import Folded
from harness import LIBRARY, RINGPROF, Harness, preload, unshare, workload
from receiver import Receiver

BURN = workload("burn")
EXACT_HEAP = {"RINGPROF_PROFILE": "heap", "RINGPROF_HEAP_INTERVAL": 1}
# Turn the heap profile on through `env`: `run` would preload its hooks ahead of a sanitizer's
# malloc.
HEAP_COMMAND = ["env", *(f"{name}={value}" for name, value in EXACT_HEAP.items()), str(HOARDER)]


def wait_until_served(harness: Harness) -> None:
    processes.wait_until(
        lambda: harness.ringprof("flush", check=False).returncode == 0, "the exporter to answer"
    )


def remove(folder: Path) -> None:
    """Removes the folder, even if the exporter adds a file or recreates the folder meanwhile."""
    held = os.open(folder, os.O_RDONLY)

    def is_gone() -> bool:
        shutil.rmtree(folder, ignore_errors=True)
        return os.fstat(held).st_nlink == 0

    processes.wait_until(is_gone, "the folder to be removed")
    os.close(held)


def start_hoarder(harness: Harness, *flags: str, prefix: tuple[str, ...] = ()) -> Host:
    host = Host(harness, [*prefix, RINGPROF, "run", *flags, *HEAP_COMMAND], env=preload())
    host.do("keep 2")
    wait_until_served(harness)
    return host


@pytest.fixture(name="place")
def place_fixture(harness: Harness) -> Path:
    """The folder that holds sessions. The exporter can recreate it only while its parent exists."""
    place = harness.runtime_dir / "user/ringprof"
    place.parent.mkdir()
    harness.env["RINGPROF_RUNTIME_DIR"] = str(place)
    return place


@pytest.mark.parametrize("as_pid_1", [False, True])
@pytest.mark.parametrize("for_good", [False, True])
def test_run_still_writes_the_whole_profile(
    harness: Harness, place: Path, for_good: bool, as_pid_1: bool
) -> None:
    prefix = tuple(unshare("--pid", "--fork", "--mount-proc")) if as_pid_1 else ()
    host = start_hoarder(harness, "-o", "p.pb.gz", "-o", "p.rcap", prefix=prefix)
    remove(place.parent if for_good else place)
    host.do("keep 3")
    messages = host.process.communicate()[1]
    assert host.process.returncode == 0
    assert "was removed" in messages and messages.count("wrote ") == 3, messages
    assert kept(harness.folder / "p.heap.pb.gz") == (5, 5)
    assert captures.inspect(harness, "p.rcap")["inuse"]["objects"] == 5
    assert harness.exporters() == [] and list(place.glob("session-*")) == []


def test_after_removal_new_processes_commands_and_exporter_restarts_still_work(
    harness: Harness, place: Path
) -> None:
    script = f"'{BURN}' 100; echo ready; read x; {shlex.join(HEAP_COMMAND)}"
    outputs = ["-o", "p.folded", "-o", "p.pb.gz"]
    run = harness.start_ringprof("run", *outputs, "sh", "-c", script, stdin=subprocess.PIPE)
    assert run.stdout.readline() == "ready\n"
    wait_until_served(harness)
    remove(place)
    wait_until_served(harness)
    harness.ringprof("snapshot", "-o", "snapshot.rcap")
    assert len(captures.inspect(harness, "snapshot.rcap")["processes"]) == 1
    # Without this socket, a new host would wait in dlopen for the exporter to start.
    assert [path.is_socket() for path in place.glob("*/libraries.sock")] == [True]
    processes.kill(harness.exporters())

    print(file=run.stdin, flush=True)
    messages = run.communicate("keep 4\n")[1]
    assert "has been made again" in messages and "[lost]" not in messages, messages
    assert kept(harness.folder / "p.heap.pb.gz") == (4, 4)
    assert Folded(harness.folder / "p.folded").inclusive_ns("burn_cpu") > 50 * MS


@pytest.mark.parametrize("for_good", [False, True])
def test_ringprof_stop_returns_with_the_file_written(
    harness: Harness, place: Path, for_good: bool
) -> None:
    host = Host(harness, [HOARDER], env={**EXACT_HEAP, "RINGPROF_OUTPUT": "p.pb.gz"})
    host.do("start")
    host.do("keep 2")
    wait_until_served(harness)
    remove(place.parent if for_good else place)
    host.do("keep 3")
    host.do("stop")
    assert kept(harness.folder / "p.pb.gz") == (5, 5)
    assert "was removed" in host.process.communicate()[1]


def test_a_preloaded_pid_1_leaves_its_profile(harness: Harness, place: Path) -> None:
    variables = {**preload(LIBRARY), **EXACT_HEAP, "RINGPROF_OUTPUT": "p.pb.gz"}
    prefix = [*unshare("--pid", "--fork", "--mount-proc"), "env"]
    host = Host(harness, [*prefix, *(f"{k}={v}" for k, v in variables.items()), HOARDER])
    wait_until_served(harness)
    remove(place.parent)
    host.do("keep 3")
    host.end()
    assert kept(harness.folder / "p.pb.gz") == (3, 3)


def test_a_sidecar_keeps_its_hosts_and_takes_new_ones(
    harness: Harness, folder: Folder, receiver: Receiver
) -> None:
    folder.path.chmod(0o2770)
    old = folder.host("old")
    folder.serve("--server", receiver.url, "--post-mortem", "dead")
    old.do("write 2")
    wait_until_served(harness)
    remove(folder.path)
    processes.wait_until(lambda: sidecars.listens(folder.path / "hosts.sock"), "the new socket")
    assert folder.path.stat().st_mode & 0o7777 == 0o2770
    old.do("write 5")
    folder.host("new").do("write 10")
    old.process.kill()
    old.process.wait()
    assert folder.ask() == ""

    messages = folder.finish()
    assert "has been made again" in messages and "spool" not in messages, messages
    assert receiver.total() == 17 * MS
    [post_mortem] = (harness.folder / "dead").iterdir()
    assert captures.inspect(harness, post_mortem)["samples"] == 7


@pytest.mark.parametrize("change", ["no hosts", "open to all"])
def test_a_sidecar_exits_if_it_has_no_hosts_or_the_folder_was_replaced(
    harness: Harness, folder: Folder, change: str
) -> None:
    if change == "open to all":
        folder.host()
    exporter = folder.serve("--summary")
    wait_until_served(harness)
    exporter.send_signal(signal.SIGSTOP)
    processes.wait_until(lambda: processes.state(exporter.pid) == "T")
    remove(folder.path)
    if change == "open to all":
        folder.path.mkdir()
        folder.path.chmod(0o777)
    exporter.send_signal(signal.SIGCONT)
    messages = exporter.communicate()[1]
    assert exporter.returncode == 1 and "removed or replaced" in messages
    assert ("still run (1) are not profiled" in messages) == (change == "open to all")

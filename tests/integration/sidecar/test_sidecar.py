"""Hosts that report to a sidecar exporter, and the socket that each host serves."""

import os
import signal
import socket
import stat
import struct
import sys
from pathlib import Path

import processes
import pytest
import sidecars
from exporting import Host
from harness import LIBRARY, preload, workload
from hosts import MS
from sidecars import call, connect, functions, message, sidecar_fixture  # noqa: F401 (a fixture)

PERIOD_OFFSET, CPU_SEEN_OFFSET = 136, 152
# Runs each line of its input.
PYTHON_HOST = [
    sys.executable,
    "-S",
    "-c",
    """
import ctypes, os, signal, sys, time
def burn(seconds=0.1):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
nothing = None
for line in sys.stdin:
    exec(line)
    print("ok", flush=True)
""",
]


def plugin_host(variant="old-sha1"):
    return workload(f"exporter/plugin-host-{variant}")


def header_field(ring, offset):
    with ring.open("rb") as file:
        return struct.unpack("<Q", os.pread(file.fileno(), 8, offset))[0]


def test_ringprof_run_creates_a_long_sidecar_path_and_starts_no_exporter(harness, sidecar):
    sidecar.path /= "long" * 30 + "/er"
    run = harness.start_ringprof("run", "--sidecar", sidecar.path, "--", plugin_host(), stdin=-1)
    print("burn", file=run.stdin, flush=True)
    assert run.stdout.readline() == "ok\n"
    assert harness.pids() == [run.pid]
    (ring,) = sidecar.rings()
    assert stat.S_IMODE(ring.stat().st_mode) == 0o640
    assert stat.S_IMODE(ring.with_suffix(".sock").stat().st_mode) == 0o660

    sidecar.serve()
    sidecar.flush()
    run.communicate()
    sidecar.flush()
    assert list(sidecar.path.glob(f"{ring.stem}.*")) == []
    assert "burn_in_old" in functions(sidecar.finish(), plugin_host().name)


def test_run_refuses_a_destination_of_its_own(harness):
    result = harness.ringprof("run", "--sidecar", "rings", "-o", "a.folded", "true", check=False)
    assert result.returncode != 0 and "ringprof-exporter" in result.stderr


def test_a_folder_that_is_not_shared_keeps_rings_private(sidecar):
    sidecar.path.chmod(0o1777)
    sidecar.host([plugin_host()])
    assert [stat.S_IMODE(path.stat().st_mode) for path in sidecar.path.iterdir()] == [0o600] * 2


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_late_exporter_gets_files_that_were_replaced(sidecar, build_id):
    program = sidecar.publish(plugin_host(f"old-{build_id}"), "app")
    plugin = sidecar.publish(workload(f"exporter/libplugin-new-{build_id}.so"), "plugin.so")
    host = sidecar.host([program])
    host.do("burn")
    host.do(f"load {plugin}")

    def is_held():
        links = Path(f"/proc/{host.pid}/task").glob("*/fd/*")
        return str(plugin) in map(os.path.realpath, links)

    processes.wait_until(is_held, "the host to hold its plugin open")
    sidecar.publish(plugin_host(f"new-{build_id}"), "app")
    sidecar.publish(workload(f"exporter/libplugin-old-{build_id}.so"), "plugin.so")
    host.do("burn")
    sidecar.serve()
    sidecar.flush()
    profile = sidecar.finish()
    assert {"burn_in_old", "burn_in_new"} <= functions(profile)


@pytest.mark.parametrize("helper", ["auto", "off"])
def test_a_host_that_exits_before_the_sidecar_asks_for_files_has_names(harness, sidecar, helper):
    sidecar.serve()
    sidecar.exporter.send_signal(signal.SIGSTOP)
    harness.run(sidecar.command([workload("burn"), "60"], helper_thread=helper))
    sidecar.exporter.send_signal(signal.SIGCONT)
    assert "burn_cpu" in functions(sidecar.finish())


@pytest.mark.parametrize("table", ["private", "shared"])
def test_a_host_that_closes_and_reuses_every_descriptor(sidecar, table):
    prefix = [workload("deny_call"), "refuse", "close_range"] if table == "shared" else []
    host = sidecar.host(PYTHON_HOST, prefix)
    (ring,) = sidecar.rings()
    assert call(ring, sidecars.RESUME) == 0
    host.do("numbers = [int(n) for n in os.listdir('/proc/self/fd') if int(n) > 3]")
    host.do(f"assert bool(numbers) == {table == 'shared'}, numbers")
    host.do("os.closerange(3, 1024); own = os.open(sys.executable, os.O_RDONLY)")
    host.do("[os.dup2(own, number) for number in numbers]; burn()")

    def answers():
        try:
            return call(ring, sidecars.RESUME) == 0
        except (OSError, struct.error):
            return False

    processes.wait_until(answers, "the host to open a new socket")
    sidecar.serve()
    sidecar.flush()
    check = "all(os.path.sameopenfile(own, number) for number in numbers)"
    host.do(f"assert {check}")
    host.do(f"child = os.fork() or os._exit(not {check}); assert os.waitpid(child, 0)[1] == 0")
    assert "_PyEval_EvalFrameDefault" in functions(sidecar.finish())


def test_pause_resume_and_rate_keep_totals_exact_and_children_inherit(sidecar):
    host = sidecar.host(PYTHON_HOST)
    (ring,) = sidecar.rings()
    for rate in (1000, 7, 250):
        assert call(ring, sidecars.SET_RATE, rate) == 0
        assert header_field(ring, PERIOD_OFFSET) == 10**9 // rate
        host.do("burn()")
    assert call(ring, sidecars.PAUSE) == 0
    counted_ns = header_field(ring, CPU_SEEN_OFFSET)
    host.do("burn(0.2)")
    assert header_field(ring, CPU_SEEN_OFFSET) == counted_ns >= 300 * MS
    assert call(ring, sidecars.RESUME) == 0
    host.do("os.waitpid(os.fork() or os._exit(0), 0)")
    (child_ring,) = set(sidecar.rings()) - {ring}
    assert header_field(child_ring, PERIOD_OFFSET) == 4 * MS
    child_ring.unlink()
    host.do(f"open({str(sidecar.public / 'cpu')!r}, 'w').write(str(time.process_time_ns()))")
    host.process.kill()
    host.process.wait()
    sidecar.serve()
    expected_ns = int((sidecar.public / "cpu").read_text()) - 200 * MS
    assert sidecar.finish().total() == pytest.approx(expected_ns, abs=40 * MS)


def test_silent_and_garbled_clients_hang_nothing(sidecar):
    host = sidecar.host([plugin_host()])
    (ring,) = sidecar.rings()
    sidecar.serve()
    silent = []
    for path in (ring.with_suffix(".sock"), sidecar.path / "hosts.sock"):
        for garbage in (None, None, None, None, None, b"x", os.urandom(88), bytes(60000)):
            silent.append(connect(path))
            if garbage:
                silent[-1].send(garbage)
    assert call(ring, sidecars.SET_RATE, 0) < 0
    assert call(ring, sidecars.SET_RATE, 10001) < 0
    assert call(ring, sidecars.PAUSE, version=2) < 0
    assert call(ring, 99) < 0
    host.do("burn")
    host.end()
    assert "burn_in_old" in functions(sidecar.finish())
    for peer in silent:
        peer.close()


def test_cpu_time_without_samples_still_reaches_the_ring(sidecar):
    host = sidecar.host(PYTHON_HOST)
    (ring,) = sidecar.rings()
    host.do("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPROF]); burn(0.2)")
    processes.wait_until(lambda: header_field(ring, CPU_SEEN_OFFSET) > 200 * MS, "the CPU time")


def test_start_flush_and_stop_with_and_without_an_exporter(harness, sidecar):
    host = Host(harness, PYTHON_HOST, env={**preload(), "RINGPROF_SIDECAR": sidecar.path})
    host.do(f"api = ctypes.CDLL({str(LIBRARY)!r})")
    host.do("count = lambda: (os.listdir('/proc/self/fd'), len(os.listdir('/proc/self/task')))")
    host.do("before = count(); assert api.ringprof_start(None) == 0")
    host.do("assert api.ringprof_flush() == -107; assert api.ringprof_stop() == 0")
    sidecar.serve()
    host.do("assert api.ringprof_start(None) == 0; burn(); assert api.ringprof_flush() == 0")
    assert "_PyEval_EvalFrameDefault" in functions(sidecars.pprof.read(sidecar.output))
    host.do("assert api.ringprof_stop() == 0; assert count() == before")
    sidecar.exporter.send_signal(signal.SIGSTOP)
    host.do("os.environ['RINGPROF_STOP_TIMEOUT'] = '0'; assert api.ringprof_start(None) == 0")
    host.do("assert api.ringprof_stop() == -110")


def test_the_host_sends_its_perf_map(sidecar):
    host = sidecar.host(PYTHON_HOST)
    perf_map = Path(f"/tmp/perf-{host.pid}.map")
    perf_map.write_text("1000 10 jitted\n")
    try:
        (ring,) = sidecar.rings()
        with connect(ring.with_suffix(".sock")) as peer:
            peer.send(message(sidecars.WANT_FILES, 4096, ring))
            _, (fd,), _, _ = socket.recv_fds(peer, 1024, 32)
        with os.fdopen(fd) as received:
            assert received.read() == "1000 10 jitted\n"
    finally:
        perf_map.unlink()


def test_the_exporter_adds_tags_and_the_hosts_tags_take_precedence(sidecar):
    sidecar.serve("--tag", "node=n1", "--tag=env=exporters", "--tag", "service_name=exporters")
    host = sidecar.host([plugin_host()], app="shop", tags="env=hosts")
    host.do("burn")
    host.end()
    for sample in sidecar.finish().samples:
        assert sample.labels == {"node": "n1", "env": "hosts", "service_name": "shop"}

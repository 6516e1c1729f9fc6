"""A real host's ring: how large it starts, how it grows, and how much history it holds."""

import os
import signal
import stat
import subprocess

import pytest
from folded import Folded
from hosts import host, reported
from processes import wait_until

MIB = 1 << 20


def ring_of_crowd(harness, threads, flags):
    command = host("shares", "waiting_crowd", threads)
    run = harness.start_ringprof(
        "run", *flags, "-o", "a.folded", "--", *command, stdin=subprocess.PIPE
    )
    assert run.stdout.readline() == "ready 1\n"
    [ring] = harness.rings()
    return ring.stat()


@pytest.mark.parametrize(
    ("threads", "flags", "mebibytes"), [(0, [], 1), (8, [], 3), (60, ["--ring-max", "2MiB"], 2)]
)
def test_it_starts_near_a_mebibyte_and_grows_with_threads_to_its_cap(
    harness, threads, flags, mebibytes
):
    file = ring_of_crowd(harness, threads, ["--rate", 1000, *flags])
    assert file.st_blocks * 512 == pytest.approx(mebibytes * MIB, abs=MIB / 5)
    assert stat.S_IMODE(file.st_mode) == 0o600


def test_what_a_stopped_exporter_misses_shows_as_lost(harness):
    """At a thousand frames a sample, the ring wraps in half a second."""
    flags = ["--rate", 250, "--depth", 1000, "--quiet", "-o", "lapped.folded"]
    run = harness.start_ringprof(
        "run", *flags, "--", *host("stacks", "deep_on_cue", 990), stdin=subprocess.PIPE
    )
    [exporter] = wait_until(harness.exporters, "the exporter")
    os.kill(exporter, signal.SIGSTOP)
    run.stdin.write("\n")
    run.stdin.flush()
    cpu_ns = reported(run.stdout.readline())["cpu_ns"]
    os.kill(exporter, signal.SIGCONT)
    run.communicate()
    folded = Folded(harness.folder / "lapped.folded")
    assert folded.share("[lost]") > 0.1 and folded.share("recurse") > 0.1
    assert folded.total_ns == pytest.approx(cpu_ns, rel=0.02)

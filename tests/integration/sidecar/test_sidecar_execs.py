"""A sidecar counts a process's time once across exec, or says that it can't tell."""

import re
import subprocess

import pytest
from harness import unshare, without_proc
from hosts import MS, host, is_total_of
from sidecars import sidecar_fixture  # noqa: F401 (a fixture)

WORK = host("unprofiled", "works", 400)
STATIC_FIRST = [*host("static-worker", "works", 600), *WORK]
DOUBT = r"can't tell whether .* became (\S+) \(pid \d+\) .* If it did, (\d+)\.\dms of CPU time"


def assert_total(profile, app, milliseconds):
    total_ns = sum(s.cpu for s in profile.samples if s.labels["service_name"] == app)
    assert is_total_of(total_ns, milliseconds)


def run_beside(sidecar, hidden_in, first, second):
    """Runs two containers whose programs are PID 1. The first waits until the second has ended."""

    def container(app, command):
        hiding = without_proc() if hidden_in in (app, "both") else []
        return sidecar.command(command, [*hiding, *unshare("--pid", "--fork")], app=app)

    first = container("first", [*first, "/bin/sh", "-c", "echo; read line"])
    second = container("second", second)
    sidecar.serve()
    waiting = sidecar.harness.start(first, stdin=subprocess.PIPE)
    assert waiting.stdout.readline() == "\n"
    sidecar.harness.run(second)
    waiting.communicate("\n")
    return sidecar.finish()


@pytest.mark.parametrize("hidden_in", ["neither", "first", "second"])
def test_a_container_takes_no_time_from_another_whose_ring_has_ended(sidecar, hidden_in):
    profile = run_beside(sidecar, hidden_in, [*WORK, "/usr/bin/env", "-i"], STATIC_FIRST)
    assert_total(profile, "first", 400)
    assert_total(profile, "second", 1000)


@pytest.mark.parametrize("hidden_in", ["neither", "first", "second", "both"])
@pytest.mark.parametrize("second", ["two-programs", "static-first"])
def test_a_container_takes_no_time_from_another_whose_ring_is_open(sidecar, hidden_in, second):
    command, milliseconds = (
        ([*WORK, *WORK], 800) if second == "two-programs" else (STATIC_FIRST, 1000)
    )
    profile = run_beside(sidecar, hidden_in, WORK, command)
    assert_total(profile, "first", 400)
    assert_total(profile, "second", milliseconds)


def test_an_exec_counts_once_where_no_program_has_proc(sidecar):
    prefix = without_proc()
    sidecar.serve()
    sidecar.harness.run(sidecar.command([*WORK, *WORK], prefix, app="jailed"))
    assert_total(sidecar.finish(), "jailed", 800)
    assert not re.search(DOUBT, sidecar.messages)


@pytest.mark.parametrize("reader", ["sidecar", "replay"])
def test_an_exec_to_where_there_is_no_proc_gets_one_warning_with_the_time(sidecar, reader):
    command = sidecar.command([*WORK, "/usr/bin/env", *without_proc(), *WORK], app="jailed")
    if reader == "sidecar":
        sidecar.serve()
    for _ in range(2):
        sidecar.harness.run(command)
    if reader == "sidecar":
        sidecar.finish()
        messages = sidecar.messages
    else:
        messages = sidecar.harness.ringprof("replay", *sidecar.rings(), "-o", "p.folded").stderr
    ((app, milliseconds),) = re.findall(DOUBT, messages)
    assert app == "jailed" and is_total_of(int(milliseconds) * MS, 400)


def test_a_wrapper_that_only_hides_proc_gets_no_warning(sidecar):
    command = sidecar.command([*without_proc(), *WORK], app="jailed")
    sidecar.serve()
    sidecar.harness.run(command)
    assert_total(sidecar.finish(), "jailed", 400)
    assert not re.search(DOUBT, sidecar.messages)

"""ringprof_start, ringprof_stop, and the exporter that they start and stop."""

import os
import signal
import subprocess
from pathlib import Path

import pprof
import processes
import pytest
from folded import Folded
from harness import ASAN_RUNTIME, unshare
from hosts import about_ms, host, is_complete, reported, stacks_through
from processes import wait_until
from receiver import Answer, Receiver


@pytest.fixture
def output(harness):
    path = harness.folder / "embedded.folded"
    harness.env["RINGPROF_OUTPUT"] = path
    return path


@pytest.mark.parametrize("unwinder", ["eh-frame", "frame-pointer", "libunwind"])
def test_start_flush_pause_resume_and_stop(harness, unwinder):
    path = harness.folder / "basic.pb.gz"
    result = harness.run(host("embedded", "basic", path, f"unwinder={unwinder}"))
    profile = pprof.read(path)
    facts = reported(result.stdout)
    assert facts["unwinder"] == unwinder
    assert profile.period == 5_000_000
    assert profile.cpu_under("work") == about_ms(300)
    assert profile.cpu_under("old_thread_work") == about_ms(200)
    assert "unwatched_work" not in profile.function_names()
    # The profile holds part of the time of ringprof_start and ringprof_stop.
    assert 0.98 * facts["watched_ns"] <= profile.total() <= facts["with_start_and_stop_ns"]
    for sample in profile.samples:
        assert sample.labels == {"service_name": "shop", "region": "eu", "tier": "web"}
    assert not harness.pids() and not harness.sessions()


def test_settings_from_the_environment_are_enough_to_push(harness):
    with Receiver() as receiver:
        variables = {"PYROSCOPE_SERVER_ADDRESS": receiver.url, "RINGPROF_APP": "from-env"}
        facts = reported(harness.run(host("embedded", "from_environment"), env=variables).stdout)
        assert (facts["start"], facts["tag"], facts["stop"]) == (0, 0, 0)
        assert receiver.total() == about_ms(200)


def test_stop_fails_when_the_profile_was_not_delivered(harness):
    with Receiver(script=[Answer(401)]) as receiver:
        result = harness.run(
            host("embedded", "from_environment"), env={"RINGPROF_SERVER": receiver.url}
        )
    assert reported(result.stdout)["stop"] < 0 and "401" in reported(result.stdout)["error"]
    assert "401" in result.stderr


def test_ringprof_enabled_0_turns_everything_off(harness, output):
    variables = {"RINGPROF_ENABLED": "0", "RINGPROF_RATE": "not even looked at"}
    facts = reported(harness.run(host("embedded", "from_environment"), env=variables).stdout)
    assert (facts["start"], facts["tag"], facts["stop"], facts["children"]) == (0, 0, 0, 0)
    assert not output.exists() and not list(harness.runtime_dir.iterdir())


def test_under_run_the_commands_settings_stay_in_force(harness):
    result = harness.profile(host("embedded", "from_environment"))
    facts = reported(result.stdout)
    assert (facts["start"], facts["stop"], facts["children"]) == (0, 0, 0)
    assert result.folded.inclusive_ns("work") == about_ms(200)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ([], "nowhere to go"),
        (["output=a.folded", "rate=0"], "rate"),
        (["output=a.folded", "colour=red"], "colour"),
        (["output=a.folded", "hunter2"], "name=value"),
        (["output=missing/a.folded"], "missing"),
        (["server=ftp://example.invalid"], "server"),
        (["output=a.folded", "exporter=/nonexistent"], "RINGPROF_EXPORTER"),
        (["output=a.folded", "exporter=/bin/false"], "ended at once"),
        (["output=a.folded", "runtime-dir=/proc/nowhere"], "/proc/nowhere"),
    ],
)
def test_a_failed_start_names_the_cause_and_has_no_other_effect(harness, settings, cause):
    result = harness.run(host("embedded", "refused", *settings))
    assert cause in reported(result.stdout)["error"] and "hunter2" not in result.stdout
    assert result.stderr == ""
    assert not harness.sessions() and not list(harness.folder.iterdir())


def test_option_structs_from_older_and_newer_releases_work(harness):
    harness.run(host("embedded", "other_releases", "sized.folded"))
    assert (harness.folder / "sized.folded").exists()


def links_of(pid):
    return {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}


def test_the_exporter_is_invisible_to_the_host_even_when_restarted(harness):
    with Receiver() as receiver:
        variables = {"RINGPROF_SERVER": receiver.url, "RINGPROF_AUTH_TOKEN": "hunter2"}
        process = harness.start(
            host("embedded", "unaware_parent"), env=variables, stdin=subprocess.PIPE
        )
        assert process.stdout.readline() == "ready 1\n"
        [keeper] = [
            pid
            for pid in harness.pids()
            if Path(f"/proc/{pid}/comm").read_text() == "ringprof-keeper\n"
        ]
        [exporter] = harness.exporters()
        hosts_pipes = {link for link in links_of(process.pid) if link.startswith("pipe:")}
        assert hosts_pipes and not hosts_pipes & links_of(exporter)
        assert links_of(keeper) == {"/dev/null"}
        assert "hunter2" not in " ".join(processes.command_line(exporter))
        assert b"hunter2" not in harness.rings()[0].read_bytes()
        resident_pages = int(Path(f"/proc/{keeper}/statm").read_text().split()[1])
        assert resident_pages * os.sysconf("SC_PAGE_SIZE") < 4 << 20

        os.kill(exporter, signal.SIGKILL)
        wait_until(lambda: set(harness.exporters()) - {exporter}, "a new exporter")
        _, stderr = process.communicate("\n")
        assert process.returncode == 0, stderr
        assert receiver.total() == about_ms(200)


def test_rapid_starts_and_stops_under_load_leak_nothing(harness, output):
    harness.run(host("embedded", "restarts", 12), env={"RINGPROF_RATE": 1000})
    assert not harness.pids() and not harness.sessions()


def test_a_host_that_exits_without_stopping_loses_nothing(harness, output):
    harness.run(host("embedded", "without_stop"))
    wait_until(lambda: not harness.pids(), "the exporter to end")
    assert Folded(output).inclusive_ns("work") == about_ms(200)
    assert all(map(is_complete, stacks_through(Folded(output), "work")))
    assert not harness.sessions()


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the leak checker can't run as PID 1")
def test_pid_1_ships_its_profile_before_its_exit_kills_the_exporter(harness, output):
    harness.run([*unshare("--pid", "--fork", "--mount-proc"), *host("embedded", "without_stop")])
    assert Folded(output).inclusive_ns("work") == about_ms(200)


def test_a_forked_worker_is_profiled_after_its_parent_has_gone(harness, output):
    harness.run(host("embedded", "worker_outlives"))
    wait_until(lambda: not harness.pids(), "the worker and the exporter to end")
    assert Folded(output).inclusive_ns("work") == about_ms(100)
    assert Folded(output).inclusive_ns("child_work") == about_ms(200)

"""How a session ends, and what the exporter does with its owner's standard error."""

import os
import subprocess

import processes
import pytest
from exporting import MS
from folded import Folded
from receiver import STALL, Receiver


def assert_session_ends(folder):
    assert folder.exporter.wait() == 0
    assert not folder.path.exists()


def test_finish_ships_running_hosts_and_prints_the_summary(folder, tmp_path):
    exporter = folder.serve("--owner", os.getpid(), "--summary", "-o", "all.folded")
    folder.host().do("write 5")
    assert folder.ask("finish") == ""
    assert Folded(tmp_path / "all.folded").total_ns == 5 * MS
    assert exporter.stderr.read().count("scripted_work") == 1
    assert_session_ends(folder)


def test_release_closes_the_pipes_and_serves_the_remaining_hosts(folder, tmp_path):
    exporter = folder.serve("--owner", os.getpid(), "--summary", "-o", "all.folded")
    daemon = folder.host()
    daemon.do("write 5")
    assert folder.ask("release") == ""
    assert "scripted_work" in exporter.stderr.read() + exporter.stdout.read()
    assert exporter.poll() is None
    assert Folded(tmp_path / "all.folded").total_ns == 5 * MS

    daemon.do("write 2")
    daemon.end()
    assert_session_ends(folder)
    assert Folded(tmp_path / "all.folded").total_ns == 7 * MS


def test_a_complete_file_that_was_deleted_is_not_written_again(folder, tmp_path):
    folder.serve("--owner", os.getpid(), "-o", "all.folded")
    host = folder.host()
    host.do("write 5")
    assert folder.ask("release") == ""
    (tmp_path / "all.folded").unlink()
    host.end()
    assert_session_ends(folder)
    assert not (tmp_path / "all.folded").exists()


def test_a_release_outlives_the_exporter_that_answered_it(folder):
    host = folder.host()
    first = folder.serve("--owner", os.getpid())
    assert folder.ask("release") == ""
    first.kill()
    first.wait()
    host.end()
    folder.serve("--owner", os.getpid())
    assert_session_ends(folder)


@pytest.mark.parametrize("answered", ["flush", "release"])
def test_the_next_exporter_writes_to_the_owners_pipe_only_until_a_release(folder, answered):
    folder.host().do("write 5")
    first = folder.serve("--owner", os.getpid())
    assert folder.ask(answered) == ""
    first.kill()
    first.wait()
    second = folder.serve("--owner", os.getpid())
    assert folder.ask("finish") == ""
    assert ("carrying on" in second.stderr.read()) == (answered == "flush")


@pytest.mark.parametrize("stopped", [True, False])
def test_the_grace_period_is_skipped_only_if_the_owner_stopped_profiling(folder, tmp_path, stopped):
    owner = folder.host()
    folder.serve("--owner", owner.pid, "-o", "all.folded", "--log-file=log", "--log-level=info")
    owner.do("write 5")
    if stopped:
        owner.do("stop")
    else:
        owner.end()
    assert folder.ask("release") == ""
    assert_session_ends(folder)
    assert Folded(tmp_path / "all.folded").total_ns == 5 * MS
    assert ("no ring has been live" in (tmp_path / "log").read_text()) != stopped


def test_a_killed_owners_samples_are_shipped(folder):
    with Receiver() as receiver:
        owner = folder.host()
        folder.serve("--owner", owner.pid, "--server", receiver.url)
        owner.do("write 5")
        owner.process.kill()  # it stays a zombie
        assert_session_ends(folder)
        assert receiver.total() == 5 * MS


def test_a_server_that_never_answers_is_given_up_and_reported(folder, tmp_path):
    with Receiver(otherwise=STALL) as receiver:
        flags = ["--server", receiver.url, "--stop-timeout", "300ms", "-o", "all.folded"]
        folder.serve("--owner", os.getpid(), *flags)
        folder.host().do("write 5")
        assert folder.ask("finish") != ""
        assert_session_ends(folder)
    assert Folded(tmp_path / "all.folded").total_ns == 5 * MS


def test_a_file_that_cannot_be_written_is_reported_and_the_others_are_written(folder, tmp_path):
    (tmp_path / "gone").mkdir()
    folder.serve("--owner", os.getpid(), "-o", "gone/a.folded", "-o", "b.folded")
    assert folder.ask() == ""
    (tmp_path / "gone/a.folded").unlink()
    (tmp_path / "gone").rmdir()
    folder.host().do("write 5")
    assert "gone/a.folded: No such file" in folder.ask("finish")
    assert Folded(tmp_path / "b.folded").total_ns == 5 * MS


def test_a_session_without_rings_gets_a_warning(folder):
    exporter = folder.serve("--owner", os.getpid())
    assert folder.ask("finish") == ""
    assert exporter.stderr.read().count("no process was profiled") == 1


def test_messages_reach_a_hosts_pipe_that_the_exporter_does_not_hold(folder):
    owner = folder.host()
    inode = os.fstat(owner.process.stderr.fileno()).st_ino
    borrow = ["--stderr-of", owner.pid, "--stderr-inode", inode]
    folder.serve("--owner", owner.pid, *borrow, stderr=subprocess.DEVNULL)
    (folder.path / "bad.ring").touch()
    assert "bad.ring: it is not a ring" in owner.process.stderr.readline()
    processes.wait_until(lambda: f"pipe:[{inode}]" not in folder.open_files())

"""Under every fault, CPU time delivered plus counted as dropped equals CPU time sampled."""

import os
import random
import re
import shutil
import signal
import stat
import time
from pathlib import Path

import processes
import pytest
from exporting import MS, Folder
from folded import Folded
from harness import EXPORTER, unshare
from receiver import ACCEPT, RESET, STALL, STORE_THEN_RESET, Answer, Receiver

RING_SAMPLES = 4 * 256 * 1024 // 56  # what a scripted host's ring holds
SHORT_STOP_TIMEOUT = ("--stop-timeout", "100ms")


@pytest.fixture
def folder(harness):
    harness.env["RINGPROF_LOG_LEVEL"] = "info"
    return Folder(harness)


def counts(messages):
    """The exporter's logged CPU nanoseconds by outcome, leaving out those that are zero."""
    [line] = re.findall(r"CPU nanoseconds: (.*)", messages)
    pairs = (pair.split("=") for pair in line.split())
    return {name: int(value) for name, value in pairs if int(value)}


def window_files(spool):
    return sorted(spool.glob("*.window"))


def write_windows(folder, host, sizes):
    for size in sizes:
        host.do(f"write {size}")
        folder.ask()


def leave_windows(folder, url, sizes, *flags):
    """Runs an exporter whose server is down, and returns the files that it leaves in the spool."""
    host = folder.host()
    folder.serve("--server", url, *SHORT_STOP_TIMEOUT, *flags)
    write_windows(folder, host, sizes)
    messages = folder.finish(status=1)
    assert counts(messages) == {"waiting": sum(sizes) * MS}
    assert "the next exporter with the spool" in messages
    return window_files(folder.path / "spool")


def deliver(folder, receiver, *flags, status=0):
    folder.serve("--server", receiver.url, *flags)
    return folder.finish(status)


@pytest.mark.parametrize("protocol", ["pyroscope", "otlp"])
@pytest.mark.parametrize(
    ("script", "refused"),
    [
        pytest.param([STALL], 0, id="slow"),
        pytest.param([RESET, ACCEPT, STORE_THEN_RESET], 0, id="resetting"),
        pytest.param([Answer(429), ACCEPT, Answer(503)], 0, id="429"),
        pytest.param([Answer(500)] * 4, 1, id="500"),
        pytest.param([ACCEPT, Answer(400)], 10, id="400"),
    ],
)
def test_with_a_failing_server_every_window_is_delivered_or_counted_as_refused(
    folder, protocol, script, refused
):
    with Receiver(script) as receiver:
        timeout = "500ms" if STALL in script else "50s"
        folder.serve("--server", receiver.url, "--protocol", protocol, "--push-timeout", timeout)
        write_windows(folder, folder.host(), [1, 10, 100])
        counted = counts(folder.finish())
    assert counted.pop("delivered") == receiver.total() == (111 - refused) * MS
    assert counted == ({"refused": refused * MS} if refused else {})
    assert len({request.body for request in receiver.requests}) == 3
    assert window_files(folder.path / "spool") == []


def test_windows_wait_out_an_outage_and_keep_their_bytes_and_times(folder):
    with Receiver(otherwise=Answer(503)) as receiver:
        files = leave_windows(folder, receiver.url, [1, 10, 100])
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (files[0].parent, *files)]
        assert modes == [0o700, 0o600, 0o600, 0o600]
        spooled = [path.read_bytes() for path in files]
        ended_ns = time.time_ns()
        receiver.otherwise = ACCEPT
        assert counts(deliver(folder, receiver)) == {"delivered": 111 * MS}
    assert [push.profile.total() for push in receiver.pushes] == [MS, 10 * MS, 100 * MS]
    assert all(push.profile.time_nanos < ended_ns for push in receiver.pushes)
    assert all(any(file.endswith(r.body) for file in spooled) for r in receiver.requests)


def test_a_full_spool_drops_the_oldest_windows_and_warns_once(folder):
    with Receiver(listening=False) as receiver:
        folder.serve("--server", receiver.url, "--stop-timeout", "0", "--spool-max", "64KiB")
        write_windows(folder, folder.host(), range(1, 25))
        messages = folder.finish(status=1)
        assert messages.count("dropping the oldest") == 1
        assert len(window_files(folder.path / "spool")) == 16
        receiver.listen()
        deliver(folder, receiver)
    assert counts(messages) == {
        "waiting": receiver.total(),
        "spool_full": 300 * MS - receiver.total(),
    }
    # A window that is being sent is never dropped, so the ninth may have been dropped instead.
    assert [push.profile.total() // MS for push in receiver.pushes][1:] == list(range(10, 25))


def test_windows_too_old_for_the_server_are_dropped(folder):
    with Receiver(listening=False) as receiver:
        leave_windows(folder, receiver.url, [1, 10])
        time.sleep(1.1)
        receiver.listen()
        folder.serve("--server", receiver.url, "--spool-max-age", "1s")
        assert "waited too long" in folder.ask()
        messages = folder.finish()
    assert (counts(messages), receiver.requests) == ({"too_old": 11 * MS}, [])
    assert messages.count("older than") == 1


def test_a_window_closes_before_it_is_too_old_to_send(folder):
    with Receiver() as receiver:
        folder.host().do("write 7")
        folder.serve("--server", receiver.url, "--interval", "1h", "--spool-max-age", "6s")
        receiver.wait_for(receiver.total)
        assert counts(folder.finish()) == {"delivered": 7 * MS}


def test_damaged_files_are_set_aside_and_the_others_go_on(folder):
    with Receiver(listening=False) as receiver:
        files = leave_windows(folder, receiver.url, [1, 2, 4, 8, 16])
        data = [path.read_bytes() for path in files]
        files[0].write_bytes(data[0][:-1])
        files[1].write_bytes(data[1][:-1] + bytes([data[1][-1] ^ 1]))
        files[2].write_bytes(b"")
        files[3].write_bytes(data[3][:8] + b"\x63" + data[3][9:])
        receiver.listen()
        folder.serve("--server", receiver.url)
        assert "damaged" in folder.ask()
        messages = folder.finish()
    assert counts(messages) == {"delivered": 16 * MS, "damaged": 3 * MS}
    assert receiver.total() == 16 * MS
    assert messages.count("set aside") == len(list(files[0].parent.glob("damaged-*"))) == 3
    assert "newer release" in messages and window_files(files[0].parent) == [files[3]]


@pytest.mark.parametrize(
    "change",
    [
        ("--tenant", "other"),
        ("--header", "X-Scope-OrgID: other"),
        ("--auth-user", "other"),
        ("--protocol", "otlp"),
        None,
    ],
    ids=str,
)
def test_spooled_windows_go_only_to_their_original_destination(folder, change):
    with Receiver(listening=False) as receiver, Receiver() as other:
        leave_windows(folder, receiver.url, [7])
        receiver.listen()
        messages = deliver(folder, receiver, *change) if change else deliver(folder, other)
        assert f"for another server, tenant, user or protocol: {receiver.url}" in messages
        assert receiver.requests == other.requests == []
        deliver(folder, receiver)
    assert receiver.total() == 7 * MS


def test_a_change_of_token_is_logged_and_no_token_is_stored(folder):
    with Receiver(listening=False) as receiver:
        [file] = leave_windows(folder, receiver.url, [7], "--auth-token", "first-secret")
        assert b"first-secret" not in file.read_bytes()
        receiver.listen()
        assert "another token" in deliver(folder, receiver, "--auth-token", "second-secret")
    assert receiver.total() == 7 * MS


def test_two_exporters_never_share_a_spool(folder, harness):
    with Receiver() as receiver:
        flags = ["--server", receiver.url, "--spool", "shared"]
        folder.serve(*flags)
        folder.ask()
        second = harness.start([EXPORTER, "--dir", harness.runtime_dir / "other", *flags])
        run = harness.profile(["true"], flags)
        assert "another exporter uses it" in second.communicate()[1]
        assert second.returncode == 2
        assert "another exporter uses it" in run.stderr
        assert receiver.total() == run.folded.total_ns > 0


@pytest.mark.parametrize("seed", [1, 2])
def test_killing_the_exporter_and_hosts_at_random_moments_loses_nothing(folder, tmp_path, seed):
    chance = random.Random(seed)
    script = chance.choices([ACCEPT, STORE_THEN_RESET, Answer(503)], [8, 1, 1], k=30)
    hosts = [folder.host(f"app{number}") for number in range(3)]
    sampled = 0
    with Receiver(script) as receiver:
        flags = ["--server", receiver.url, "--interval", "10ms", "-o", "all.folded"]
        for _ in range(20):
            exporter = folder.serve(*flags, "--spool", tmp_path / "spool")
            for _ in range(chance.randrange(1, 12)):
                count = chance.randrange(1, 50)
                chance.choice(hosts).do(f"write {count}")
                sampled += count
                time.sleep(chance.uniform(0, 0.02))
            if chance.random() < 0.3:
                hosts.pop(0).process.kill()
                hosts.append(folder.host(f"app{sampled}"))
            exporter.kill()
            exporter.wait()
        folder.serve(*flags, "--spool", tmp_path / "spool")
        assert folder.ask() == ""
        folder.finish()
    assert receiver.total() == sampled * MS
    assert Folded(tmp_path / "all.folded").stacks == {("scripted_work",): sampled * MS}
    assert len(folder.rings()) == 3


@pytest.mark.parametrize("renamed", ["window.new", "checkpoint.new"])
def test_killing_the_exporter_at_each_rename_of_a_commit_loses_nothing(
    folder, harness, tmp_path, renamed
):
    probe = ["strace", "-o", os.devnull, "true"]
    if not shutil.which("strace") or harness.run(probe, check=False).returncode:
        pytest.skip("needs strace, and leave to use it")
    calls = "?renameat,renameat2"
    strace = ["strace", "-f", "-o", os.devnull, "-P", renamed, "-e", f"inject={calls}:signal=KILL"]
    host = folder.host()
    host.do("write 5")
    host.end()
    with Receiver() as receiver:
        flags = ["--server", receiver.url, "--interval", "10ms", "-o", "all.folded"]
        assert folder.serve(*flags, program=[*strace, EXPORTER]).wait() == -signal.SIGKILL
        assert len(window_files(folder.path / "spool")) == (renamed == "checkpoint.new")
        assert len(folder.rings()) == 1
        folder.serve(*flags)
        folder.finish()
    assert receiver.total() == Folded(tmp_path / "all.folded").total_ns == 5 * MS
    assert folder.rings() == []


def test_a_long_window_is_committed_before_the_ring_overwrites_it(folder):
    with Receiver() as receiver:
        flags = ["--server", receiver.url, "--interval", "30m"]
        host = folder.host()
        exporter = folder.serve(*flags)
        batch = RING_SAMPLES // 2
        for step in range(1, 5):
            host.do(f"write {batch}")
            receiver.wait_for(lambda step=step: receiver.total() > (step - 1) * batch * MS)
        exporter.kill()
        exporter.wait()
        deliver(folder, receiver)
    assert receiver.total() == 4 * batch * MS
    assert {sample.stack for sample in receiver.samples} == {("scripted_work",)}


@pytest.mark.parametrize("server", ["up", "down"])
def test_on_a_full_disk_windows_are_delivered_or_counted_as_dropped(folder, tmp_path, server):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = 'mount -t tmpfs -o size=8k disk "$0" && exec "$@"'
    prefix = [*unshare("--mount"), "sh", "-c", mount, disk]
    if folder.harness.run([*prefix, "true"], check=False).returncode:
        pytest.skip("this machine does not allow mounting a tmpfs")
    with Receiver(listening=False) as receiver:
        exporter = folder.serve(
            "--server",
            receiver.url,
            "--spool",
            disk,
            *SHORT_STOP_TIMEOUT,
            program=[*prefix, EXPORTER],
        )
        write_windows(folder, folder.host(), [1, 2, 4, 8])
        assert len(window_files(Path(f"/proc/{exporter.pid}/root{disk}"))) == 2
        if server == "up":
            receiver.listen()
            processes.wait_until(lambda: folder.ask() == "", "the delivery")
        messages = folder.finish(status=int(server == "down"))
    assert messages.count("No space left") == 1
    down = {"waiting": 3 * MS, "disk_full": 12 * MS}
    assert counts(messages) == (down if server == "down" else {"delivered": 15 * MS})
    assert receiver.total() == counts(messages).get("delivered", 0)


def test_a_run_leaves_its_windows_for_the_next_with_that_spool(harness):
    with Receiver(listening=False) as receiver:
        flags = ["--server", receiver.url, "--spool", "not/yet/there"]
        first = harness.profile(["true"], [*flags, *SHORT_STOP_TIMEOUT])
        processes.wait_until(lambda: not harness.exporters(), "the exporter to end")
        receiver.listen()
        second = harness.profile(["true"], [*flags, "--stop-timeout", "50s"])
    assert receiver.total() == first.folded.total_ns + second.folded.total_ns
    assert first.folded.total_ns > 0


def test_a_killed_sibling_loses_nothing_from_pushes_or_files(harness):
    with Receiver(otherwise=Answer(503)) as receiver:
        flags = ["--server", receiver.url, "--interval", "50ms", "--stop-timeout", "50s"]
        loop = "while [ ! -e done ]; do :; done"
        run = harness.start_ringprof("run", *flags, "-o", "all.folded", "--", "sh", "-c", loop)

        def waiting():
            return len(list(harness.runtime_dir.glob("session-*/spool/*.window")))

        for _ in range(2):
            wanted = waiting() + 3
            processes.wait_until(lambda wanted=wanted: waiting() >= wanted, "more windows")
            processes.kill(harness.exporters())
        receiver.otherwise = ACCEPT
        (harness.folder / "done").touch()
        run.communicate()
    whole = Folded(harness.folder / "all.folded")
    assert receiver.total() == whole.total_ns > 0
    assert ("[lost]",) not in whole.stacks

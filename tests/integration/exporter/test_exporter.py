"""The exporter's pipeline: windows, faults and resources, with rings of known contents."""

import itertools
import os
import re
import shutil
import signal
from pathlib import Path

import pprof
import processes
import pytest
from exporting import MS
from folded import Folded
from harness import ASAN_RUNTIME, EXPORTER, unshare
from receiver import ACCEPT, STALL, Receiver

RING_SAMPLES = 4 * 256 * 1024 // 56  # what a scripted host's ring holds


def assert_no_overlap(receiver):
    spans = sorted((p.profile.time_nanos, p.profile.duration_nanos) for p in receiver.pushes)
    for (start, duration), (next_start, _) in itertools.pairwise(spans):
        # The digits below a millisecond only make each push's timestamp unique.
        assert start // MS + duration // MS <= next_start // MS


def write_more_than_the_ring_holds(folder, host):
    """Stays at most two batches ahead of the exporter. Returns the number of samples written."""
    for batch in range(8):
        host.do(f"write {RING_SAMPLES // 4}")
        beacon = folder.harness.folder / f"beacon-{batch}"
        beacon.write_text("not empty")
        host.do(f"publish {beacon}")
        folder.wait_for_open(beacon)
    return 8 * (RING_SAMPLES // 4)


def test_every_sample_reaches_the_server_and_the_files_once(folder, receiver, tmp_path):
    early = folder.host("early")
    early.do("write 10")
    early.end()
    folder.serve("--server", receiver.url, "--interval", "20ms", "-o", "all.pb.gz")
    late = folder.host("late")
    for step in range(1, 6):
        late.do("write 7")
        receiver.wait_for(lambda step=step: receiver.total() == (10 + 7 * step) * MS)
    assert folder.ask() == ""
    assert len(folder.rings()) == 1

    late.do("write 1")
    assert folder.finish() == ""
    whole = pprof.read(tmp_path / "all.pb.gz")
    assert whole.cpu_by(lambda s: (s.labels["service_name"], s.stack)) == {
        ("early", ("scripted_work",)): 10 * MS,
        ("late", ("scripted_work",)): 36 * MS,
    }
    assert receiver.total() == 46 * MS


def test_an_empty_run_pushes_nothing_and_writes_valid_files(folder, receiver, tmp_path):
    host = folder.host()
    folder.serve("--server", receiver.url, "--interval=10ms", "-o", "a.pb.gz", "-o", "a.folded")
    assert folder.ask() == ""
    host.end()
    folder.finish()
    assert receiver.requests == []
    assert pprof.read(tmp_path / "a.pb.gz").samples == []
    assert Folded(tmp_path / "a.folded").total_ns == 0


def test_each_bad_ring_gets_one_message_and_spoils_no_other(folder, tmp_path):
    host = folder.host()
    host.do("write 5")
    good = folder.rings()[0].read_bytes()
    bad = {
        "empty": (b"", "not a ring"),
        "text": (b"hello" * 1000, "not a ring"),
        "short": (good[:5000], "cut short"),
        "newer": (good[:8] + b"\x63" + good[9:], "newer release"),
        "geometry": (good[:72] + b"\xff" * 8 + good[80:], "damaged"),
    }
    for name, (content, _) in bad.items():
        (folder.path / f"{name}.ring").write_bytes(content)
    os.mkfifo(folder.path / "fifo.ring")
    (folder.path / "folder.ring").mkdir()
    (folder.path / "link.ring").symlink_to(folder.path / "newer.ring")
    bad |= dict.fromkeys(("fifo", "folder", "link"), (None, "not a ring"))

    folder.serve("-o", "all.folded")
    assert folder.ask() == folder.ask() == ""
    messages = folder.finish().splitlines()
    assert len(messages) == len(bad)
    for name, (_, cause) in bad.items():
        assert any(f"/{name}.ring" in line and cause in line for line in messages), name
    assert Folded(tmp_path / "all.folded").stacks == {("scripted_work",): 5 * MS}


def test_a_stalled_server_does_not_stop_draining(folder):
    with Receiver(otherwise=STALL) as receiver:
        folder.serve("--server", receiver.url, "--interval", "20ms", "--push-timeout", "1s")
        host = folder.host()
        host.do("write 1")
        receiver.wait_for(lambda: receiver.requests)
        written = 1 + write_more_than_the_ring_holds(folder, host)
        receiver.otherwise = ACCEPT
        folder.finish()
        assert receiver.total() == written * MS
        assert {sample.stack for sample in receiver.samples} == {("scripted_work",)}
        assert_no_overlap(receiver)


def test_a_stalled_symbolizer_does_not_stop_draining_or_fill_the_tmpfs(folder, receiver):
    folder.serve("--server", receiver.url, "--interval", "20ms")
    host = folder.host()
    host.do("write 1")
    receiver.wait_for(receiver.total)
    workers = processes.descendants(folder.exporter.pid)
    assert workers
    for pid in workers:
        os.kill(pid, signal.SIGSTOP)

    written = 1 + write_more_than_the_ring_holds(folder, host)
    for _ in range(30):
        host.do("spawn 10")
        processes.wait_until(lambda: len(folder.rings()) < 260, "dead rings to go", timeout=10)
    processes.kill(workers)
    folder.finish()
    assert receiver.total() == (written + 300) * MS
    assert not any("[lost]" in sample.stack for sample in receiver.samples)
    assert_no_overlap(receiver)


def test_a_stopped_exporter_counts_what_it_missed_and_carries_on(folder, receiver):
    exporter = folder.serve("--server", receiver.url, "--interval", "20ms")
    host = folder.host()
    host.do("write 1")
    receiver.wait_for(receiver.total)
    exporter.send_signal(signal.SIGSTOP)
    processes.wait_until(lambda: processes.state(exporter.pid) == "T")
    host.do(f"write {2 * RING_SAMPLES}")
    for name in (signal.SIGCONT, signal.SIGHUP, signal.SIGPIPE):
        exporter.send_signal(name)

    receiver.wait_for(lambda: receiver.total() == (1 + 2 * RING_SAMPLES) * MS)
    lost = sum(sample.cpu for sample in receiver.samples if sample.stack == ("[lost]",))
    assert lost == pytest.approx(RING_SAMPLES * MS, rel=0.01)
    folder.finish()
    assert_no_overlap(receiver)


@pytest.mark.parametrize("checkpoint", ["kept", "damaged"])
def test_a_killed_exporters_successor_sends_nothing_twice(folder, receiver, tmp_path, checkpoint):
    flags = ["--server", receiver.url, "-o", "all.folded"]
    host = folder.host()
    host.do("write 100")
    first = folder.serve(*flags)
    assert folder.ask() == ""
    host.do("write 20")
    first.kill()
    first.wait()
    if checkpoint == "damaged":
        (folder.path / "checkpoint").write_bytes(b"")

    folder.serve(*flags)
    assert folder.ask() == ""
    host.do("write 3")
    assert "exporter" in folder.finish()
    fresh = 23 if checkpoint == "kept" else 3
    assert receiver.total() == (100 + fresh) * MS
    skipped = {("[lost]",): 120 * MS, ("scripted_work",): 3 * MS}
    whole = {("scripted_work",): 123 * MS}
    assert Folded(tmp_path / "all.folded").stacks == (whole if checkpoint == "kept" else skipped)
    assert_no_overlap(receiver)


def test_an_orderly_restart_loses_nothing_and_logs_nothing(folder, receiver):
    host = folder.host()
    for _ in range(3):
        host.do("write 5")
        folder.serve("--server", receiver.url)
        assert folder.finish() == ""
    assert receiver.total() == 15 * MS


def test_descriptors_and_memory_stay_flat_as_hosts_come_and_go(folder, receiver, tmp_path):
    exporter = folder.serve("--server", receiver.url, "--interval", "10ms", "-o", "all.folded")
    host = folder.host()

    def churn(rounds):
        for _ in range(rounds):
            host.do("spawn 10")
            processes.wait_until(lambda: len(folder.rings()) == 1, "dead rings to go")
        assert folder.ask() == ""
        status = Path(f"/proc/{exporter.pid}/status").read_text()
        return len(folder.open_files()), int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    descriptors, memory_kib = churn(30)
    later_descriptors, later_memory_kib = churn(150)
    assert later_descriptors <= descriptors + 2
    if not ASAN_RUNTIME:  # ASan quarantines freed memory
        assert later_memory_kib <= memory_kib + 512
    folder.finish()
    assert receiver.total() == Folded(tmp_path / "all.folded").total_ns == 1800 * MS
    assert_no_overlap(receiver)


def test_dead_rings_close_a_long_window_early(folder, receiver):
    folder.serve("--server", receiver.url, "--interval", "1h")
    host = folder.host()
    for _ in range(30):
        host.do("spawn 10")
        processes.wait_until(lambda: len(folder.rings()) < 140, "dead rings to go")
    receiver.wait_for(receiver.total)
    folder.finish()
    assert receiver.total() == 300 * MS


def test_it_polls_where_inotify_is_used_up(folder, receiver):
    use_up = 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"'
    prefix = [*unshare("--user", "--map-root-user"), "sh", "-c", use_up, "sh"]
    if folder.harness.run([*prefix, "true"], check=False).returncode:
        pytest.skip("a user namespace may not set its limits here")
    folder.serve("--server", receiver.url, "--log-level", "info", program=[*prefix, EXPORTER])
    assert folder.ask() == ""
    host = folder.host()
    host.do("write 5")
    assert folder.ask() == ""
    assert receiver.total() == 5 * MS
    assert "polling" in folder.finish()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--dir"),
        (["--dir"], "--dir needs a value"),
        (["--dir", "rings"], "--server URL, -o FILE or --listen"),
        (["--dir", "rings", "--owner", "-1"], "--owner needs a positive number"),
        (["--dir", "rings", "--interval", "soon"], "interval"),
        (["--dir", "rings", "--colour"], "--colour"),
        (["--dir", "/dev/null/rings", "--summary"], "Not a directory"),
        (["--dir", "rings", "--summary", "--log-file", "no/such"], "log-file"),
    ],
)
def test_a_wrong_command_line_gets_one_message(harness, flags, cause):
    result = harness.run([EXPORTER, *flags], check=False)
    assert result.returncode == 2
    assert cause in result.stderr and result.stderr.count("\n") == 1


def test_a_second_exporter_is_refused(folder, harness):
    folder.serve("--summary")
    assert folder.ask() == ""
    result = harness.run([EXPORTER, "--dir", folder.path, "--summary"], check=False)
    assert result.returncode == 2 and "another exporter" in result.stderr


@pytest.mark.parametrize("change", ["removed", "replaced"])
def test_a_sidecar_that_loses_its_folder_sends_what_it_has_and_ends(folder, receiver, change):
    host = folder.host()
    exporter = folder.serve("--server", receiver.url)
    assert folder.ask() == ""
    host.do("write 7")
    old = folder.path.rename(folder.path.with_name("old"))
    if change == "removed":
        shutil.rmtree(old, ignore_errors=True)  # the exporter may be writing there
    else:
        folder.path.mkdir()
    processes.wait_until(lambda: exporter.poll() is not None, "the exporter to end")
    assert exporter.returncode == 1 and "removed or replaced" in exporter.communicate()[1]
    assert receiver.total() == 7 * MS

"""Wall time and memory in captures and rings."""

import gzip
import json
import shutil
import signal
import time

import captures
import pprof
import pytest
from exact_heaps import blocks, hoarder, kept, pushed_inuse
from exporting import Folder
from folded import Folded
from harness import SOURCE
from receiver import Receiver

FORMATS = SOURCE / "tests/formats"


def replayed(harness, *arguments):
    result = harness.ringprof("replay", "-q", "--profile", "heap", "-o", "r.pb.gz", *arguments)
    assert result.stderr == ""
    return kept(harness.folder / "r.pb.gz")


def record(harness):
    """Makes h.rcap and live.*, and returns a timestamp after each of two heap readings."""
    folder = Folder(harness)
    folder.serve("--interval", "1h", "-o", "h.rcap", "-o", "live.folded")
    host = hoarder(folder, "cpu,heap,wall")
    moments = []
    for orders in (["tag a", "keep 5", "nap 30"], ["tag b", "keep 3", "churn 9"]):
        for order in orders:
            host.do(order)
        assert folder.ask() == ""
        moments.append(f"@{time.time():.6f}")
    host.do("release 6")
    host.end()
    folder.finish()
    return moments


def test_a_capture_gives_every_type_as_the_live_run_did(harness):
    record(harness)
    harness.ringprof("replay", "h.rcap", "h.rcap", "-o", "again.folded")
    files = sorted(harness.folder.glob("live*.folded"))
    assert len(files) == 6
    for live in files:
        again = live.with_name(live.name.replace("live", "again"))
        assert Folded(again).stacks == Folded(live).stacks != {}

    facts = captures.inspect(harness, "h.rcap")
    assert facts["profiles"] == ["cpu", "wall", "heap"]
    assert (facts["alloc"]["objects"], facts["inuse"]["bytes"]) == (17, 2000)
    assert facts["wall"]["ns"] == Folded(harness.folder / "live.wall.folded").total_ns
    assert "In use:     1.95KiB in 2 objects" in harness.ringprof("inspect", "h.rcap").stdout


def test_filters_pick_the_allocations_in_range_and_the_last_heap_reading(harness):
    first, second = record(harness)
    for flags, expected in [
        ([], (8, 2)),
        (["--to", first], (5, 5)),
        (["--from", first, "--to", second], (3, 8)),
        (["--from", second], (0, 2)),
        (["--tag", "phase=b"], (3, 0)),
        (["--tag", "phase=b", "--to", second], (3, 3)),
    ]:
        assert replayed(harness, "h.rcap", *flags, "-o", "part.rcap") == expected, flags
        assert replayed(harness, "part.rcap") == expected, flags
        assert replayed(harness, "part.rcap", "h.rcap") == (8, 2), flags


def test_replay_pushes_one_heap_reading_an_interval(harness):
    record(harness)
    with Receiver() as receiver:
        harness.ringprof("replay", "h.rcap", "--server", receiver.url, "--interval", "20m")
    assert (blocks(receiver.samples, "alloc"), pushed_inuse(receiver)) == (8, [2])
    assert {push.labels["__name__"] for push in receiver.pushes} == {
        "process_cpu",
        "wall",
        "memory",
    }


def test_an_overrun_ring_of_a_killed_host_and_a_diff_with_its_past(harness):
    folder = Folder(harness)
    harness.env["RINGPROF_RING_MAX"] = "1MiB"
    host = hoarder(folder)
    host.do("keep 5")
    [ring] = folder.rings()
    harness.ringprof("replay", shutil.copy(ring, harness.folder), "-o", "before.pb.gz")
    host.do("keep 2")
    host.do("churn 30000")
    host.process.send_signal(signal.SIGKILL)
    host.process.wait()

    assert replayed(harness, ring)[1] == 7
    samples = pprof.read(harness.folder / "r.pb.gz").samples
    counts = [blocks(samples, "alloc", site) for site in ("[lost]", "keep_blocks", "churn_blocks")]
    assert counts[0] > 0 and sum(counts) == 30007

    table = harness.ringprof("diff", "before.pb.gz", ring).stdout
    assert "Memory in use: 4.88KiB before, 6.84KiB after" in table
    assert ["+1.95KiB", "4.88KiB", "6.84KiB", "+40.0%", "keep_blocks"] in map(
        str.split, table.splitlines()
    )
    table = harness.ringprof("diff", "--type", "alloc_objects", "before.pb.gz", ring).stdout
    assert "Allocated objects: 5 before, 30007 after" in table
    refusal = harness.ringprof("diff", "--type=wall", "before.pb.gz", ring, check=False)
    assert refusal.returncode == 1 and "before.pb.gz has none" in refusal.stderr


def unpack_as_old(harness, name):
    data = (FORMATS / name).read_bytes()
    (harness.folder / "old").write_bytes(gzip.decompress(data) if name.endswith(".gz") else data)


@pytest.mark.parametrize("name", ["version-1-types.rcap", "version-1-types.ring.gz"])
def test_files_of_version_1_with_every_type_open(harness, name):
    unpack_as_old(harness, name)
    facts = captures.inspect(harness, "old")
    assert facts["profiles"] == ["cpu", "wall", "heap"] and facts["wall"]["ns"] > 200e6
    assert [facts[each]["bytes"] for each in ("alloc", "inuse")] == [12_000, 3000]
    harness.ringprof("replay", "old", "--profile", "heap", "-o", "old.folded")
    assert Folded(harness.folder / "old.folded").total_ns == 3000
    assert name.endswith(".gz") or replayed(harness, "old") == (5, 3)


@pytest.mark.parametrize("name", ["version-1-extras.rcap", "version-1-extras.ring.gz"])
def test_files_of_version_1_with_names_figures_and_a_dump_open(harness, name):
    unpack_as_old(harness, name)
    harness.ringprof("replay", "old", "-o", "old.folded")
    folded = Folded(harness.folder / "old.folded")
    assert folded.inclusive_ns("outer") == folded.inclusive_ns("inner") == 140_937_336
    assert Folded(harness.folder / "old.inuse_space.folded").total_ns == 86_448
    [host] = json.loads(harness.ringprof("memory", "old", "--json").stdout)["hosts"]
    assert host["allocator"]["comparable"]["allocated_bytes"] == 366_208
    assert host["smaps"]["rss_bytes"] == 5_828_608

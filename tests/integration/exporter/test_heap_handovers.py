"""A heap that passes to a new ring, a child or a new exporter counts once, in every output."""

import pprof
import pytest
from exact_heaps import HOARDER, blocks, hoarder, kept, pushed_inuse
from exporting import Folder, Host
from harness import LIBRARY, RINGPROF, preload
from heap_profiles import allocator_environment, at_site, needs_hooks, totals
from memory_reports import KEEPER
from processes import wait_until
from receiver import Receiver


def serve(folder, receiver, *flags):
    folder.serve("--server", receiver.url, "--interval", "30m", "-o", "h.pb.gz", *flags)
    assert folder.ask() == ""


def start_embedded_host(folder):
    host = hoarder(folder, preloaded=False)
    host.do("start")
    return host


def kill(folder):
    folder.exporter.kill()
    folder.exporter.wait()


@pytest.mark.parametrize("exporter", ["early", "late"])
@pytest.mark.parametrize("last_order", ["nothing", "stop"])
def test_a_second_start_inherits_the_live_heap(harness, receiver, exporter, last_order):
    folder = Folder(harness)
    if exporter == "early":
        serve(folder, receiver, "-o", "h.rcap")
    host, other = start_embedded_host(folder), start_embedded_host(folder)
    for order in ("keep 100", "stop"):
        other.do(order)
    for order in ("keep 5", "stop", "start", "keep 2", "stop", "release 4", "start", last_order):
        host.do(order)
        assert exporter == "late" or folder.ask() == ""
    if exporter == "late":
        harness.ringprof("replay", *folder.rings(), "-o", "rings.pb.gz")
        assert kept(harness.folder / "rings.pb.gz") == (107, 103)
        serve(folder, receiver, "-o", "h.rcap")
    folder.finish()
    assert (blocks(receiver.samples, "alloc"), pushed_inuse(receiver)) == (107, [103])
    with Receiver() as again:
        flags = ["--server", again.url, "--interval", "30m", "-o", "replayed.pb.gz"]
        harness.ringprof("replay", "h.rcap", *flags)
    assert pushed_inuse(again) == [103]
    assert kept(harness.folder / "h.pb.gz") == kept(harness.folder / "replayed.pb.gz") == (107, 103)


def test_a_restarted_exporter_knows_that_a_second_start_inherits_the_heap(harness, receiver):
    folder = Folder(harness)
    serve(folder, receiver)
    host = start_embedded_host(folder)
    for order, expected in [
        ("keep 5", 5),
        ("stop", 5),
        ("release 2", 5),
        ("start", 3),
        ("stop", 3),
    ]:
        host.do(order)
        assert folder.ask() == ""
        kill(folder)
        serve(folder, receiver)
        assert kept(harness.folder / "h.pb.gz") == (5, expected), order


def test_a_parent_that_exits_early_is_not_counted_beside_its_child(harness, receiver):
    folder = Folder(harness)
    serve(folder, receiver)
    host = hoarder(folder)
    for order in ("keep 10", "daemon"):
        host.do(order)
    host.process.wait()
    assert folder.ask() == ""
    folder.finish()
    assert (kept(harness.folder / "h.pb.gz"), pushed_inuse(receiver)) == ((10, 10), [10])


@needs_hooks
def test_a_command_that_leaves_a_daemon_counts_its_heap_once(harness, receiver):
    flags = ["--profile", "heap", "--heap-interval", 1, "--server", receiver.url]
    host = Host(harness, [RINGPROF, "run", "-q", *flags, "--interval", "30m", "--", HOARDER])
    for order in ("keep 10", "daemon"):
        host.do(order)
    assert host.process.wait() == 0
    host.end()
    wait_until(lambda: not harness.exporters(), "the exporter to end")
    assert pushed_inuse(receiver) == [10]


@needs_hooks
@pytest.mark.parametrize("backend", ["sampler", "jemalloc"])
def test_exporters_that_come_late_and_are_killed_count_each_block_once(harness, receiver, backend):
    folder = Folder(harness)
    hooks = LIBRARY.with_name("libringprof-heap.so") if backend == "sampler" else LIBRARY
    env = {
        "LD_PRELOAD": f"{hooks}:{allocator_environment('jemalloc')['LD_PRELOAD']}",
        "MALLOC_CONF": "prof:true,prof_accum:true,lg_prof_sample:0"
        if backend == "jemalloc"
        else "",
        "RINGPROF_SIDECAR": folder.path,
        "RINGPROF_PROFILE": "heap",
        "RINGPROF_HEAP_BACKEND": backend,
        "RINGPROF_HEAP_INTERVAL": 1,
    }
    host = Host(harness, [KEEPER], env=preload(LIBRARY) | env)
    host.do("keep 10 4096")
    serve(folder, receiver)
    host.do("ringprof_flush")
    host.do("keep 200 4096")
    kill(folder)
    host.do("keep 3000 4096")
    print("ringprof_flush", file=host.process.stdin, flush=True)  # only to trigger a dump
    assert "no exporter" in host.process.stdout.readline()
    serve(folder, receiver)
    host.do("keep 4 4096")
    host.end()
    folder.finish()

    profile = pprof.read(harness.folder / "h.pb.gz")
    found, lost = at_site(profile, "kept_block"), at_site(profile, "[lost]")
    assert found.live == (3214, 3214 * 4096)
    # Only the killed exporter knew what each of jemalloc's stacks had allocated before.
    assert found.alloc_objects >= 14 if backend == "jemalloc" else lost.alloc_objects == 0
    assert 3214 <= found.alloc_objects + lost.alloc_objects < 3214 + 20
    for name, total in totals(profile.samples)._asdict().items():
        assert sum(each.values.get(name, 0) for each in receiver.samples) == total, name

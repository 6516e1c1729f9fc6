"""Wall time and memory, from a ring to files, the server and the control endpoints."""

import json
import urllib.error
import urllib.request

import pprof
import pytest
import sidecars
from exact_heaps import BLOCK, HOARDER, blocks, hoarder, kept, pushed_inuse
from exporting import Folder
from folded import Folded
from harness import ASAN_RUNTIME, unshare
from processes import wait_until
from receiver import Answer, Receiver
from sidecars import sidecar_fixture  # noqa: F401 (a fixture)

MEMORY_TYPES = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
]
needs_hooks = pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer has its own malloc")


def run(harness, kinds, orders, *flags):
    flags = ["--profile", kinds, "--heap-interval", 1, *flags]
    return harness.ringprof("run", *flags, "--", HOARDER, input=orders)


@needs_hooks
def test_one_kind_gets_the_name_given_and_four_sample_types(harness):
    result = run(harness, "heap", "keep 5\nchurn 7\nrelease 2\n", "-o", "h.pb.gz")
    profile = pprof.read(harness.folder / "h.pb.gz")
    assert [path.name for path in harness.folder.iterdir()] == ["h.pb.gz"]
    assert (profile.sample_types, profile.default_sample_type) == (MEMORY_TYPES, "inuse_space")
    assert (profile.period_type, profile.period) == (("space", "bytes"), 1)
    rows = {each.stack[0]: list(each.values.values()) for each in profile.samples}
    assert rows["keep_blocks"] == [5, 5000, 3, 3000] and rows["churn_blocks"] == [7, 7000, 0, 0]
    assert "[unsampled]" not in rows and "CPU time" not in result.stderr


@needs_hooks
def test_several_kinds_get_a_file_each_and_a_summary_each(harness):
    outputs = ["-o", "p.pb.gz", "-o", "p.folded", "-o", "p.speedscope.json"]
    result = run(harness, "cpu,heap,wall", "keep 5\nrelease 2\nnap 300\n", *outputs)
    folded = {"inuse_space": 3000, "inuse_objects": 3, "alloc_space": 5000, "alloc_objects": 5}
    for name, value in folded.items():
        assert Folded(harness.folder / f"p.{name}.folded").self_ns("keep_blocks") == value
    assert Folded(harness.folder / "p.wall.folded").inclusive_ns("nap") > 100e6
    assert Folded(harness.folder / "p.folded").inclusive_ns("nap") < 50e6
    assert pprof.read(harness.folder / "p.pb.gz").sample_types[1] == ("cpu", "nanoseconds")
    assert pprof.read(harness.folder / "p.wall.pb.gz").period_type == ("wall", "nanoseconds")
    assert kept(harness.folder / "p.heap.pb.gz") == (5, 3)

    views = json.loads((harness.folder / "p.speedscope.json").read_text())["profiles"]
    units = {view["name"]: view["unit"] for view in views}
    assert units.items() >= {("Wall time", "nanoseconds"), ("Memory in use", "bytes")}
    assert units["Allocated objects"] == "none"
    for path in harness.folder.iterdir():
        assert f"wrote {path}" in result.stderr or f"wrote {path.name}" in result.stderr
    for words in ("of CPU time", "of wall time", " allocated, ", " in use at the end, "):
        assert words in result.stderr


def test_flushes_update_files_and_the_live_heap_is_pushed_once(harness):
    folder, path = Folder(harness), harness.folder / "h.pb.gz"
    with Receiver() as receiver:
        folder.serve("--server", receiver.url, "--interval", "30m", "-o", path)
        host = hoarder(folder)
        for order, expected in [("keep 5", (5, 5)), ("nothing", (5, 5)), ("release 5", (5, 0))]:
            host.do(order)
            assert folder.ask() == ""
            assert kept(path) == expected
        host.do("keep 2")
        host.end()
        assert folder.ask() == ""
        folder.finish()
    assert kept(path) == (7, 2)
    assert (blocks(receiver.samples, "alloc"), pushed_inuse(receiver)) == (7, [2])
    assert {push.labels["__name__"] for push in receiver.pushes} == {"memory"}


def test_early_commits_neither_repeat_nor_delay_heap_readings(harness):
    folder = Folder(harness)
    with Receiver() as receiver:
        folder.serve("--server", receiver.url, "--interval", "1s")
        host = hoarder(folder)
        host.do("keep 4")
        wait_until(
            lambda: host.do("churn 6000") or len(pushed_inuse(receiver)) >= 3, "heap readings"
        )
        folder.finish()
    assert set(pushed_inuse(receiver)) == {4}
    times = sorted(p.profile.time_nanos for p in receiver.pushes if blocks(p.samples, "inuse"))
    assert times[-1] - times[0] > (len(times) - 2) * 1e9
    assert len(receiver.pushes) > 2 * len(times), "no window was committed early"


def test_an_exporter_that_starts_late_and_is_killed_counts_everything_once(harness):
    folder, path = Folder(harness), harness.folder / "h.pb.gz"
    ended, lasting = hoarder(folder), hoarder(folder)
    ended.do("keep 100")
    ended.end()
    lasting.do("keep 5")
    rings = {ring: ring.read_bytes() for ring in folder.rings()}
    folder.serve("--interval", "1h", "-o", path)
    assert folder.ask() == ""
    folder.exporter.kill()
    folder.exporter.wait()
    # As if it had died before it could remove the ring that it had finished.
    [dead] = rings.keys() - set(folder.rings())
    dead.write_bytes(rings[dead])

    lasting.do("release 2")
    folder.serve("--interval", "1h", "-o", path)
    assert folder.ask() == ""
    assert kept(path) == (105, 103)


@pytest.mark.parametrize(("flushes", "labels"), [(False, "pid"), (False, ""), (True, "")])
def test_what_children_inherit_counts_once(harness, flushes, labels):
    folder, path = Folder(harness), harness.folder / "h.pb.gz"
    harness.env["RINGPROF_LABELS"] = labels
    with Receiver() as receiver:
        folder.serve("--server", receiver.url, "--interval", "30m", "-o", path, "-o", "h.rcap")
        host = hoarder(folder)
        host.do("keep 10")
        for _ in range(2):
            host.do("fork 2")
            assert not flushes or folder.ask() == ""
        folder.finish()
    expected = 50 if labels else 10  # with a pid label, each process shows its whole heap
    harness.ringprof("replay", "h.rcap", "-o", "replayed.pb.gz")
    for samples in (
        pprof.read(path).samples,
        pprof.read(harness.folder / "replayed.pb.gz").samples,
        receiver.samples,
    ):
        assert (blocks(samples, "alloc"), blocks(samples, "inuse")) == (10, expected)
        assert blocks(samples, "inuse", "child_block") == 4


def test_exec_empties_the_live_heap(harness):
    folder, path = Folder(harness), harness.folder / "h.pb.gz"
    host = hoarder(folder)
    for order in ("keep 10", "exec", "keep 1"):
        host.do(order)
    harness.ringprof("replay", *folder.rings(), "-o", "replayed.pb.gz")
    folder.serve("-o", path)
    folder.finish()
    assert kept(path) == kept(harness.folder / "replayed.pb.gz") == (11, 1)


def test_the_endpoints_top_and_status(harness):
    folder = Folder(harness)
    folder.serve("--listen", "0")
    host = hoarder(folder, "heap,wall", "shop")
    host.do("keep 5")
    host.do("release 1")

    def ask(*command):
        result = harness.ringprof(*command, "--json", "--dir", folder.path, check=False)
        return result.returncode == 0 and json.loads(result.stdout)

    def get(path):
        with urllib.request.urlopen(f"http://{status['listen']}{path}", timeout=60) as answer:
            return answer.read()

    status = wait_until(lambda: (now := ask("status")) and now["hosts"] and now, "the host")
    assert status["hosts"][0]["profiles"] == ["wall", "heap"]
    assert (status["cpu_seconds"], status["alloc"]["bytes"]) == (0, 5 * BLOCK)
    assert b"ringprof_profiled_alloc_bytes_total 5000\n" in get("/metrics")

    heap = pprof.Profile(get("/debug/pprof/heap"))
    assert (heap.sample_types, blocks(heap.samples, "inuse")) == (MEMORY_TYPES, 4)
    for order in ("tag a", "keep 2", "tag b", "churn 3"):
        host.do(order)
    for path, opens_with in [("heap?gc=1&debug=0", "inuse_space"), ("allocs", "alloc_space")]:
        whole = pprof.Profile(get(f"/debug/pprof/{path}"))
        assert (whole.default_sample_type, blocks(whole.samples, "alloc")) == (opens_with, 7)
        assert blocks(whole.samples, "alloc", "churn_blocks") == 3
        assert blocks(whole.samples, "inuse") == 6
    host.do("release 2")
    with pytest.raises(urllib.error.HTTPError, match="400"):
        get("/debug/pprof/heap?debug=1")
    allocs = pprof.Profile(get("/debug/pprof/allocs?seconds=0.1"))
    assert (allocs.default_sample_type, blocks(allocs.samples, "alloc")) == ("alloc_space", 0)
    wait_until(lambda: pprof.Profile(get("/debug/pprof/wall?seconds=0.5")).total("wall"), "time")
    with pytest.raises(urllib.error.HTTPError) as refusal:
        get("/debug/pprof/heap?app=other")
    assert refusal.value.code == 404 and b"--profile heap" in refusal.value.read()

    assert ask("top", "--seconds", "0.1")["type"] == "wall"
    top = ["top", "--seconds", "0.1", "--dir", folder.path, "--type"]
    table = harness.ringprof(*top, "inuse_space").stdout
    assert "3.91KiB in use" in table and "3.91KiB  keep_blocks" in table
    assert "--profile cpu" in harness.ringprof(*top, "cpu", check=False).stderr


def test_rules_reach_every_type_and_merged_stacks_add_up(harness):
    folder = Folder(harness)
    rules = ["--rule", "rename *_block* -> keep_blocks", "--rule", "rename nap -> doze"]
    rules += ["--rule", "drop-tag phase"]
    with Receiver() as receiver:
        folder.serve("--server", receiver.url, "--interval", "30m", "-o", "p.pb.gz", *rules)
        host = hoarder(folder, "heap,wall")
        for order in ("tag a", "keep 5", "tag b", "keep 2", "churn 30", "fork 2", "nap 300"):
            host.do(order)
        host.end()
        folder.finish()
    filed = [s for n in ("p.pb.gz", "p.heap.pb.gz") for s in pprof.read(harness.folder / n).samples]
    for samples in (filed, receiver.samples):
        assert (blocks(samples, "alloc"), blocks(samples, "inuse")) == (39, 9)
        names = {name for each in samples for name in (*each.stack, *each.labels)}
        assert "doze" in names and not names & {"nap", "phase", "churn_blocks"}


def test_a_sidecar_in_other_namespaces(harness, sidecar):
    apart = unshare("--pid", "--fork", "--mount-proc")
    sidecar.serve(prefix=apart)
    host = sidecar.host([HOARDER], apart, profile="heap,wall", heap_interval=1)
    host.do("keep 100")
    # The helper thread answers only after it has sent the module files, which an exec would
    # interrupt.
    assert sidecars.call(next(sidecar.path.glob("*.ring")), sidecars.RESUME) == 0
    sidecar.flush()
    for order in ("exec", "keep 5", "release 2", "fork 2", "nap 300"):
        host.do(order)
    host.end()
    wall = sidecar.finish()
    assert sum(each.values["wall"] for each in wall.samples if "nap" in each.stack) > 100e6
    assert kept(sidecar.output.with_name("profile.heap.pb.gz")) == (105, 3)


def test_undelivered_profiles_are_counted_by_type_also_from_the_spool(harness):
    folder = Folder(harness)
    flags = ["--interval", "30m", "--listen", "0"]
    with Receiver(listening=False, otherwise=Answer(400)) as receiver:
        host = hoarder(folder, "heap,wall")
        for order in ("keep 5", "nap 100"):
            host.do(order)
        host.end()
        folder.serve("--server", receiver.url, *flags, "--stop-timeout", "1s")
        assert "3 profiles (1 of wall time, 2 of memory) did not reach" in folder.finish(1)
        receiver.listen()
        folder.serve("--server", receiver.url, *flags)
        folder.ask()
        status = json.loads(harness.ringprof("status", "--json", "--dir", folder.path).stdout)
        with urllib.request.urlopen(f"http://{status['listen']}/metrics", timeout=60) as answer:
            metrics = answer.read()
    assert b'ringprof_dropped_memory_requests_total{cause="refused"} 2\n' in metrics
    assert b'ringprof_dropped_wall_requests_total{cause="refused"} 1\n' in metrics

"""jemalloc's own profiler as the heap profile's source, with Debian's libjemalloc."""

import gzip
import os
import re
import signal
import time

import pprof
import processes
import pytest
from exporting import Host
from harness import LIBRARY, unshare, workload
from heap_profiles import (
    allocator_environment,
    assert_not_throttled,
    at_site,
    profile_heap,
    totals,
    within_sampling_error,
)
from memory_reports import KEEPER, at_least, needs_own_allocator, report_when, reports, run_keeper
from receiver import Receiver
from sidecars import sidecar_fixture  # noqa: F401 (a fixture)

pytestmark = needs_own_allocator

BACKEND = ["--heap-backend", "jemalloc"]
EXACT = "prof_accum:true,lg_prof_sample:0"
WITH_JEMALLOC = workload("memory/keeper-with-jemalloc")
needs_static_jemalloc = pytest.mark.skipif(
    not WITH_JEMALLOC.exists(), reason="libjemalloc-dev is not installed"
)


def on_jemalloc(options=None):
    return {**allocator_environment("jemalloc"), "MALLOC_CONF": options}


def profile(harness, orders, options, flags=(), **more):
    more.setdefault("interval", 512 * 1024)
    lines = "".join(f"{order}\n" for order in orders)
    env = on_jemalloc(options)
    return profile_heap(harness, [KEEPER], flags=[*BACKEND, *flags], input=lines, env=env, **more)


def site(blocks, size, live=None):
    live = blocks if live is None else live
    return blocks, blocks * size, live, live * size


def answer(host, order):
    print(order, file=host.process.stdin, flush=True)
    return host.process.stdout.readline()


def test_every_site_is_exact_when_everything_is_sampled(harness):
    plugin = workload("memory/libplugin.so")
    orders = ["keep 300 4096", "other 50 64", "churn 700 1024", f"plugin {plugin}"]
    result = profile(harness, orders, "prof_accum:true", ["-o", "all.rcap"], interval=1)
    assert at_site(result.profile, "kept_block") == site(300, 4096)
    assert at_site(result.profile, "other_block") == site(50, 64)
    assert at_site(result.profile, "passing_block") == site(700, 1024, live=0)
    assert at_site(result.profile, "plugins_block") == site(100, 4096)
    assert all("main" in s.stack for s in result.profile.samples if s.stack[0] == "kept_block")
    assert result.stderr == ""

    assert harness.ringprof("replay", "-q", "all.rcap", "-o", "again.pb.gz").stderr == ""
    assert totals(pprof.read(harness.folder / "again.pb.gz").samples) == totals(
        result.profile.samples
    )


@pytest.mark.parametrize("unbias", ["true", "false"])
def test_both_heap_backends_agree_with_each_other_and_the_truth(harness, unbias):
    interval = 8192
    orders = ["keep 100000 128", "other 800 16384", "churn 30000 1024"]
    theirs = profile(harness, orders, f"prof_accum:true,prof_unbias:{unbias}", interval=interval)
    # Split the same work over five runs, since all at once it would make the sampler throttle.
    fifth = "keep 20000 128\nother 160 16384\nchurn 6000 1024\n"
    ours = [
        profile_heap(harness, [KEEPER], interval, input=fifth, env=on_jemalloc()).profile
        for _ in range(5)
    ]
    for each in ours:
        assert_not_throttled(each)
    truth = {
        "kept_block": (128, site(100000, 128)),
        "other_block": (16384, site(800, 16384)),
        "passing_block": (1024, site(30000, 1024, live=0)),
    }
    for name, (size, (_, allocated, _, live)) in truth.items():
        found = at_site(theirs.profile, name)
        ours_found = sum(at_site(each, name).alloc_space for each in ours)
        assert found.alloc_space == within_sampling_error(allocated, interval)
        assert found.inuse_space == within_sampling_error(live, interval)
        assert found.alloc_objects * size == within_sampling_error(allocated, interval)
        assert found.alloc_space - ours_found + allocated == within_sampling_error(
            allocated, 2 * interval
        )
    assert theirs.profile.period == interval


def test_without_prof_accum_only_the_live_heap_is_shown_with_a_warning(harness):
    flags = ["--depth", "2", "-o", "h.rcap"]
    result = profile(harness, ["keep 30 4096"], "lg_prof_sample:0", flags)
    assert at_site(result.profile, "kept_block") == (0, 0, 30, 30 * 4096)
    assert {s.stack[-1] for s in result.profile.samples if "kept_block" in s.stack} == {
        "[truncated]"
    }
    assert result.stderr.count("prof_accum:true") == 1
    replayed = harness.ringprof("replay", "h.rcap")
    assert "allocated is unknown" in replayed.stderr
    assert "allocated" not in replayed.stdout and "in use at the end" in replayed.stdout


def test_run_keeps_the_users_options_and_allows_a_wrapper_without_jemalloc(harness):
    library = allocator_environment("jemalloc")["LD_PRELOAD"]
    script = f'echo "$MALLOC_CONF $_RJEM_MALLOC_CONF"; LD_PRELOAD="$LD_PRELOAD:{library}" "$0"'
    flags = [*BACKEND, "-q", "-o", "p.pb.gz", "--heap-interval", "1000"]
    env = {"MALLOC_CONF": "narenas:2,prof_accum:true,\n"}
    command = ["sh", "-c", script, KEEPER]
    result = harness.ringprof("run", *flags, "--", *command, env=env, input="keep 100 4096\n")
    ours = "prof:true,lg_prof_sample:10"
    assert result.stdout == f"narenas:2,prof_accum:true,{ours} {ours}\nok\n"
    assert result.stderr == ""
    assert at_site(pprof.read(harness.folder / "p.heap.pb.gz"), "kept_block").inuse_space > 0


def test_run_says_when_no_process_has_jemalloc_and_still_profiles_cpu(harness):
    result = harness.profile([workload("burn"), 50], BACKEND)
    assert result.stderr.count("jemalloc is absent") == 1 and "LD_PRELOAD" in result.stderr
    assert result.folded.total_ns > 0


def embedder(harness, env, program=KEEPER):
    settings = {"RINGPROF_HEAP_BACKEND": "jemalloc", "RINGPROF_PROFILE": "heap"}
    host = Host(harness, [program], env={**settings, "RINGPROF_OUTPUT": "out.pb.gz", **env})
    host.do(f"load {LIBRARY}")
    return host


def written(harness, function):
    return at_site(pprof.read(harness.folder / "out.pb.gz"), function)


def test_start_distinguishes_absent_unsupported_and_inactive_jemalloc_profiling(harness):
    host = embedder(harness, {})
    assert "jemalloc is absent" in answer(host, "start")
    host.do("register one without profiling")
    assert "built without profiling" in answer(host, "start")
    words = answer(embedder(harness, on_jemalloc()), "start")
    assert "not activated" in words and "MALLOC_CONF=prof:true" in words
    assert harness.rings() == [] and harness.exporters() == []


def test_flush_pause_stop_and_a_second_start(harness):
    host = embedder(harness, on_jemalloc(f"prof:true,prof_active:false,{EXACT}"))
    for order in ("keep 1 4096", "start", "keep 10 4096", "ringprof_flush"):
        host.do(order)
    assert written(harness, "kept_block") == site(10, 4096)
    for order in ("ringprof_pause", "keep 100 4096", "ringprof_resume", "keep 5 4096"):
        host.do(order)
    host.do("ringprof_stop")
    assert written(harness, "kept_block") == site(15, 4096)
    for order in ("keep 1000 4096", "start", "keep 2 4096", "ringprof_stop"):
        host.do(order)
    assert written(harness, "kept_block").allocated == (2, 2 * 4096)


@needs_static_jemalloc
def test_a_jemalloc_that_is_not_exported_is_registered(harness):
    host = embedder(harness, {"MALLOC_CONF": f"prof:true,{EXACT}"}, WITH_JEMALLOC)
    assert "ringprof_jemalloc_register" in answer(host, "start")
    for order in ("register own", "start", "keep 10 4096", "ringprof_stop"):
        host.do(order)
    samples = pprof.read(harness.folder / "out.pb.gz").samples
    assert totals(s for s in samples if "kept_block" in s.stack) == site(10, 4096)


@pytest.mark.parametrize("options", [EXACT, "lg_prof_sample:0"])
def test_a_forked_child_dumps_as_it_exits_and_nothing_counts_twice(harness, options):
    result = profile(harness, ["keep 20 4096", "child 7 4096"], options)
    for name, blocks in (("childs_block", 7), ("kept_block", 20)):
        found = at_site(result.profile, name)
        assert found.live == (blocks, blocks * 4096)
        assert found.allocated == (found.live if options == EXACT else (0, 0))


@pytest.mark.parametrize("end", ["", "leave\n"], ids=["exit", "last_thread"])
def test_a_host_whose_first_thread_has_ended(harness, end):
    flags = [*BACKEND, "-o", "run.rcap"]
    orders = "ringprof_flush\nkeep 20 4096\n" + end
    result = profile_heap(harness, [KEEPER, "x"], flags=flags, input=orders, env=on_jemalloc(EXACT))
    assert at_site(result.profile, "kept_block") == site(20, 4096)
    assert reports(harness, "run.rcap")[0]["smaps"]["rss_bytes"] > 20 * 4096


@needs_static_jemalloc
def test_a_fork_when_jemallocs_fork_handlers_come_after_ours(harness):
    orders = "register own\nkeep 20 4096\nchild 0 0\nringprof_flush\nchild 7 4096\n"
    env = {"MALLOC_CONF": "prof_accum:true"}
    result = profile_heap(
        harness, [WITH_JEMALLOC], flags=BACKEND, input=orders, env=env, timeout=20
    )
    for name, blocks in (("kept_block", 20), ("childs_block", 7)):
        assert totals(s for s in result.profile.samples if name in s.stack).alloc_objects == blocks


def test_no_deadlock_among_cpu_samples_dumps_forks_and_loads(harness):
    forks = int(os.environ.get("RINGPROF_TEST_FORKS", "25"))
    flags = ["--rate", "1000", "--memory-interval", "10ms"]
    result = profile(
        harness, [f"storm {forks}"], "prof_accum:true", flags, interval=1, kinds="cpu,heap"
    )
    assert at_site(result.profile, "childs_block").alloc_objects == 10 * forks
    assert pprof.read(harness.folder / "heap.pb.gz").cpu_under("stir") > 0


def test_a_dump_that_never_returns_does_not_keep_the_host_from_exiting(harness):
    assert profile(harness, ["register stuck"], EXACT).stdout == "ok\n"


def test_a_filter_that_forbids_dumps_stops_dumping_without_killing_the_host(harness):
    result = profile(harness, ["ringprof_flush", "sandbox", "ringprof_flush"], EXACT)
    assert result.stdout == "ok\n" * 3 and "could not dump" in result.stderr


def test_a_filter_waits_for_the_dump_that_is_under_way(harness):
    assert profile(harness, ["sandbox_in_dump"], EXACT).stdout == "ok\n"


def test_a_dump_too_large_for_its_slot_is_truncated_and_the_rest_counted_as_lost(harness):
    result = profile(harness, ["branch 14 90"], EXACT, timeout=120)
    live = totals(result.profile.samples).inuse_objects
    assert (1 << 14) <= live < (1 << 14) + 100
    assert 0 < at_site(result.profile, "[lost]").inuse_objects < live / 2
    assert "too large for its ring" in result.stderr


def pushed(receiver, sample_type):
    kept = [s for s in receiver.samples if s.stack[0] == "kept_block"]
    assert all(s.labels["__name__"] == "memory" for s in kept if sample_type in s.values)
    return [s.values.get(sample_type, 0) for s in kept]


def test_pushes_hold_each_allocation_once_and_the_latest_live_heap(harness):
    with Receiver() as receiver:
        flags = [*BACKEND, "--server", receiver.url, "--interval", "1h", "--memory-interval", "1h"]
        host = run_keeper(harness, *flags, env=on_jemalloc(EXACT))
        for live in (10, 20):
            host.do("keep 10 4096")

            def is_pushed(live=live):
                harness.ringprof("flush", check=False)  # the exporter may still be starting
                return sum(pushed(receiver, "alloc_objects")) == live

            processes.wait_until(is_pushed, "a flush to bring a dump")
        host.end()
    assert sum(pushed(receiver, "alloc_objects")) == sum(pushed(receiver, "inuse_objects")) == 20
    assert not receiver.violations


def sidecar_host(sidecar, prefix=()):
    library = allocator_environment("jemalloc")["LD_PRELOAD"]
    variables = sidecar.variables(profile="heap", heap_backend="jemalloc", memory_interval="10ms")
    variables["LD_PRELOAD"] += f":{library}"
    variables["MALLOC_CONF"] = f"prof:true,{EXACT}"
    words = [f"{name}={value}" for name, value in variables.items()]
    return Host(sidecar.harness, [*prefix, "env", *words, KEEPER])


def test_a_sidecar_in_other_namespaces_that_starts_late_and_starts_again(harness, sidecar):
    host = sidecar_host(sidecar, unshare("--pid", "--fork", "--mount-proc"))
    host.do("keep 10 4096")
    sidecar.serve(prefix=unshare("--pid", "--fork", "--mount-proc"))
    host.do("ringprof_flush")
    assert at_site(sidecar.finish(), "kept_block") == site(10, 4096)

    host.do("keep 5 4096")
    assert "no exporter" in answer(host, "ringprof_flush")
    sidecar.serve()
    host.do("ringprof_flush")
    host.do("keep 3 4096")
    host.end()
    sidecar.flush()
    second = sidecar.finish()
    assert at_site(second, "kept_block") == site(3, 4096, live=18)
    assert 5 <= at_site(second, "[lost]").alloc_objects < 10
    assert not [path for path in sidecar.path.iterdir() if "heap" in path.name]


def test_a_killed_hosts_ring_shows_what_held_its_memory(harness, sidecar):
    host = sidecar_host(sidecar)
    host.do("keep 1000 4096")
    (ring,) = sidecar.rings()
    # A dump is dated when it ends, so only the second one from now has surely begun after the call.
    now_ms = int(time.time() * 1000)
    first = report_when(harness, at_least("pprof.captured_at_unix_ms", now_ms + 1), ring)
    later_ms = first["pprof"]["captured_at_unix_ms"] + 1
    report = report_when(harness, at_least("pprof.captured_at_unix_ms", later_ms), ring)
    assert report["capture_mode"] == "jemalloc"
    host.process.send_signal(signal.SIGKILL)
    host.process.wait()
    harness.ringprof("replay", ring, "-o", "out.pb.gz")
    assert written(harness, "kept_block") == (0, 0, 1000, 1000 * 4096)


def test_the_heap_of_a_killed_host_is_as_old_as_its_last_dump(harness, sidecar):
    sidecar.serve("-o", harness.folder / "h.rcap", "--post-mortem", harness.folder / "dead")
    host = sidecar_host(sidecar)
    host.do("keep 10 4096")
    host.do("ringprof_flush")
    host.process.send_signal(signal.SIGSTOP)
    time.sleep(0.4)
    before = time.time()
    harness.ringprof("snapshot", "--dir", sidecar.path, "-o", "s.rcap")
    sidecar.flush()
    host.process.kill()
    host.process.wait()
    sidecar.finish()
    after = time.time()

    [post_mortem] = (harness.folder / "dead").iterdir()
    dumped = reports(harness, post_mortem)[0]["pprof"]["captured_at_unix_ms"] / 1000
    ages = [re.search(r"was killed ([\d.]+) s after jemalloc's last dump", sidecar.messages)[1]]
    for path in ("h.rcap", "s.rcap", post_mortem):
        replayed = harness.ringprof("replay", path)
        ages.append(re.search(r"last read ([\d.]+) s before", replayed.stderr)[1])
        assert ("allocated is unknown" in replayed.stderr) == (path != "h.rcap")
    assert all(before - 0.06 < dumped + float(age) < after + 0.06 for age in ages), ages


@pytest.mark.parametrize("kinds", ["heap", "cpu,heap"])
def test_before_the_first_dump_the_heap_is_unknown(harness, kinds):
    def run_without_dump():
        flags = [*BACKEND, "--profile", kinds, "-o", "p.pb.gz", "-o", "p.rcap"]
        command = ["sh", "-c", "kill -9 $$"]
        (harness.folder / "p.heap.pb.gz").unlink(missing_ok=True)
        result = harness.ringprof("run", *flags, *command, env=on_jemalloc(EXACT), check=False)
        return "In use:     unknown" in harness.ringprof("inspect", "p.rcap").stdout and result

    live = processes.wait_until(run_without_dump, "a kill that comes before the first dump")
    assert "ended before jemalloc's first dump" in live.stderr
    replayed = harness.ringprof("replay", "p.rcap")
    assert "memory in use is unknown" in replayed.stderr
    for table in (live.stderr, replayed.stdout):
        assert "0B" not in table and ("of CPU time" in table) == (kinds != "heap")
    [path] = harness.folder.glob("*.pb.gz")
    assert b"inuse_objects" not in gzip.decompress(path.read_bytes())

"""Live bytes stay right, whatever happens to the blocks, the threads, the ring or the host."""

import os
import shutil
import signal
import subprocess

import pprof
import processes
import pytest
from harness import BUILD, LIBRARY, preload, workload
from heap_profiles import (
    DEFAULT_INTERVAL,
    HOOKS,
    at_site,
    heap_host,
    needs_hooks,
    profile_heap,
    totals,
    within_sampling_error,
)
from hosts import reported

pytestmark = needs_hooks


def lives(harness, *arguments, **options):
    return profile_heap(harness, heap_host("lives", *arguments), **options).profile


def without_an_exporter(harness, *arguments, **variables):
    """Runs the host, and replays the ring that it leaves."""
    folder = harness.runtime_dir / "rings"
    folder.mkdir()
    env = {"RINGPROF_SIDECAR": folder, "RINGPROF_PROFILE": "heap", "RINGPROF_HEAP_INTERVAL": 1}
    env |= preload(HOOKS, LIBRARY) | variables
    result = harness.run(heap_host("lives", *arguments), env=env, check=False)
    copies = [shutil.copy(ring, harness.folder) for ring in folder.glob("*.ring")]
    harness.ringprof("replay", *copies, "-o", "replayed.pb.gz")
    return result.returncode, pprof.read(harness.folder / "replayed.pb.gz")


def test_a_librarys_constructor_is_seen(harness):
    assert at_site(lives(harness, "early"), "before_main") == (1, 4321, 1, 4321)


def test_frees_on_other_threads(harness):
    profile = lives(harness, "traded", 2000)
    assert at_site(profile, "passing") == (16000, 1_600_000, 0, 0)
    assert at_site(profile, "trade").live == (0, 0)
    assert at_site(profile, "staying") == (8, 8000, 8, 8000)


def test_an_overrun_ring_loses_stacks_but_no_free(harness):
    status, profile = without_an_exporter(harness, "traded", 5000, RINGPROF_RING_MAX="1MiB")
    lost = at_site(profile, "[lost]")
    assert status == 0 and lost.alloc_objects > 20_000 and lost.live == (0, 0)
    assert at_site(profile, "passing").live == at_site(profile, "trade").live == (0, 0)
    assert at_site(profile, "staying").live == (8, 8000)
    # 40,000 blocks, a realloc for a quarter of them, and a few of libc's own.
    assert totals(profile.samples).alloc_objects == pytest.approx(50_000, abs=100)


def test_a_killed_hosts_ring_shows_what_held_its_memory(harness):
    status, profile = without_an_exporter(harness, "killed", 100)
    assert status == -signal.SIGKILL
    assert at_site(profile, "staying") == (8, 8000, 8, 8000)
    assert at_site(profile, "passing") == (800, 80_000, 0, 0)


def test_a_post_mortem_capture_has_the_live_heap(harness):
    folder = harness.folder / "dead"
    folder.mkdir()
    lives(harness, "killed", 100, flags=["--post-mortem", folder], check=False)
    harness.ringprof("replay", *folder.glob("*.rcap"), "-o", "dead.pb.gz")
    assert at_site(pprof.read(harness.folder / "dead.pb.gz"), "staying") == (8, 8000, 8, 8000)


def test_a_child_inherits_what_is_live(harness):
    profile = lives(harness, "forked")
    assert at_site(profile, "staying") == (10, 10_000, 7, 7000)
    assert at_site(profile, "in_child") == (1, 500, 1, 500)


def test_forking_while_other_threads_are_in_the_sampler_keeps_the_counts(harness):
    profile = lives(harness, "forked_under_load", 60)
    assert at_site(profile, "staying").live == (1, 1000)  # one block, however many share it
    assert at_site(profile, "in_child") == (1200, 120_000, 0, 0)
    # Each child may have inherited one block from each of the two threads.
    assert (
        at_site(profile, "passing").inuse_objects + at_site(profile, "churn").inuse_objects <= 120
    )


def test_threads_that_are_ending_or_were_never_registered(harness):
    profile = lives(harness, "odd_threads")
    assert at_site(profile, "in_destructor") == (10, 1000, 10, 1000)
    assert at_site(profile, "passing") == (10, 1000, 0, 0)
    assert [each.stack[1] for each in profile.samples if "staying" in each.stack] == ["on_timer"]


def test_a_tiny_stack_survives(harness):
    profile = lives(harness, "tiny_stack")
    assert at_site(profile, "staying") == (1, 1000, 1, 1000)
    assert at_site(profile, "passing") == (1, 100, 0, 0)


@pytest.mark.skipif(not os.path.exists("/proc/self/timers"), reason="the kernel lists no timers")
@pytest.mark.parametrize("interval", [1, 4096])
def test_the_stress_program_with_the_heap_on(harness, interval):
    plugins = [workload("hosts") / name for name in ("libalpha.so", "libomega.so")]
    seconds = os.environ.get("RINGPROF_TEST_STRESS_SECONDS", "1")
    command = [BUILD / "tests/stress/stress", seconds, 5000, *plugins]
    result = profile_heap(harness, command, interval, kinds="cpu,heap", timeout=240 + int(seconds))
    assert reported(result.stdout)["records"] >= 5000
    assert totals(result.profile.samples).alloc_space > 1_000_000


def test_keys_added_to_redis_show_under_the_command_that_made_them(harness):
    socket = harness.runtime_dir / "redis.sock"
    server = ["redis-server", "--port", 0, "--unixsocket", socket, "--save", ""]
    flags = ["--profile", "heap", "-o", "redis.pb.gz"]
    run = harness.start_ringprof("run", *flags, "--", *server, stdout=subprocess.DEVNULL)
    processes.wait_until(socket.exists, "redis to listen")

    def send(commands):
        harness.run(["redis-cli", "-s", socket], input="".join(commands))

    def live_under(profile, function):
        return totals(each for each in profile.samples if function in each.stack).inuse_space

    count, size = 2000, 50_000
    send(f"SETRANGE leak:{i} {size - 1} x\n" for i in range(count))
    send(f"SETBIT passing {8 * size} 1\nDEL passing\n" for _ in range(count // 4))
    harness.ringprof("snapshot", "-o", "now.rcap")
    harness.ringprof("replay", "now.rcap", "-o", "now.pb.gz")
    run.send_signal(signal.SIGTERM)
    assert run.wait() == 0

    for name in ["now.pb.gz", "redis.pb.gz"]:
        profile = pprof.read(harness.folder / name)
        assert live_under(profile, "setrangeCommand") == within_sampling_error(count * size)
        assert live_under(profile, "setbitCommand") <= 2 * DEFAULT_INTERVAL
        assert "setbitCommand" in profile.function_names()

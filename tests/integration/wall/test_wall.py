"""The wall-clock profile: its shares, its totals, and that the host never notices."""

import os
import platform
import re
import signal
import time
from pathlib import Path

import pprof
import processes
import pytest
from folded import Folded
from harness import ASAN_RUNTIME, BUILD, RINGPROF, needs_root, unshare, without_proc, workload
from hosts import MS, needs_start_routines, profile_with_labels, reported
from sidecars import EXPORTER_USER, as_user, sidecar_fixture  # noqa: F401 (a fixture)

BUILDS = ["O0", "O2", "O2-frame-pointers"]
WAYS = ["in_work", "in_sleep", "in_mutex", "in_condition", "in_read", "in_poll"]
IS_X86 = platform.machine() == "x86_64"

pytestmark = pytest.mark.skipif(
    not Path("/proc/self/syscall").exists(), reason="this kernel does not say where a thread waits"
)


def waits(*arguments, build="O2"):
    return [workload(f"wall/waits-{build}"), *arguments]


def wall(harness, command, *flags, **options):
    """Returns the profile, and what the host reported."""
    result = profile_with_labels(harness, command, ["--profile", "wall", *flags], **options)
    result.profile.messages = result.stderr
    return result.profile, reported(result.stdout)


def wall_ns(profile, function=None, **labels):
    return sum(
        sample.values["wall"]
        for sample in profile.samples
        if function in (None, *sample.stack) and labels.items() <= sample.labels.items()
    )


def about(nanoseconds):
    """A wait starts and ends between two polls of the sampler, which come late under load."""
    return pytest.approx(nanoseconds, abs=60 * MS, rel=0.1)


@pytest.mark.parametrize("build", BUILDS)
def test_a_known_split(harness, build):
    profile, truth = wall(harness, waits("split", 5, build=build), "--rate", 500)
    total = wall_ns(profile)
    # On an overloaded machine both the wall sampler's polls and the CPU timers come late.
    points = 0.03 + 0.3 * wall_ns(profile, thread_state="runnable") / total
    for way in WAYS:
        share = truth[way] / sum(truth[each] for each in WAYS)
        assert wall_ns(profile, way=way) / total == pytest.approx(share, abs=points), way
        assert wall_ns(profile, way) / total == pytest.approx(share, abs=points), way
    assert total == pytest.approx(sum(truth[way] for way in WAYS), abs=60 * MS)
    assert wall_ns(profile, "main") > (1 - points) * total
    assert wall_ns(profile, "[incomplete]") < 0.01 * total
    assert wall_ns(profile, "in_work", thread_state="blocked") == 0
    assert wall_ns(profile, "in_mutex", thread_state="blocked") > 0.6 * truth["in_mutex"]


@pytest.mark.parametrize("unwinder", ["frame-pointer", "libunwind"])
def test_the_other_unwinders_find_a_blocked_thread_too(harness, unwinder):
    command = waits("idle", 0, 300, "exit", build="O0")
    profile, truth = wall(harness, command, "--unwinder", unwinder)
    assert wall_ns(profile, "main", thread_state="blocked") == about(truth["inside_ns"])


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer reshapes every frame")
@pytest.mark.parametrize("build", BUILDS)
def test_a_recovered_stack_is_right_or_marked(harness, build):
    lines = harness.run([workload(f"wall/frames-{build}")]).stdout.splitlines()
    outcomes = [line.split() for line in lines]
    assert len(outcomes) == 198
    assert {outcome for _, outcome in outcomes} <= {"right", "incomplete"}

    must_be_right = r"(plain|buffer|pushed_arguments)(-littered)?"
    if IS_X86:
        must_be_right = r"[a-z_]+(-littered)?|(buffer|late_prologue)-.*"
    assert {v for shape, v in outcomes if re.fullmatch(must_be_right, shape)} == {"right"}


def test_no_call_is_interrupted_or_cut_short(harness):
    program = workload("wall/interruptions")
    assert reported(harness.run([program, 4000, "signalled"]).stdout)["cut"] > 0

    profile, truth = wall(harness, [program, 60_000], "--rate", 1000)
    assert truth["calls"] >= 60_000
    assert truth["cut"] == 0
    assert wall_ns(profile, "by_recv", thread_state="blocked") > 0
    assert wall_ns(profile, "repeat", thread_state="running") > 0


def test_tags_are_never_torn_and_belong_to_their_stack(harness):
    profile, _ = wall(harness, waits("colors"), "--rate", 1000)
    for function, color in (("in_red", "r" * 399), ("in_blue", "b" * 100)):
        assert {s.labels.get("color") for s in profile.samples if function in s.stack} == {color}


def test_a_sleeping_thread_follows_the_tags_of_the_process(harness):
    profile, truth = wall(harness, waits("process_tag"))
    for phase in ("first", "second"):
        assert wall_ns(profile, "stay_idle", phase=phase) == about(truth[phase])


def test_waiting_for_a_cpu_is_runnable_not_blocked_and_cpu_time_is_unchanged(harness):
    if not Path("/proc/self/schedstat").exists():
        pytest.skip("this kernel does not count the waits for a CPU")
    result = profile_with_labels(harness, waits("crowded"), ["--profile", "cpu,wall"])
    profile, truth = pprof.read(harness.folder / "labelled.wall.pb.gz"), reported(result.stdout)
    assert result.profile.total("cpu") == pytest.approx(truth["cpu_ns"], rel=0.03)
    assert wall_ns(profile, thread_state="running") == about(truth["cpu_ns"])
    assert wall_ns(profile, "compete", thread_state="blocked") < 0.05 * truth["inside_ns"]
    waited = truth["inside_ns"] - 600 * MS
    assert wall_ns(profile, "spin_us", thread_state="runnable") > 0.8 * waited


@needs_start_routines
def test_brief_threads_keep_their_time(harness):
    profile, truth = wall(harness, waits("brief_threads"))
    assert 0.99 * truth["inside_ns"] < wall_ns(profile, "live_briefly") < truth["outside_ns"]
    ending = wall_ns(profile, "__nptl_deallocate_tsd", thread_state="blocked")
    assert ending == 0, "a wait for the sampler itself is not the host's"
    assert wall_ns(profile, "in_sleep") > 0
    assert wall_ns(profile, "[unsampled]", thread_state="unknown") > 0


@pytest.mark.parametrize("end", ["exit", "_exit", "flush"])
def test_no_time_is_held_back_at_the_end(harness, end):
    flags = ["--labels", "thread_name"]
    profile, truth = wall(harness, waits("idle", 1, 300, end), *flags, check=end != "flush")
    assert wall_ns(profile, "in_sleep") == about(truth["inside_ns"])
    assert wall_ns(profile, "stay_idle", thread_name="idle) R (one") > 0.8 * truth["inside_ns"]
    assert wall_ns(profile, thread_name="ringprof") == 0


@needs_start_routines
def test_thousands_of_idle_threads_add_up_in_few_records(harness):
    profile, truth = wall(harness, waits("idle", 2000, 1200, "exit"), "--labels", "thread_id")
    lived, records = {}, 0
    for sample in (sample for sample in profile.samples if "stay_idle" in sample.stack):
        thread = sample.labels["thread_id"]
        lived[thread] = lived.get(thread, 0) + sample.values["wall"]
        records += sample.values["samples"]
    assert len(lived) == 2000
    assert min(lived.values()) >= truth["inside_ns"]
    assert max(lived.values()) <= wall_ns(profile, thread_id=min(lived, key=int)) + 1000 * MS
    assert wall_ns(profile, "[unsampled]") < 0.15 * wall_ns(profile)
    assert records < 2000 * (4 + 3 * max(lived.values()) / 1e9)


def test_a_pause_is_left_out(harness):
    profile, truth = wall(harness, waits("pausing"))
    assert wall_ns(profile, "in_sleep") == 0
    assert wall_ns(profile, "in_red") == about(truth["in_red"])
    assert wall_ns(profile) == about(truth["in_red"] + truth["in_blue"])


def test_sampling_goes_on_after_the_main_thread_exits_and_ends_with_the_last(harness):
    profile, truth = wall(harness, waits("first_thread_ends"), "--labels", "thread_id")
    (last,) = {s.labels["thread_id"] for s in profile.samples if "in_red" in s.stack}
    assert wall_ns(profile, "in_red") == about(truth["in_red"])
    assert wall_ns(profile, thread_id=last) > 0.7 * wall_ns(profile)


def test_forked_workers_are_profiled_as_themselves(harness):
    profile, truth = wall(harness, waits("workers"), "--labels", "pid")
    pids = set()
    for function in ("in_sleep", "in_red", "in_blue"):
        assert wall_ns(profile, function) == about(truth[function])
        pids |= {sample.labels["pid"] for sample in profile.samples if function in sample.stack}
    assert len(pids) == 3


def test_time_under_sigstop_is_counted_but_not_charged_to_other_waits(harness):
    output = harness.folder / "stopped.pb.gz"
    run = harness.start_ringprof("run", "--profile", "wall", "-o", output, "--", *waits("stopped"))
    pid = int(run.stdout.readline().split()[1])
    processes.wait_until(lambda: processes.state(pid) == "T", "the host to stop")
    time.sleep(0.6)
    os.kill(pid, signal.SIGCONT)
    truth = reported(run.stdout.read())
    assert run.wait() == 0

    profile = pprof.read(output)
    assert wall_ns(profile) == about(truth["in_red"] + truth["stopped"] + truth["in_blue"])
    assert wall_ns(profile, "in_red") == about(truth["in_red"])
    assert wall_ns(profile, "in_blue") == about(truth["in_blue"])


@needs_root
@needs_start_routines
def test_after_a_change_of_user_new_threads_keep_their_stacks(harness):
    profile, truth = wall(harness, waits("other_user"))
    assert wall_ns(profile, "in_red") == about(truth["in_red"])
    assert wall_ns(profile, "live_briefly", thread_state="blocked") == about(truth["inside_ns"])
    assert wall_ns(profile, "[unsampled]", thread_state="blocked") == about(0)
    assert "can't read" not in profile.messages


@needs_start_routines
def test_after_a_change_of_user_an_unprivileged_exporter_loses_stacks_and_warns(harness, sidecar):
    is_root = os.geteuid() == 0
    sidecar.serve(prefix=as_user(EXPORTER_USER) if is_root else ())
    truth = reported(harness.run(sidecar.command(waits("other_user"), profile="wall")).stdout)
    profile = sidecar.finish()
    assert wall_ns(profile, "in_red") == about(truth["in_red"])
    assert wall_ns(profile, "[unsampled]", thread_state="blocked") == about(truth["inside_ns"])
    assert "can't read /proc/self/task" in sidecar.messages


@needs_root
@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="another user can't write the sanitizer's reports")
def test_memcached_keeps_its_stacks_as_another_user(harness):
    output = harness.folder / "memcached.pb.gz"
    memcached = ["memcached", "-u", "nobody", "-l", "127.0.0.1", "-U", 0]
    port = processes.free_port()
    flags = ["--profile", "wall", "-o", output]
    run = harness.start([RINGPROF, "run", *flags, "--", *memcached, "-p", port])
    processes.wait_until(lambda: processes.is_listening(port), "memcached to listen")
    time.sleep(2)
    run.terminate()
    run.communicate()
    profile = pprof.read(output)
    # Its four workers wait for events, as its first thread does.
    assert wall_ns(profile, "epoll_wait") > 4 * 2000 * MS
    assert wall_ns(profile, "[unsampled]") < 0.1 * wall_ns(profile)


@pytest.mark.parametrize(
    ("call", "frame"), [("pread64", "[unsampled]"), ("process_vm_readv", "in_red")]
)
def test_a_filter_that_forbids_our_calls_keeps_the_host_and_its_total(harness, call, frame):
    profile, truth = wall(harness, waits("filtered", call))
    assert wall_ns(profile, frame, way="in_red") == about(truth["in_red"])


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer needs its own /proc")
@pytest.mark.parametrize("proc", ["missing", "of another namespace"])
def test_without_our_own_proc_the_time_still_adds_up(harness, proc):
    prefix = without_proc() if proc == "missing" else unshare("--pid", "--fork")
    profile, truth = wall(harness, [*prefix, *waits("filtered", "process_vm_readv")])
    assert wall_ns(profile, "[unsampled]", way="in_red") == about(truth["in_red"])


def test_wall_stacks_work_with_few_descriptors_in_a_table_shared_with_the_host(harness):
    prefix = [workload("deny_call"), "refuse", "close_range", "prlimit", "--nofile=16"]
    profile, truth = wall(harness, [*prefix, *waits("idle", 40, 400, "exit")])
    assert wall_ns(profile, "pause") > 0.8 * 40 * truth["inside_ns"]


def test_it_is_refused_without_the_helper_thread(harness):
    flags = ["--profile", "wall", "--helper-thread", "off", "-o", "never.folded"]
    result = harness.ringprof("run", *flags, "--", "true", check=False)
    assert result.returncode == 2
    assert "wall needs a thread in the program" in result.stderr


def test_a_killed_host_reaches_a_sidecar_and_a_replay(harness, sidecar):
    host = harness.start(sidecar.command(waits("idle", 0, 600_000, "exit"), profile="wall"))
    replayed = harness.folder / "replayed.folded"

    def replays_the_sleep():
        time.sleep(0.2)
        harness.ringprof("replay", *sidecar.rings(), "-o", replayed)
        return Folded(replayed).inclusive_ns("in_sleep")

    processes.wait_until(sidecar.rings, "the ring")
    slept_ns = processes.wait_until(replays_the_sleep, "the sleep to reach the ring")
    sidecar.serve()
    sidecar.flush()
    host.kill()
    host.wait()
    assert wall_ns(sidecar.finish(), "in_sleep", thread_state="blocked") >= 0.9 * slept_ns


@pytest.mark.skipif(not os.path.exists("/proc/self/timers"), reason="the kernel lists no timers")
def test_the_stress_program_neither_hangs_nor_crashes(harness):
    seconds = os.environ.get("RINGPROF_TEST_STRESS_SECONDS", 1)
    plugins = [workload("hosts") / name for name in ("libalpha.so", "libomega.so")]
    command = [BUILD / "tests/stress/stress", seconds, 0, *plugins]
    profile, _ = wall(harness, command, "--rate", 1000, timeout=240 + int(seconds))
    assert wall_ns(profile, "alpha_work") > 0
    assert wall_ns(profile, thread_state="blocked") > 0


def test_redis_waits_in_its_event_loop_and_its_background_threads(harness):
    path, output = harness.runtime_dir / "redis.sock", harness.folder / "redis.pb.gz"
    command = ["redis-server", "--port", 0, "--unixsocket", path, "--save", ""]
    flags = ["--profile", "wall", "--labels", "thread_name", "-o", output]
    server = harness.start_ringprof("run", *flags, "--", *command)
    ping = ["redis-cli", "-s", path, "ping"]
    processes.wait_until(lambda: harness.run(ping, check=False).returncode == 0, "redis to listen")
    harness.run(["redis-cli", "-s", path, "blpop", "nothing", "0.6"])
    harness.run(["redis-cli", "-s", path, "shutdown", "nosave"])
    server.communicate()
    assert server.returncode == 0

    profile = pprof.read(output)
    assert wall_ns(profile, "epoll_wait", thread_name="redis-server") > 400 * MS
    assert wall_ns(profile, "bioProcessBackgroundJobs", thread_state="blocked") > 3 * 400 * MS
    assert wall_ns(profile, "[incomplete]") < 0.02 * wall_ns(profile)

"""What a Python program's stacks look like, on each version."""

import os
import signal

import pprof
import pytest
import pythons
from exporting import Folder
from harness import slow
from hosts import MS, about_ms, contains_in_order, profile_with_labels, reported
from pythons import WORKLOADS, each_version, interpreter, labels_in, line_of, samples_in

pytestmark = pythons.unsanitized
PLAIN = pythons.environment(has_package=False)


def python_frames(sample):
    return [frame for frame in sample.frames if frame.file.endswith(".py")]


@each_version
def test_an_unchanged_program_shows_its_functions_lines_and_native_frames(harness, version):
    command = [interpreter(version), WORKLOADS / "shapes.py"]
    result = profile_with_labels(harness, command, ["--rate", "250", "-q"], env=PLAIN)
    profile, truth = result.profile, reported(result.stdout)
    assert result.stderr == ""

    prefix = "" if version == "3.10" else "Shop."
    checkout, search = (profile.cpu_under(prefix + name) for name in ("checkout", "search"))
    true_share = truth["checkout"] / (truth["checkout"] + truth["search"])
    assert checkout / (checkout + search) == pytest.approx(true_share, abs=0.03)

    def place(sample):
        frames = [frame for frame in sample.frames if frame.function == prefix + "checkout"]
        return frames and (frames[0].file, frames[0].line) or None

    by_place = profile.cpu_by(place)
    for mark, milliseconds in (("dear", 430), ("cheap", 130)):
        assert by_place[str(command[1]), line_of("shapes.py", mark)] == about_ms(milliseconds)
    for sample in samples_in(profile, prefix + "search"):
        assert sample.stack[-3:] == (prefix + "search", "main", "<module>")

    assert profile.cpu_under("without_gil") == about_ms(100)
    assert any(
        contains_in_order(sample.stack, "native_spin", "without_gil")
        for sample in samples_in(profile, "without_gil")
    )
    for sample in samples_in(profile, "called_back"):
        assert contains_in_order(
            sample.stack, "called_back", "native_call_back", "through_c", "main"
        )
    assert profile.cpu_under("run_errand") == about_ms(160)
    for sample in samples_in(profile, "on_native_thread"):
        assert contains_in_order(sample.stack, "on_native_thread", "native_call_back", "run_errand")
    assert samples_in(profile, "größe_计算")
    assert any(
        "native_spin" in sample.stack and sample.stack[-1] == "[truncated]"
        for sample in samples_in(profile, "descend")
    )


def test_native_frames_can_be_left_out(harness):
    code = "import work\ndef wait(): work.native().native_spin(100)\nwait()"
    result = harness.profile([interpreter(), "-c", code], ["--no-native-frames"], env=PLAIN)
    assert result.folded.stacks["<module>", "wait"] == about_ms(100)


@each_version
def test_each_kind_of_worker_is_profiled_and_the_last_window_arrives(harness, version):
    result = pythons.run_embedded(harness, [interpreter(version), WORKLOADS / "workers.py"])
    assert result.stderr == ""
    samples = samples_in(result.profile, "spin")
    by_kind = result.profile.cpu_by(lambda sample: sample.labels.get("kind"))
    for kind in ("parent", "os.fork", "fork", "spawn", "forkserver", "last"):
        assert by_kind[kind] == about_ms(70), kind
    assert len({sample.labels["pid"] for sample in samples}) == 5
    assert labels_in(result.profile, "spin", "zone") == {"eu"}


def test_workers_are_followed_when_multiprocessing_is_imported_later(harness):
    code = (
        "import ringprof, sys, work; ringprof.configure()\n"
        "assert 'multiprocessing' not in sys.modules\n"
        "from concurrent.futures import ProcessPoolExecutor as Pool; import multiprocessing\n"
        "with Pool(1, multiprocessing.get_context('spawn')) as pool: pool.submit(work.spin, 70)"
    )
    result = pythons.run_embedded(harness, [interpreter(), "-c", code])
    assert result.stderr == ""
    assert result.profile.cpu_under("spin") == about_ms(70)


@each_version
def test_tag_blocks_that_the_garbage_collector_ends_do_no_harm(harness, version):
    command = [interpreter(version), WORKLOADS / "abandoned.py"]
    result = pythons.run_embedded(harness, command, {"PYTHONMALLOC": "debug"})
    assert result.stderr == ""
    assert labels_in(result.profile, "spin", "who") == {"same"}


@each_version
def test_names_reach_a_sidecar_and_a_replay_after_sigkill(harness, version):
    folder = Folder(harness)
    code = "import os, work\ndef doomed(): work.spin(100)\ndoomed()\nos.kill(os.getpid(), 9)"
    command = ["run", "--sidecar", folder.path, "--", interpreter(version), "-c", code]
    assert harness.ringprof(*command, env=PLAIN, check=False).returncode == -signal.SIGKILL

    harness.ringprof("replay", *folder.rings(), "-o", "replay.pb.gz")
    folder.serve("-o", "sidecar.pb.gz")
    assert folder.ask() == ""
    folder.finish()
    for name in ("replay.pb.gz", "sidecar.pb.gz"):
        profile = pprof.read(harness.folder / name)
        assert profile.cpu_under("doomed") > 50 * MS
        frames = {frame for sample in profile.samples for frame in sample.frames}
        assert {(f.file, f.line) for f in frames if f.function == "doomed"} == {("<string>", 2)}


def total(profile, function, sample_type):
    return sum(sample.values[sample_type] for sample in samples_in(profile, function))


def check_memory_and_waits(harness, name, result):
    """Returns the heap profile and the wall-clock one."""
    heap, wall = (pprof.read(harness.folder / f"{name}.{kind}.pb.gz") for kind in ("heap", "wall"))
    truth = reported(result.stdout)
    assert result.stderr == ""
    for function, allocated, live in (
        ("keep_small", truth["small"], truth["small"]),
        ("keep_large", 10**7, 10**7),
        ("drop_at_once", 10**7, 0),
    ):
        assert total(heap, function, "alloc_space") == pytest.approx(allocated, rel=0.25)
        assert total(heap, function, "inuse_space") == pytest.approx(live, rel=0.2, abs=10**5)
    assert {sample.stack[0] for sample in samples_in(heap, "drop_at_once")} == {"drop_at_once"}

    # On a loaded machine the sampler may come late for either end.
    assert truth["nap"] / 3 < total(wall, "nap", "wall") < truth["nap"] * 3
    longest = max(samples_in(wall, "nap"), key=lambda sample: sample.values["wall"])
    assert python_frames(longest)[0].line == line_of("memory_and_waits.py", "nap")
    for waiter in ("early", "late"):
        waits = [s for s in samples_in(wall, f"wait_{waiter}") if s.labels.get("waiter")]
        assert sum(sample.values["wall"] for sample in waits) > truth["nap"] / 3
        assert {sample.labels["waiter"] for sample in waits} == {waiter}
    return heap, wall


@each_version
def test_heap_and_wall_samples_carry_python_frames(harness, version):
    result = pythons.run_embedded(
        harness, [interpreter(version), WORKLOADS / "memory_and_waits.py"]
    )
    _, wall = check_memory_and_waits(harness, "out", result)
    assert labels_in(wall, "wait_early", "thread_name") == {"the thread from before"}
    assert labels_in(wall, "wait_late", "thread_name") == {"the thread from after"}
    assert labels_in(wall, "nap", "thread_name") == {"MainThread"}


def test_allocations_without_python_frames_do_not_show_our_wrapper(harness):
    code = (
        "import atexit; atexit.register(bytes, 10**7)\n"  # runs after the binding has closed
        "import ringprof; ringprof.configure(cpu_enabled=False, mem_enabled=True)"
    )
    profile = pythons.run_embedded(harness, [interpreter(), "-c", code]).profile
    assert profile.total("alloc_space") >= 10**7
    assert not [name for name in profile.function_names() if name.startswith("reporting_")]


@each_version
@pytest.mark.parametrize("allocator", ["pymalloc", "pymalloc_debug"])
def test_pymallocs_statistics_are_printed_and_objects_are_still_seen(harness, version, allocator):
    code = (
        "from sys import _debugmallocstats as print_statistics\n"
        "import ringprof; ringprof.configure(mem_enabled=True, mem_heap_sample_size=8192)\n"
        "print_statistics()\n"
        "def afterwards(): return [bytes(400) for _ in range(20_000)]\n"
        "afterwards()"
    )
    command = [interpreter(version), "-c", code]
    env = {**pythons.environment(), "PYTHONMALLOC": allocator, "RINGPROF_OUTPUT": "out.pb.gz"}
    assert "Small block threshold" in harness.run(command, env=env).stderr
    heap = pythons.read_after_exporter_ends(harness, "out.heap.pb.gz")
    assert total(heap, "afterwards", "alloc_space") > 6e6


@each_version
@pytest.mark.parametrize("allocator", ["pymalloc", "pymalloc_debug", "malloc"])
@pytest.mark.parametrize("imported", ["before", "after"])
def test_the_allocator_keeps_its_name(harness, version, allocator, imported):
    module = "_testinternalcapi" if version in ("3.13", "3.14") else "_testcapi"
    steps = [f"import {module}", "import ringprof; assert ringprof.configure(mem_enabled=True)"]
    steps = steps if imported == "before" else steps[::-1]
    code = "\n".join([*steps, f"print({module}.pymem_getallocatorsname())"])
    command = [interpreter(version), "-c", code]
    result = pythons.run_embedded(harness, command, env={"PYTHONMALLOC": allocator})
    assert result.stdout == f"{allocator}\n"


@each_version
def test_pythonmallocstats_prints_at_each_new_arena_and_at_exit(harness, version):
    code = "import sys; print('start', file=sys.stderr); kept = [bytes(400) for _ in range(20_000)]"
    command = [interpreter(version), "-c", f"{code}; print('end', file=sys.stderr)"]
    run = ["run", "-q", "--profile", "heap", "-o", "out.pb.gz", "--", *command]
    printed = harness.ringprof(*run, env={"PYTHONMALLOCSTATS": 1}).stderr
    during, at_exit = printed.partition("start\n")[2].split("end\n")
    assert "Small block threshold" in during and "Small block threshold" in at_exit


def test_under_ringprof_run_malloc_is_seen_too_and_nothing_counts_twice(harness):
    flags = ["-q", "--profile", "cpu,heap,wall", "--heap-interval", "8192"]
    command = [interpreter(), WORKLOADS / "memory_and_waits.py"]
    result = profile_with_labels(harness, command, flags, env=PLAIN)
    heap, _ = check_memory_and_waits(harness, "labelled", result)
    assert total(heap, "by_malloc", "inuse_space") == pytest.approx(10**7, rel=0.1)


@pytest.mark.skipif(not os.path.exists("/proc/self/timers"), reason="the kernel lists no timers")
@pytest.mark.parametrize(
    "version",
    [
        pytest.param(each, marks=() if each in ("3.11", "3.14") else slow)
        for each in pythons.VERSIONS
    ],
)
def test_under_stress_nothing_crashes_and_no_name_or_tag_is_wrong(harness, version):
    seconds = float(os.environ.get("RINGPROF_STRESS_SECONDS", "0.6"))
    command = [interpreter(version), WORKLOADS / "stress.py", seconds]
    env = {"RINGPROF_PROFILE": "cpu,heap,wall", "RINGPROF_NATIVE_FRAMES": "off"}
    result = pythons.run_embedded(harness, command, env, timeout=120 + 20 * seconds)
    assert result.stderr == ""

    seen = set()
    others = (pprof.read(harness.folder / f"out.{kind}.pb.gz") for kind in ("heap", "wall"))
    for sample in (each for profile in (result.profile, *others) for each in profile.samples):
        who = sample.labels.get("who")
        for frame in sample.frames:
            if frame.function.startswith("for_") and frame.file == frame.function[4:]:
                assert who == frame.file, sample
                seen.add(who)
            else:
                assert not frame.function.startswith("for_"), sample
        assert who is None or "untagged" not in sample.stack, sample
    assert {"outer", "inner", "hand", "task0", "task1", "task2"} <= seen
    assert len(seen) > 30
    assert {"chain", "fail", "deep", "untagged"} <= result.profile.function_names()
    assert "[unknown]" not in result.profile.function_names()

"""The label thread_name holds Python's name for the thread."""

import pprof
import pytest
import pythons
from harness import slow
from hosts import profile_with_labels
from pythons import WORKLOADS, interpreter, labels_in

pytestmark = pythons.unsanitized
PLAIN = {**pythons.environment(has_package=False), "PYTHONWARNINGS": "ignore"}
FLAGS = ["-q", "--rate", "250", "--labels", "thread_name"]
NAMES = {
    "main": "MainThread",
    "long": "größer als fünfzehn Bytes",
    "unnamed": "Thread-1 (at)",
    "before_rename": "at first",
    "after_rename": "renamed by itself",
    "renamed_by_other": "renamed by main",
    "child": "MainThread",
    "renamed_child": "worker",
}


def names_in(profile):
    found = {step: set() for step in NAMES}
    for sample in profile.samples:
        for frame in sample.frames:
            if frame.file.endswith("/work.py") and frame.function in found:
                found[frame.function].add(sample.labels["thread_name"])
    return found


@pytest.mark.parametrize(
    "version", ["3.11", "3.14", *(pytest.param(v, marks=slow) for v in ("3.10", "3.12", "3.13"))]
)
def test_under_ringprof_run_threads_have_pythons_names_and_the_program_is_unchanged(
    harness, version
):
    command = [interpreter(version), WORKLOADS / "named_threads.py"]
    result = profile_with_labels(harness, command, FLAGS, env=PLAIN)
    assert (result.stdout, result.stderr) == (harness.run(command, env=PLAIN).stdout, "")
    assert names_in(result.profile) == {step: {name} for step, name in NAMES.items()}
    (of_kernel,) = labels_in(result.profile, "bare", "thread_name")
    assert of_kernel.startswith("python")


@slow
def test_ringprof_labels_enables_thread_names_in_an_embedded_profiler(harness):
    command = [interpreter(), WORKLOADS / "named_threads.py", "configure"]
    variables = {"RINGPROF_LABELS": "thread_name", "RINGPROF_RATE": 250}
    profile = pythons.run_embedded(harness, command, variables).profile
    assert names_in(profile) == {step: {name} for step, name in NAMES.items()}


def test_a_program_that_never_imports_threading_has_a_main_thread(harness):
    code = """if True:
        import sys, time
        def burn():
            while time.thread_time() < end: pass
        end = time.thread_time() + 0.05
        burn()
        print("threading" in sys.modules)
    """
    result = profile_with_labels(harness, [interpreter("3.13"), "-c", code], FLAGS)
    assert result.stdout == "False\n"
    assert labels_in(result.profile, "burn", "thread_name") == {"MainThread"}


def test_every_kind_of_sample_has_the_name_and_a_replay_can_choose_by_it(harness):
    code = """if True:
        import threading, time, work
        def job():
            work.spin(50); kept = bytes(10**7); time.sleep(0.2)
        for name in ("the first of two jobs", "the second of two jobs"):
            threading.Thread(target=job, name=name).start()
    """
    flags = [*FLAGS, "--labels", "thread_name,thread_id", "--profile", "cpu,wall,heap"]
    harness.ringprof("run", *flags, "-o", "a.rcap", "--", interpreter(), "-c", code, env=PLAIN)
    harness.ringprof("replay", "a.rcap", "--thread", "the first of two jobs", "-o", "one.pb.gz")
    for name in ("one.pb.gz", "one.wall.pb.gz", "one.heap.pb.gz"):
        profile = pprof.read(harness.folder / name)
        assert labels_in(profile, "job", "thread_name") == {"the first of two jobs"}
    # The CPU time that a thread used after its last sample is recorded when it ends.
    cpu = pprof.read(harness.folder / "one.pb.gz")
    assert labels_in(cpu, "[unsampled]", "thread_name") == {"the first of two jobs"}


@pytest.mark.parametrize("is_wanted", [True, False])
def test_configure_can_ask_for_names_that_the_command_did_not(harness, is_wanted):
    code = (
        f"import ringprof, work; ringprof.configure(report_thread_name={is_wanted}); work.spin(50)"
    )
    profile = profile_with_labels(harness, [interpreter(), "-c", code], ["-q"], env=PLAIN).profile
    assert labels_in(profile, "spin", "thread_name") == {"MainThread" if is_wanted else None}

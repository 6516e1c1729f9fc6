"""A Python function appears once, under its true callers, whatever runs it."""

import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pprof
import pytest
import pythons
from harness import BUILD, slow
from hosts import MS, about_ms, contains_in_order, profile_with_labels
from pythons import WORKLOADS, interpreter, samples_in

pytestmark = pythons.unsanitized
PLAIN = pythons.environment(has_package=False)
ALL_TYPES = ["-q", "--profile", "cpu,wall,heap", "--rate", "250"]
needs_fast_ticks = pytest.mark.skipif(
    not Path("/proc/self/timers").exists(), reason="the kernel lists no timers"
)


def read_all(harness, cpu):
    others = (pprof.read(harness.folder / f"labelled.{kind}.pb.gz") for kind in ("wall", "heap"))
    return cpu, *others


def callers_of(profile, function):
    """Each distinct stack from `function` to the root."""
    return {s.stack[s.stack.index(function) :] for s in samples_in(profile, function)}


# From 3.12 on, greenlet takes the interpreter's entry frames out of the chain as it switches.
each_way_to_switch = pytest.mark.parametrize("version", [None, pytest.param("3.14", marks=slow)])


def with_greenlet(harness, version):
    python = interpreter(version)
    if harness.run([python, "-c", "import greenlet"], check=False).returncode:
        pytest.skip(f"greenlet is not installed for {python}")
    return python


@each_way_to_switch
def test_a_greenlet_starts_at_its_own_function(harness, version):
    command = [with_greenlet(harness, version), WORKLOADS / "greenlets.py"]
    result = profile_with_labels(harness, command, ALL_TYPES, env=PLAIN)
    cpu, wall, heap = read_all(harness, result.profile)
    assert cpu.cpu_under("spin") == about_ms(204)
    for profile in (cpu, wall, heap):
        assert callers_of(profile, "compute") == {("compute",)}
    assert callers_of(cpu, "drive") >= {("drive", "<module>")}

    # Most of the allocated bytes are the stack copies that greenlet saves at each switch.
    if version:
        in_switches = sum(s.values["alloc_space"] for s in samples_in(heap, "[greenlet]"))
        assert in_switches > sum(s.values["alloc_space"] for s in heap.samples) / 2

    # This greenlet runs no Python code.
    assert cpu.cpu_under("native_spin") == about_ms(100)
    for sample in samples_in(cpu, "native_spin"):
        assert sample.stack[-1] == "[greenlet]"
        assert not {"drive", "_start", "Py_RunMain"} & set(sample.stack)


@needs_fast_ticks
@each_way_to_switch
def test_a_sample_in_the_middle_of_a_switch_mixes_no_greenlets(harness, version):
    command = [with_greenlet(harness, version), WORKLOADS / "greenlets.py", "fast"]
    cpu = profile_with_labels(harness, command, ["-q"], env=PLAIN).profile
    assert len(samples_in(cpu, "[greenlet]")) > 5
    for which in "ab":
        whole = {c for c in callers_of(cpu, f"inner_{which}") if c[-1] != "[incomplete]"}
        assert whole == {(f"inner_{which}", f"outer_{which}")}
    for sample in cpu.samples:
        if any(f.mapping and "_greenlet." in f.mapping.path for f in sample.frames):
            assert sample.stack[-1] == "[greenlet]" or "_find_and_load" in sample.stack, sample


def test_each_view_of_a_gevent_server_is_under_one_root(harness):
    pytest.importorskip("gevent")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        gunicorn = ["-m", "gunicorn", "-k", "gevent", "--bind", f"fd://{listener.fileno()}"]
        flags = [*ALL_TYPES, "--labels", "thread_name", "-o", "labelled.pb.gz"]
        command = [
            BUILD / "tools/ringprof",
            "run",
            *flags,
            "--",
            interpreter(),
            *gunicorn,
            "gevent_app:app",
        ]
        server = harness.start(command, env=PLAIN, pass_fds=[listener.fileno()])

    def get(path):
        with urllib.request.urlopen(url + path, timeout=120) as answer:
            return answer.read()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(get, ["/search", "/checkout"] * 10)) == {b"done"}
    server.send_signal(signal.SIGTERM)
    assert "Traceback" not in server.communicate()[1]

    cpu, wall, heap = read_all(harness, pprof.read(harness.folder / "labelled.pb.gz"))
    views = ("search", "checkout")
    callers = {
        stack[1:]
        for profile in (cpu, wall, heap)
        for view in views
        for stack in callers_of(profile, view)
        if contains_in_order(stack, view, "Flask.dispatch_request") and stack[-1] != "[incomplete]"
    }
    assert len(callers) == 1, callers
    (stack,) = callers
    assert "GeventWorker.handle" in stack
    assert not {"<module>", "Hub.run", "_start", "__libc_start_main"} & set(stack)
    for view in views:
        assert sum(s.cpu for s in cpu.samples if s.stack[-len(stack) - 1 :] == (view, *stack)) > (
            150 * MS
        )
    assert pythons.labels_in(cpu, "checkout", "thread_name") == {"MainThread"}
    assert pythons.labels_in(cpu, "in_green_thread", "thread_name") == {"MainThread"}


GENERATED = [
    ("3.14", "PYTHON_JIT"),
    ("3.12", "PYTHONPERFSUPPORT"),
    pytest.param("3.13", "PYTHON_JIT", marks=slow),
    pytest.param("3.13", "PYTHONPERFSUPPORT", marks=slow),
    pytest.param("3.14", "PYTHONPERFSUPPORT", marks=slow),
]


def run_generated(harness, version, switch, flags, *arguments):
    command = [interpreter(version), WORKLOADS / "generated_code.py", *arguments]
    result = profile_with_labels(harness, command, flags, env={**PLAIN, switch: 1})
    is_generated, pid = result.stdout.split()
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    if is_generated != "True":
        pytest.skip("this Python was built without that way to run code")
    return result.profile


def check_two_ways_to_hot(profile):
    direct, through_c = sorted(callers_of(profile, "hot"), key=len)
    assert direct == ("hot", "<module>")
    assert contains_in_order(through_c, "hot", "native_call_back", "through_c", "<module>")
    for sample in samples_in(profile, "hot"):
        foreign = {name for name in sample.stack if name.startswith(("[", "py::"))}
        assert foreign <= {"[ringprof]"}, sample


@pytest.mark.parametrize(("version", "switch"), GENERATED)
def test_code_that_python_generates_changes_no_stack(harness, version, switch):
    cpu, wall, heap = read_all(harness, run_generated(harness, version, switch, ALL_TYPES))
    for profile, function in ((cpu, "count"), (wall, "nap"), (heap, "allocate")):
        assert {callers[1] for callers in callers_of(profile, function)} == {"hot"}
        check_two_ways_to_hot(profile)
    assert cpu.cpu_under("count") == about_ms(500)


@slow
@needs_fast_ticks
@pytest.mark.parametrize(("version", "switch"), GENERATED[:2])
def test_generated_code_changes_no_stack_at_any_instruction_of_a_call(harness, version, switch):
    cpu = run_generated(harness, version, switch, ["-q"], "fast")
    misattributed = [s for s in cpu.samples if any(name.startswith("py::leaf") for name in s.stack)]
    assert sum(s.cpu for s in misattributed) < cpu.cpu_under("count") / 1000
    assert len([c for c in callers_of(cpu, "hot") if c[-1] != "[incomplete]"]) == 2


@pytest.mark.parametrize("version", [None, "3.14"])
def test_code_from_another_compiler_is_shown_and_its_callers_are_kept(harness, version):
    code = """if True:
        import work
        def inner(): work.native().native_spin_in_generated_code(100)
        def outer(): work.native().native_call_back(work.CALLBACK(inner))
        outer()
    """
    command = [interpreter(version), "-c", code]
    cpu = profile_with_labels(harness, command, ["-q"], env=PLAIN).profile
    assert cpu.cpu_under("native_spin") == about_ms(100)
    for sample in samples_in(cpu, "native_spin"):
        order = ("native_spin", "[unknown]", "inner", "native_call_back", "outer", "<module>")
        assert contains_in_order(sample.stack, *order) and sample.stack[-1] == "<module>"


def test_native_callers_are_kept_under_many_interpreter_frames(harness):
    """Each of these calls takes several native frames, in total more than a sample holds."""
    code = """if True:
        import work
        def descend(depth): list(map(descend, [depth - 1])) if depth else work.spin(100)
        work.native().native_call_back(work.CALLBACK(lambda: descend(100)))
    """
    cpu = profile_with_labels(harness, [interpreter(), "-c", code], ["-q"], env=PLAIN).profile
    (stack,) = callers_of(cpu, "spin")
    assert stack.count("descend") == 101
    assert contains_in_order(stack, "<lambda>", "native_call_back", "<module>")

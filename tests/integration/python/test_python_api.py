"""The package's calls and options."""

import base64
import textwrap
import uuid

import processes
import pytest
import pythons
import real_pyroscope
from harness import SOURCE
from hosts import MS, about_ms
from pythons import interpreter, labels_in, samples_in
from receiver import Receiver

pytestmark = pythons.unsanitized
EXAMPLE = SOURCE / "docs/examples/python_basic.py"


def command(code):
    head = "import ringprof, work; from ringprof import *; from work import spin\n"
    return [interpreter(), "-c", head + textwrap.dedent(code)]


def profile_of(harness, code):
    result = pythons.run_embedded(harness, command(code), {"RINGPROF_RATE": 250})
    assert result.stderr == ""
    return result.profile


def test_the_options_reach_the_server(harness):
    headers = {
        "Authorization": "Basic " + base64.b64encode(b"ann:s3 cret").decode(),
        "X-Scope-OrgID": "team",
        "X-Extra": 'a, "b"',
    }
    with Receiver(required_headers=headers) as receiver:
        code = f"""
            assert configure(
                application_name="shop", server_address="{receiver.url}", sample_rate=200,
                basic_auth_username="ann", basic_auth_password="s3 cret", tenant_id="team",
                http_headers={{"X-Extra": 'a, "b"'}}, tags={{"odd": 'é,"=\\\\', "number": 7}},
                report_pid=True, report_thread_id=True, upload_interval=0.1) is True
            spin(100)
            print(__import__("os").getpid(), flush=True)
            input()
            assert shutdown() is True
        """
        process = harness.start(command(code), env=pythons.environment(), stdin=-1)
        pid = process.stdout.readline().strip()
        receiver.wait_for(lambda: receiver.total() > 50 * MS, timeout=8)  # under the default 10 s
        assert process.communicate("\n") == ("", "")
        labels = next(sample.labels for sample in receiver.samples if "spin" in sample.stack)
        assert receiver.pushes[0].profile.period == 5 * MS
    wanted = {"service_name": "shop", "odd": 'é,"=\\', "number": "7", "pid": pid, "thread_id": pid}
    assert wanted.items() <= {key: str(value) for key, value in labels.items()}.items()


def test_failures_return_false_and_say_why(harness):
    code = """
        assert shutdown() is False
        assert configure(sample_rate=0) is False
        assert configure(cpu_enabled=False) is False
        assert configure(settings={"no_such": 1}) is False
        assert configure(application_name="a\\0b") is False
        assert configure() is True
        assert configure() is False
        assert flush() is True and shutdown() is True and configure() is True
    """
    lines = pythons.run_embedded(harness, command(code)).stderr.splitlines()
    causes = ["1 to 1000", "both off", "no-such", "NUL", "already"]
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 5


def test_when_disabled_every_call_succeeds_and_nothing_starts(harness):
    code = """
        assert configure(mem_enabled=True) and add_thread_tag("a", "b")
        with tag_wrapper({"c": "d"}): assert not ringprof._native.session()
        assert shutdown()
    """
    env = {**pythons.environment(), "RINGPROF_ENABLED": "0", "RINGPROF_OUTPUT": "out.pb.gz"}
    assert harness.run(command(code), env=env).stderr == ""
    assert not (harness.folder / "out.pb.gz").exists()


def test_calls_that_the_official_sdk_deprecates_only_warn(harness):
    code = """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            stop(), change_name("a"), tag({}), remove_tags("a"), build_summary(), test_logger()
            configure_experimental_stack_profiler(max_threads=3)
            configure(app_name="old", cpu_implementation=ProfilerImplementation.Stack)
        assert [(w.category, w.filename) for w in caught] == [(DeprecationWarning, "<string>")] * 8
        assert runtime_name() == "cpython" and runtime_version().startswith("3.")
    """
    profile_of(harness, code)


@pytest.mark.parametrize(("choice", "line"), [("LastInstruction", 4), ("First", 3), ("NoLine", 0)])
def test_line_no(harness, choice, line):
    code = f"configure(line_no=LineNo.{choice})\ndef outer():\n  spin(50)\nouter()"
    frames = {f for s in samples_in(profile_of(harness, code), "spin") for f in s.frames}
    assert {frame.line for frame in frames if frame.function == "outer"} == {line}


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_gil_only_keeps_the_total_but_charges_no_function(harness, version):
    code = "configure(gil_only=True, native=False); spin(100); work.native().native_spin(100)"
    profile = pythons.run_embedded(harness, [interpreter(version), *command(code)[1:]]).profile
    by_stack = profile.cpu_by(lambda sample: sample.stack)
    assert by_stack["spin", "<module>"] == about_ms(100)
    assert by_stack["[without the GIL]",] == about_ms(100)


def test_the_memory_options(harness):
    code = """
        configure(cpu_enabled=False, mem_enabled=True, mem_max_nframe=2, mem_heap_sample_size=4096,
                  mem_enable_mem_domain=False, native=False)
        def objects(): return bytes(1_000_000)
        def buffers(): return [None] * 1_000_000
        def outer(): return objects(), buffers()
        outer()
    """
    profile = profile_of(harness, code)
    assert "cpu" not in dict(profile.sample_types)
    assert {s.stack for s in samples_in(profile, "objects")} == {
        ("objects", "outer", "[truncated]")
    }
    assert profile.total("alloc_space") == pytest.approx(1_000_000, rel=0.2)


def test_the_ways_to_set_and_end_a_tag(harness):
    code = """
        import asyncio, contextvars, threading, types, warnings
        def at(step):
            types.FunctionType(spin.__code__.replace(co_qualname=step), vars(work))(30)
        add_thread_tag("who", "early")
        configure(tags={"who": "process"})
        at("before_start")
        thread = threading.Thread(target=at, args=["new_thread"]); thread.start(); thread.join()
        with tag_wrapper(tags=types.MappingProxyType({"who": 5})):
            add_thread_tag("other", "kept")
            at("number")
        at("restored")
        remove_thread_tag("who", "early")
        at("removed")
        tag_wrapper({"who": "function"})(lambda: at("decorated"))()
        @tag_wrapper({"who": "coroutine"})
        async def coroutine(): await asyncio.sleep(0); at("awaited")
        asyncio.run(coroutine())
        with tag_wrapper({"who": "first"}):
            block = tag_wrapper({"who": "second"})
            contextvars.copy_context().run(block.__enter__)
        block.__exit__(None, None, None)
        at("ended_elsewhere")
        with warnings.catch_warnings(record=True) as caught:
            with tag_wrapper({"": 1, "k" * 129: 1, "who": "\\udc80" + "é" * 999}): at("odd")
        assert ["1 to 128 bytes" in str(warning.message) for warning in caught] == [True] * 2
    """
    profile = profile_of(harness, code)
    for step, who in {
        "before_start": "early",
        "new_thread": "process",
        "number": "5",
        "restored": "early",
        "removed": "process",
        "decorated": "function",
        "awaited": "coroutine",
        "ended_elsewhere": "process",
        "odd": "\\udc80" + "é" * 251 + "...",
    }.items():
        assert labels_in(profile, step, "who") == {who}, step
    assert labels_in(profile, "restored", "other") == {"kept"}


def test_a_forked_worker_may_configure_again(harness):
    code = """
        import os
        configure(application_name="shop")
        for options in ({"tags": {"worker": "1"}}, {"settings": {"output": "own.pb.gz"}}):
            if os.fork() == 0:
                assert configure(application_name="shop", **options)
                spin(60)
                raise SystemExit
            assert os.wait()[1] == 0
    """
    assert labels_in(profile_of(harness, code), "spin", "worker") == {"1"}
    assert pythons.read_after_exporter_ends(harness, "own.pb.gz").cpu_under("spin") == about_ms(60)


@pytest.mark.parametrize("follows", [True, False])
def test_detect_subprocesses_of_the_older_sdks(harness, follows):
    code = f"""
        import os
        assert configure(detect_subprocesses={follows})
        def child(): spin(50); os._exit(0)
        os.fork() or child()
        os.wait()
        spin(30)
    """
    assert ("child" in profile_of(harness, code).function_names()) == follows


def test_the_example_reaches_a_server(harness):
    with Receiver() as receiver:
        env = {**pythons.environment(), "SERVER": receiver.url}
        assert harness.run([interpreter(), EXAMPLE], env=env).stderr == ""
        tagged = {s.labels["vehicle"] for s in receiver.samples if "find_nearest" in s.stack}
    assert tagged == {"car", "bike"}


@real_pyroscope.needs_server
def test_the_example_reaches_a_real_pyroscope(harness):
    app = f"ringprof-test-{uuid.uuid4().hex}"
    env = {**pythons.environment(), "SERVER": real_pyroscope.SERVER, "APP": app}
    assert harness.run([interpreter(), EXAMPLE], env=env).stderr == ""
    processes.wait_until(
        lambda: "find_nearest" in real_pyroscope.flame_graph(app, region="eu", vehicle="car")[1],
        "the profile",
        240,
    )


def test_fork_warns_of_the_programs_threads_but_not_of_ours(harness):
    code = """
        import os, threading
        def fork(): os.fork() or os._exit(0); os.wait()
        configure()
        fork()
        print("alone", file=__import__("sys").stderr)
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        fork()
    """
    errors = pythons.run_embedded(harness, [interpreter("3.13"), *command(code)[1:]]).stderr
    assert errors.startswith("alone\n") and "multi-threaded" in errors

"""Symbols as they reach a profile, through `ringprof run`."""

import shutil
from pathlib import Path

import pprof
import pytest
from symbols import SOURCES, build, line_of, path_by_build_id, silent_server, split_debug

SPIN_MS = 400


def profile(harness, command, flags=(), **options):
    path = harness.folder / "profile.pb.gz"
    harness.ringprof("run", "-o", path, *flags, "--", *command, **options)
    return pprof.read(path)


def assert_spin_is_named(result):
    inlined = [sample for sample in result.samples if sample.stack[:1] == ("inlined_loop",)]
    assert sum(sample.cpu for sample in inlined) > result.total() / 2
    for sample in inlined:
        loop, spin, main = sample.frames[:3]
        assert (loop.inlined, loop.file) == (True, str(SOURCES / "spin.c"))
        assert loop.line in (line_of("spin.c", "for ("), line_of("spin.c", "sink += i"))
        assert (spin.function, spin.line) == ("spin", line_of("spin.c", "inlined_loop();"))
        assert (main.function, main.line) == ("main", line_of("spin.c", "spin(argc"))


def test_inlined_frames_and_lines(harness):
    assert_spin_is_named(profile(harness, [build("spin.c"), SPIN_MS]))


def test_a_stripped_program_is_named_only_with_its_debug_file(harness, tmp_path):
    program, folder = build("spin.c"), tmp_path / "debug"
    stripped = split_debug(program, tmp_path / "app", path_by_build_id(folder, program))

    assert_spin_is_named(profile(harness, [stripped, SPIN_MS], ["--debug-path", folder]))
    no_symbols = profile(harness, [stripped, SPIN_MS])
    unnamed = no_symbols.cpu_by(lambda sample: sample.stack[0].startswith("app+0x"))
    assert unnamed[True] > no_symbols.total() / 2


def test_node_functions_are_named_from_its_perf_map(harness, tmp_path):
    if not shutil.which("node"):
        pytest.skip("node is not installed")
    (tmp_path / "fib.js").write_text(
        "function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }\n"
        "console.log(process.pid);\n"
        "const start = process.cpuUsage();\n"
        "while (process.cpuUsage(start).user < 1e6) fibonacci(28);\n"
    )

    run = harness.profile(["node", "--perf-basic-prof", "fib.js"])

    Path(f"/tmp/perf-{int(run.stdout)}.map").unlink(missing_ok=True)
    named = sum(weight for stack, weight in run.folded.stacks.items() if "fibonacci" in stack[-1])
    assert named > run.folded.total_ns / 3, run.folded


def test_a_stalled_debuginfod_loses_no_samples(harness, tmp_path):
    stripped = split_debug(build("spin.c"), tmp_path / "app", tmp_path / "elsewhere/debug")
    server, url = silent_server()

    with server:
        flags = ["--interval", "1s", "--rate", "1000"]
        result = profile(harness, [stripped, 2500], flags, env={"DEBUGINFOD_URLS": url})
        connection, _ = server.accept()
        with connection:
            assert connection.recv(4096).startswith(b"GET /buildid/")

    in_app = result.cpu_by(lambda sample: any(name.startswith("app+0x") for name in sample.stack))
    assert in_app[True] == pytest.approx(2.5e9, rel=0.03)
    assert "[lost]" not in result.function_names()

"""The summary of wall time: its states, the functions that it leads with, and idle pools."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import pythons
import rubies
from harness import ASAN_RUNTIME, BUILD, SOURCE, Harness, workload
from rubies import each_ruby  # noqa: F401

SCRIPTS = SOURCE / "tests/workloads/wall"
POOL_THREADS = 24
ROW = re.compile(r" *([\d.]+)% +\S+  ([ \d]{7})  (.{10})  (.+?)(?:, in (.+))?")

pytestmark = pytest.mark.skipif(
    not Path("/proc/self/syscall").exists(), reason="this kernel does not say where a thread waits"
)
without_sanitizer = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="the crate can't link a sanitized library"
)


class Row(NamedTuple):
    percent: float
    threads: int
    waits_for: str
    function: str


def states(summary: str) -> dict[str, float]:
    """The percentage of each state, by the text before any colon."""
    lines = re.search(r"of wall time.*\n((?: +[\d.]+%.*\n)+)", summary)
    assert lines, summary
    return {
        state: float(share) for share, state in re.findall(r"([\d.]+)% +\S+  ([^:\n]+)", lines[1])
    }


def tables(summary: str) -> dict[str, list[Row]]:
    """In the order printed, by the first word of the heading."""
    found = {}
    for heading, lines in re.findall(r"^  (\w+).*:\n.* function\n((?: +\d.*\n)+)", summary, re.M):
        matches = [ROW.fullmatch(line) for line in lines.splitlines()]
        assert all(matches), lines
        found[heading] = [
            Row(float(m[1]), int(m[2].strip() or 0), m[3].strip(), m[4]) for m in matches if m
        ]
    return found


def command_of(language: str) -> list[str | Path]:
    if language == "python":
        return [pythons.interpreter(), "-B", SCRIPTS / "pools.py"]
    if language == "ruby":
        return [next(iter(rubies.built().values())).path, "--disable-gems", SCRIPTS / "pools.rb"]
    if language == "rust":
        cargo = [SOURCE / "tools/dev/cargo", BUILD, "build", "--quiet", "--bin", "pools"]
        subprocess.run(cargo, cwd=SOURCE / "tests/workloads/rust", check=True)
        return [BUILD / "cargo/debug/pools"]
    return [workload(f"wall/pools-{language}")]


@pytest.mark.parametrize(
    ("language", "prefix", "pool"),
    [
        ("c", "", "take_job"),
        ("cpp", "shop::", "shop::take_job"),
        pytest.param("rust", "pools::", "pools::take_job", marks=without_sanitizer),
        pytest.param("python", "", "_worker", marks=pythons.unsanitized),
        pytest.param("ruby", "Object#", "Object#take_job", marks=pythons.unsanitized),
    ],
)
def test_it_leads_with_the_function_that_waited(
    harness: Harness, language: str, prefix: str, pool: str
) -> None:
    flags = ["--profile", "wall", "-o", "run.rcap"]
    live = harness.ringprof("run", *flags, "--", *command_of(language)).stderr
    replayed = harness.ringprof("replay", "run.rcap").stdout

    for summary in (live, replayed):
        found = tables(summary)
        waits = {(row.function, row.waits_for) for row in found["Blocked"]}
        assert {(prefix + "take_lock", "lock"), (prefix + "take_nap", "sleep")} <= waits, summary
        assert pool not in {row.function for row in found["Blocked"]}, summary
        assert found["Idle"][0].function == pool, summary
        assert found["Idle"][0].threads >= POOL_THREADS, summary
        assert list(found)[-1] == "Idle"
        assert "__futex" not in summary
        assert sum(states(summary).values()) == pytest.approx(100, abs=0.3)
        assert states(summary)["blocked, but idle"] > states(summary)["blocked"]


@pytest.mark.skipif(
    not Path("/proc/self/schedstat").exists(),
    reason="this kernel does not count the waits for a CPU",
)
def test_waiting_for_a_cpu_is_not_blocked_time(harness: Harness) -> None:
    command = [*command_of("c"), "crowded"]
    summary = harness.ringprof("run", "--profile", "wall", "-o", "a.rcap", "--", *command).stderr
    found = tables(summary)

    assert states(summary)["runnable"] > 2 * states(summary)["running"], summary
    assert next(iter(found)) == "Ready"
    assert (found["Ready"][0].function, found["Ready"][0].waits_for) == ("compute", "a CPU")
    assert found["Running"][0].function == "compute"


@pytest.mark.parametrize("tag", ["span_id=00000000000000aa", "route=/cart"])
def test_a_pool_inside_a_request_is_not_idle(harness: Harness, tag: str) -> None:
    flags = ["--profile", "wall", "--tag", tag, "-o", "a.rcap"]
    summary = harness.ringprof("run", *flags, "--", *command_of("c")).stderr

    assert tables(summary)["Blocked"][0].function == "take_job"
    assert "Idle" not in tables(summary)


def summary_of(harness: Harness, *command: str | Path) -> str:
    summary: str = harness.ringprof(
        "run", "--profile", "wall", "-o", "a.rcap", "--", *command
    ).stderr
    return summary


def waits_of(summary: str, function: str) -> list[str]:
    """What the function was blocked on while not idle, the longest first."""
    return [row.waits_for for row in tables(summary).get("Blocked", []) if row.function == function]


@pythons.unsanitized
def test_the_gvl_under_a_c_method_is_not_io(harness: Harness, ruby: rubies.Ruby) -> None:
    summary = summary_of(harness, ruby.path, "--disable-gems", SCRIPTS / "contended.rb")

    assert waits_of(summary, "Object#read_zeros")[:1] == ["the GVL"], summary
    assert "I/O" in waits_of(summary, "Object#await_reply"), summary
    assert "condition" not in waits_of(summary, "Object#spin"), summary


@pythons.unsanitized
@pythons.each_version
def test_the_gil_under_a_c_module_is_not_a_condition(harness: Harness, version: str) -> None:
    summary = summary_of(harness, pythons.interpreter(version), "-B", SCRIPTS / "contended.py")

    assert waits_of(summary, "pack")[:1] == ["the GIL"], summary


@pythons.unsanitized
@pythons.each_version
def test_threads_that_await_a_reply_are_not_idle(harness: Harness, version: str) -> None:
    summary = summary_of(harness, pythons.interpreter(version), "-B", SCRIPTS / "stalled.py")

    assert waits_of(summary, "query_database")[:1] == ["I/O"], summary


def test_stalled_threads_are_told_from_a_pool(harness: Harness) -> None:
    summary = summary_of(harness, workload("wall/stalled"))

    assert "poll" in waits_of(summary, "query_database"), summary
    assert "I/O" in waits_of(summary, "hang_up"), summary
    assert "disk" in waits_of(summary, "empty_file"), summary
    assert [row.function for row in tables(summary)["Idle"]] == ["await_work"], summary


def test_a_cpp_namespace_is_not_rusts_runtime(harness: Harness) -> None:
    summary = summary_of(harness, workload("wall/namespaces"))

    assert "poll" in waits_of(summary, "core::query_database"), summary


@without_sanitizer
def test_rusts_runtime_is_known_without_debug_information(harness: Harness) -> None:
    program = harness.folder / "pools"
    subprocess.run(["objcopy", "--strip-debug", *command_of("rust"), program], check=True)
    summary = summary_of(harness, program)

    assert "lock" in waits_of(summary, "pools::take_lock"), summary
    assert tables(summary)["Idle"][0].function == "pools::take_job", summary


def test_a_released_capture(harness: Harness) -> None:
    capture = SOURCE / "tests/formats/version-1-types.rcap"
    summary = harness.ringprof("replay", capture, "--profile", "wall").stdout

    assert states(summary) == {"running": 0.7, "runnable": 3.0, "blocked": 96.3}
    assert tables(summary)["Blocked"] == [Row(96.3, 1, "sleep", "nap")]

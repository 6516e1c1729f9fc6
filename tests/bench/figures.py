"""Running the measured programs, and printing figures beside their limits."""

import os
import statistics
import subprocess
import time
from pathlib import Path

BUILD = Path(os.environ["RINGPROF_TEST_BUILD"])
RINGPROF = BUILD / "tools/ringprof"

_headings = []


def program(name):
    return BUILD / "tests/bench" / name


def measure(command, **variables):
    """Runs a program that prints "name value" lines, and returns those."""
    environment = {"PATH": os.environ["PATH"], **{k: str(v) for k, v in variables.items()}}
    result = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, timeout=600
    )
    if result.returncode != 0:
        raise SystemExit(f"{command} failed:\n{result.stderr}")
    return {name: float(value) for name, value in map(str.split, result.stdout.splitlines())}


def in_turns(runs, **contestants):
    """Calls each `runs` times, in turns, so that the machine's moods fall on all alike."""
    results = {name: [] for name in contestants}
    for _ in range(runs):
        for name, contestant in contestants.items():
            results[name].append(contestant())
    return results


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # the kernel's name for a process's CPU clock


def _note(line):
    """For the list that run.py ends with."""
    if path := os.environ.get("RINGPROF_BENCH_NOTES"):
        with open(path, "a") as notes:
            print(line, file=notes)


def not_measured(reason):
    print(f"  NOT MEASURED: {reason}", flush=True)
    _note(f"NOT MEASURED: {reason}")


def heading(text):
    _headings.append(text)
    print(f"\n{text}", flush=True)


def figure(label, values, unit="", at_most=None, at_least=None):
    """The median, the middle half of the runs, and the verdict if there is a limit."""
    median = statistics.median(values)
    spread = ""
    if len(values) > 1:
        low, _, high = statistics.quantiles(values, n=4, method="inclusive")
        spread = f"({low:.4g} to {high:.4g})"
    verdict = ""
    if at_most is not None:
        verdict = f"at most {at_most:g}: {'met' if median <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"at least {at_least:g}: {'met' if median >= at_least else 'MISSED'}"
    print(f"  {label:<44}{median:>10.4g} {unit:<5}{spread:<24}{verdict}".rstrip(), flush=True)
    if verdict.endswith("MISSED"):
        _note(f"{_headings[-1]}: {label}: {median:.4g} {unit}".rstrip() + f", {verdict}")


def ratios(values, baselines):
    return [value / baseline for value, baseline in zip(values, baselines, strict=True)]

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


def interleaved(runs, **contestants):
    """Calls each contestant `runs` times, interleaved, so that machine noise affects all alike."""
    results = {name: [] for name in contestants}
    for _ in range(runs):
        for name, contestant in contestants.items():
            results[name].append(contestant())
    return results


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # the kernel's id for a process's CPU clock


def _note(line):
    """Records a missed or unmeasured figure, for the summary that run.py prints."""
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
    """Prints the median, the interquartile range, and whether any limit was met."""
    median = statistics.median(values)
    spread = ""
    if len(values) > 1:
        low, _, high = statistics.quantiles(values, n=4, method="inclusive")
        spread = f"({low:.4g} to {high:.4g})"
    outcome = ""
    if at_most is not None:
        outcome = f"at most {at_most:g}: {'met' if median <= at_most else 'MISSED'}"
    if at_least is not None:
        outcome = f"at least {at_least:g}: {'met' if median >= at_least else 'MISSED'}"
    print(f"  {label:<44}{median:>10.4g} {unit:<5}{spread:<24}{outcome}".rstrip(), flush=True)
    if outcome.endswith("MISSED"):
        _note(f"{_headings[-1]}: {label}: {median:.4g} {unit}".rstrip() + f", {outcome}")


def ratios(values, baselines):
    return [value / baseline for value, baseline in zip(values, baselines, strict=True)]

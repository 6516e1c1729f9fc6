"""Captures: how fast they replay, how large they are, and both beside perf."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import BUILD, RINGPROF, figure, heading, interleaved, not_measured, ratios

MADE_CAPTURE = BUILD / "tests/workloads/exporter/made-capture"
STACKS = 10_000
SECONDS = int(os.environ.get("RINGPROF_BENCH_SECONDS", "50"))
# Debian's Python at varied work: compiling its library, and JSON, regular expressions and zlib.
WORKLOAD = """
import ast, glob, json, os, re, sys, time, zlib
while True:
    for path in sorted(glob.glob(os.path.dirname(os.__file__) + "/*.py")):
        text = open(path, encoding="utf-8").read()
        compile(ast.parse(text), path, "exec")
        zlib.compress(json.dumps(sorted(re.findall(r"\\w+", text))).encode())
        if time.process_time() > float(sys.argv[1]):
            sys.exit()
"""


def run(*command):
    """Returns the seconds that it took, its seconds of CPU time and its peak memory in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def replay(path):
    return run(RINGPROF, "replay", "-q", path, "-o", path.with_suffix(".folded"))


def samples_in(path):
    return json.loads(subprocess.check_output([RINGPROF, "inspect", "--json", path]))["samples"]


def long_captures(folder):
    heading(f"Replay to folded stacks: 32 frames, {STACKS} distinct stacks, two threads")
    runs = {}
    for samples in (1_000_000, 10_000_000):
        run(MADE_CAPTURE, folder / "made.rcap", samples, STACKS, 1000)
        runs[samples] = [replay(folder / "made.rcap") for _ in range(3)]
    short, long = ([peak for *_, peak in each] for each in runs.values())
    speeds = [10 / cpu for _, cpu, _ in runs[10_000_000]]
    figure("samples for each second of CPU", speeds, "M", at_least=2)
    figure("peak memory at 1 million samples", short, "MiB")
    figure("peak memory at 10 million samples", long, "MiB")
    figure("the second over the first", ratios(long, short), "x", at_most=1.2)


def perf_refusal(folder):
    if not shutil.which("perf"):
        return "perf is not installed"
    probe = subprocess.run([*perf_record(folder), "true"], capture_output=True, text=True)
    return " ".join(probe.stderr.split()[:20]) or "perf record failed" if probe.returncode else None


def perf_record(folder):
    flags = ["-q", "-N", "-e", "cpu-clock", "-F", "100", "--call-graph", "dwarf", "-o"]
    return ["perf", "record", *flags, folder / "perf.data", "--"]


def real_program(folder):
    heading(f"Python at varied work for {SECONDS} s, at 100 Hz")
    capture = folder / "real.rcap"
    # -I keeps the binding out, so that both profilers record the native stacks.
    workload = [sys.executable, "-I", "-c", WORKLOAD, str(SECONDS)]
    refusal = perf_refusal(folder)
    # Run both at once, to halve the wait. Both sample by CPU time, so they don't skew each other.
    perf = None if refusal else subprocess.Popen([*perf_record(folder), *workload])
    run(RINGPROF, "run", "-q", "-o", capture, "--", *workload)
    size = capture.stat().st_size / samples_in(capture)
    figure("capture for each sample, with names", [size], "B", at_most=40)
    if not perf or perf.wait():
        not_measured(f"perf: {refusal or 'perf record failed'}")
        return

    data = folder / "perf.data"
    script = ["perf", "script", "-i", data]
    count = len(subprocess.check_output([*script, "-G", "-F", "tid"]).split())
    figure("perf.data for each sample", [data.stat().st_size / count], "B")
    # The time to fold perf's output is left out. Like us, perf looks for inlined functions unless
    # it is given --no-inline.
    times = interleaved(
        7, perf=lambda: run(*script, "--no-inline")[0], ringprof=lambda: replay(capture)[0]
    )
    figure("perf script --no-inline", times["perf"], "s")
    figure("ringprof replay to folded stacks", times["ringprof"], "s")
    figure(
        "times faster than that perf", ratios(times["perf"], times["ringprof"]), "x", at_least=10
    )
    plain = run(*script)[0]
    figure("perf script", [plain], "s")
    figure("times faster than that", [plain / ours for ours in times["ringprof"]], "x", at_least=10)


with tempfile.TemporaryDirectory() as scratch:
    long_captures(Path(scratch))
    real_program(Path(scratch))

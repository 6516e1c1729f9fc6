"""What sampling at 4 kHz costs a busy thread of 32 frames, beside perf and async-profiler.

The program times a fixed loop in two ways. Its CPU clock shows the interrupts and signals that it
takes, which is all that it pays if another core is free. The wall clock also shows the profiler's
other processes, since all of them share one core here. Each profiler must show that it kept the
rate, and unwound the whole stack.
"""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import inputs
from figures import RINGPROF, figure, heading, interleaved, measure, not_measured, program, ratios

RATE_HZ = 4000
TURNS = 9
HOST = [program("plain_host"), "fixed_work"]
OUTERMOST = "level_39"


def output_of(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


def alone():
    return measure(HOST)


def under_ringprof(folder):
    capture = folder / "run.rcap"
    result = measure([RINGPROF, "run", "-q", "--rate", RATE_HZ, "-o", capture, "--", *HOST])
    summary = output_of(RINGPROF, "replay", capture)
    output_of(RINGPROF, "replay", "-o", folder / "run.folded", capture)
    capture.unlink()
    is_whole = OUTERMOST in (folder / "run.folded").read_text()
    return result | {"samples": int(summary.splitlines()[0].split()[-2]) * is_whole}


def under_perf(folder):
    data = folder / "perf.data"
    flags = ["--quiet", "--no-buildid-cache", "--call-graph", "dwarf", "-F", RATE_HZ, "-o", data]
    result = measure(["perf", "record", *flags, "--", *HOST])
    stacks = output_of("perf", "script", "--no-inline", "-F", "ip,sym", "-i", data)
    data.unlink()
    return result | {"samples": stacks.count(OUTERMOST)}


def under_async_profiler(folder, library):
    path = folder / "async.collapsed"
    options = f"start,quiet,event=cpu,alluser,cstack=dwarf,interval={10**9 // RATE_HZ}"
    result = measure(HOST, LD_PRELOAD=library, ASPROF_COMMAND=f"{options},file={path}")
    lines = [line for line in path.read_text().splitlines() if OUTERMOST in line]
    path.unlink()
    return result | {"samples": sum(int(line.rpartition(" ")[2]) for line in lines)}


def find_peers(folder):
    peers = {}
    if shutil.which("perf"):
        peers["perf"] = partial(under_perf, folder)
    else:
        not_measured("perf is not installed")
    try:
        peers["async-profiler"] = partial(under_async_profiler, folder, inputs.async_profiler())
    except inputs.Unavailable as reason:
        not_measured(f"async-profiler: {reason}")
    return peers


def main(folder):
    check = output_of(RINGPROF, "doctor", "--rate", RATE_HZ)
    if f"they work at {RATE_HZ} Hz" not in check:
        not_measured(f"perf events can't be used here; see `ringprof doctor --rate {RATE_HZ}`")
        return
    peers = find_peers(folder)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    runs = interleaved(TURNS, alone=alone, ringprof=partial(under_ringprof, folder), **peers)
    unprofiled = runs.pop("alone")

    heading("At 4 kHz: samples for each second of CPU time")
    for name, results in runs.items():
        figure(name, [1e9 * run["samples"] / run["cpu_ns"] for run in results], at_least=3500)
    for key, title in [
        ("elapsed_ns", "time for fixed work, with no core to spare"),
        ("thread_ns", "the same, in the busy thread alone"),
    ]:
        heading(f"At 4 kHz: {title}")
        times = {name: [run[key] for run in results] for name, results in runs.items()}
        for name, values in times.items():
            figure(f"{name} / alone", ratios(values, [run[key] for run in unprofiled]), "x")
        for name in peers:
            figure(f"ringprof / {name}", ratios(times["ringprof"], times[name]), "x", at_most=1)


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))

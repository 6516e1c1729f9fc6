"""What heap profiling costs the host, beside jemalloc's profiler, tcmalloc's and heaptrack."""

import ctypes.util
import shutil
import subprocess
import tempfile
from functools import partial

from figures import RINGPROF, figure, heading, interleaved, measure, not_measured, program, ratios

PAIRS = 50_000_000
HOST = program("heap_host")


def profiled(folder, command, **variables):
    run = [RINGPROF, "run", "--quiet", "--profile", "heap", "-o", f"{folder}/out.pb.gz"]
    return measure([*run, "--", *command], **variables)


def under_heaptrack(folder, threads):
    command = ["heaptrack", "-o", f"{folder}/track", HOST, "loop", threads, PAIRS // 200]
    output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return {"pair_ns": float(output.stdout.split("pair_ns ")[1].split()[0])}


def loop(folder, threads):
    heading(f"A small malloc and free on {threads} thread(s), in CPU time")
    command = [HOST, "loop", threads, PAIRS]
    contestants = {
        "glibc": partial(measure, command),
        "ringprof on glibc": partial(profiled, folder, command),
    }
    baselines = {"ringprof on glibc": "glibc"}
    for name, switch in [
        ("jemalloc", {"MALLOC_CONF": "prof:true,lg_prof_sample:19"}),
        ("tcmalloc", {"TCMALLOC_SAMPLE_PARAMETER": 512 * 1024}),
    ]:
        library = ctypes.util.find_library(name)
        if not library:
            not_measured(f"lib{name} is not installed")
            continue
        own, ours = f"{name}'s sampler", f"ringprof on {name}"
        contestants[name] = partial(measure, command, LD_PRELOAD=library)
        contestants[own] = partial(measure, command, LD_PRELOAD=library, **switch)
        contestants[ours] = partial(profiled, folder, command, LD_PRELOAD=library)
        baselines |= {own: name, ours: name}
    if shutil.which("heaptrack"):
        contestants["heaptrack"] = partial(under_heaptrack, folder, threads)
        baselines["heaptrack"] = "glibc"
    else:
        not_measured("heaptrack is not installed")

    runs = interleaved(5, **contestants)
    times = {name: [run["pair_ns"] for run in results] for name, results in runs.items()}
    for name, values in times.items():
        if name not in baselines:
            figure(name, values, "ns")
            continue
        limit = 1.2 if name == "ringprof on glibc" else None
        figure(f"{name} / {baselines[name]}", ratios(values, times[baselines[name]]), "x", limit)


def turns(folder, threads):
    """Alternates with plain glibc in one process, which is far steadier than separate runs.

    It overstates our cost: the sampler's throttle allows so many samples a second, and here they
    all fall in half of the time.
    """
    heading(f"The same on {threads} thread(s), alternating with plain glibc in one process")
    command = [HOST, "turns", threads, PAIRS]
    runs = interleaved(5, alone=partial(measure, command), ours=partial(profiled, folder, command))
    factors = {name: [run["pair_ns"] / run["direct_ns"] for run in runs[name]] for name in runs}
    figure("no profiler / glibc", factors["alone"], "x")
    figure("ringprof / glibc", factors["ours"], "x", 1.2)


def memory(folder):
    heading("Resident memory added with 1 GiB live, from 2000 stacks, after heavy churn")
    command = [HOST, "hold"]
    runs = interleaved(3, alone=partial(measure, command), ours=partial(profiled, folder, command))
    pairs = zip(runs["ours"], runs["alone"], strict=True)
    added = [(ours["rss_kib"] - alone["rss_kib"]) / 1024 for ours, alone in pairs]
    figure("ringprof, with its ring", added, "MiB", 4)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for count in (1, 2):
            loop(scratch, count)
            turns(scratch, count)
        memory(scratch)

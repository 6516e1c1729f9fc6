"""python_host.py PROFILER SERVER: a busy program that measures its own pauses on request.

Each line of input is "spin SECONDS" or "tags". Each answer is a line of JSON.
"""

import ctypes
import importlib
import json
import operator
import os
import random
import resource
import statistics
import sys
import time

CLOCK_MONOTONIC_COARSE = 6
SHORTEST_PAUSE_NS = 2000
DEPTH = 30


class Pauses:
    """Gaps in a loop that reads the clock: ticks of the kernel, with a sample or without."""

    def __init__(self, profiler):
        self.sampled, self.unsampled = [], []
        self._counters = (ctypes.c_uint64 * 2)(16)  # its size, and the records
        self._library = ctypes.PyDLL("libringprof.so.0") if profiler == "ringprof" else None

    def records(self):
        if self._library:
            self._library.ringprof_counters(self._counters)
        return self._counters[1]

    def _counts(self):
        switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
        return switches, self.records(), time.clock_gettime_ns(CLOCK_MONOTONIC_COARSE)

    def watch(self, nanoseconds):
        counts = self._counts()
        last = time.monotonic_ns()
        end = last + nanoseconds
        while last < end:
            now = time.monotonic_ns()
            if now - last > SHORTEST_PAUSE_NS:
                before, counts = counts, self._counts()
                was_preempted, was_sampled, has_ticked = map(operator.ne, before, counts)
                if (was_sampled or has_ticked) and not was_preempted:
                    (self.sampled if was_sampled else self.unsampled).append(now - last)
                now = time.monotonic_ns()
            last = now


def make_paths():
    """A hundred stacks of distinct functions."""
    paths = []
    for path in range(100):
        names = {"step_0": lambda leaf: leaf()}
        for level in range(1, DEPTH):
            source = f"def step_{level}(leaf):\n  return step_{level - 1}(leaf)"
            exec(compile(source, f"module_{path if level < 6 else 0}.py", "exec"), names)
        paths.append(names[f"step_{DEPTH - 1}"])
    return paths


def spin(profiler, paths, seconds):
    pauses = Pauses(profiler)
    records, end = pauses.records(), time.monotonic() + seconds
    while time.monotonic() < end:
        random.choice(paths)(lambda: pauses.watch(random.randrange(5_000_000, 25_000_000)))
    added_ns = 0
    if pauses.sampled:
        added_ns = statistics.median(pauses.sampled) - statistics.median(pauses.unsampled)
    with open("/proc/self/statm") as pages:
        resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return {"pause_ns": added_ns, "samples": pauses.records() - records, "resident": resident}


def time_tags(sdk, count=20_000):
    start = time.thread_time_ns()
    with sdk.tag_wrapper({"region": "eu", "tier": "web"}):
        for _ in range(count):
            with sdk.tag_wrapper({"route": "/checkout"}):
                pass
    return (time.thread_time_ns() - start) / count


def main():
    profiler, server = sys.argv[1:]
    paths = make_paths()
    sdk = None if profiler == "none" else importlib.import_module(profiler)
    assert not sdk or sdk.configure(application_name="b", server_address=server)
    for request, *seconds in map(str.split, sys.stdin):
        if request == "spin":
            answer = spin(profiler, paths, float(*seconds))
        else:
            answer = {"blocks_ns": [time_tags(sdk) for _ in range(9)]}
        print(json.dumps({**answer, "pid": os.getpid()}), flush=True)
    if sdk:
        sdk.shutdown()


main()

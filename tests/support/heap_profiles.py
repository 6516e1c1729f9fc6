"""Heap profiles of the programs in tests/workloads/heap, and what they should hold."""

import ctypes.util
import math
import statistics
from typing import NamedTuple

import pprof
import pytest
from harness import ASAN_RUNTIME, LIBRARY, workload

HOOKS = LIBRARY.with_name("libringprof-heap.so")
DEFAULT_INTERVAL = 512 * 1024
# The heap sampler takes this many samples in a burst before it starts to throttle.
BURST_SAMPLES = 2000
ALLOCATORS = ["glibc", "jemalloc", "mimalloc", "tcmalloc"]

needs_hooks = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="the sanitizer's malloc must come ahead of the hooks"
)


class Totals(NamedTuple):
    alloc_objects: int
    alloc_space: int
    inuse_objects: int
    inuse_space: int

    @property
    def allocated(self):
        return self[:2]

    @property
    def live(self):
        return self[2:]


def heap_host(program, *arguments):
    return [workload("heap") / program, *arguments]


def allocator_environment(name):
    """Variables that put a program on this allocator. Skips the test where it is not installed."""
    if name == "glibc":
        return {}
    library = ctypes.util.find_library(name)
    if not library:
        pytest.skip(f"lib{name} is not installed")
    return {"LD_PRELOAD": library}


def profile_heap(harness, command, interval=1, flags=(), kinds="heap", **options):
    """`ringprof run --profile heap`. The result's `profile` is the pprof file, decoded."""
    path = harness.folder / "heap.pb.gz"
    flags = ["--profile", kinds, "-q", "-o", path, *flags]
    if interval != DEFAULT_INTERVAL:
        flags += ["--heap-interval", interval]
    result = harness.ringprof("run", *flags, "--", *command, **options)
    result.profile = pprof.read(path if kinds == "heap" else path.with_name("heap.heap.pb.gz"))
    return result


def totals(samples):
    samples = list(samples)
    return Totals(*(sum(each.values[name] for each in samples) for name in Totals._fields))


def at_site(profile, function):
    """The totals of the stacks whose leaf is `function`."""
    return totals(each for each in profile.samples if each.stack[0] == function)


def declared_sites(stdout):
    """Each allocation site's true totals, as the host printed them."""
    rows = [line.split()[1:] for line in stdout.splitlines() if line.startswith("site ")]
    assert rows, stdout
    return {name: Totals(*map(int, numbers)) for name, *numbers in rows}


def assert_sites_are_exact(result):
    declared = declared_sites(result.stdout)
    assert {name: at_site(result.profile, name) for name in declared} == declared


def assert_not_throttled(profile):
    """Checks that the sampler did not throttle, which would widen the sampling error."""
    assert totals(profile.samples).alloc_space / profile.period < BURST_SAMPLES


def within_sampling_error(true_bytes, interval=DEFAULT_INTERVAL):
    """An approx() for a sampled estimate of `true_bytes`.

    Without throttling, the variance is at most bytes times interval. This allows six standard
    deviations, plus six intervals for the long tail of small counts.
    """
    return pytest.approx(true_bytes, abs=6 * math.sqrt(true_bytes * interval) + 6 * interval)


def assert_unbiased(estimates, truth, deviation):
    """The mean of independent estimates is within five standard errors of the truth.

    `deviation` is one estimate's standard deviation divided by the truth, measured and rounded up.
    An unbiased estimator then fails this check less than once in a million runs.
    """
    tolerance = 5 * deviation / math.sqrt(len(estimates))
    assert statistics.fmean(estimates) == pytest.approx(truth, rel=tolerance)

"""Heap profiles of programs that start the profiler themselves, and of custom allocators."""

import pprof
import pytest
from harness import ASAN_RUNTIME, preload, workload
from heap_profiles import (
    DEFAULT_INTERVAL,
    HOOKS,
    assert_sites_are_exact,
    assert_unbiased,
    at_site,
    heap_host,
    needs_hooks,
    totals,
    within_sampling_error,
)

PLUGIN = workload("heap") / "libreporter-plugin.so"
SITES = 12_000  # more than fit in the table of the smallest ring


def run(harness, command, interval=1, **variables):
    env = {"RINGPROF_PROFILE": "heap", "RINGPROF_HEAP_INTERVAL": interval, **variables}
    result = harness.run(command, env={**preload(), **env})
    result.profile = pprof.read(harness.folder / "heap.pb.gz")
    return result


@pytest.mark.parametrize(
    "program",
    [["reporter"], ["loader", PLUGIN], pytest.param(["reporter-hooked"], marks=needs_hooks)],
    ids=["linked", "loaded", "hooked"],
)
def test_a_custom_allocator_is_counted_once(harness, program):
    result = run(harness, heap_host(*program, "custom", 100, 64))
    profile = result.profile
    assert_sites_are_exact(result)
    assert result.stderr == ""
    assert {s.labels["phase"] for s in profile.samples if "from_pool" in s.stack} == {"sites"}
    assert at_site(profile, "small_ones") == (1, 10, 0, 0)
    assert at_site(profile, "resize") == (2, 50, 1, 30)
    assert at_site(profile, "carve") == (2, 96, 1, 32)
    is_hooked = program == ["reporter-hooked"]
    assert at_site(profile, "chunk") == ((1, 4096, 1, 4096) if is_hooked else (0, 0, 0, 0))


@needs_hooks
def test_frees_count_while_paused_or_stopped(harness):
    second = run(harness, heap_host("reporter-hooked", "restarted")).profile
    first = pprof.read(harness.folder / "first.pb.gz")
    assert at_site(first, "while_running") == (6, 6000, 5, 5000)
    assert at_site(second, "while_running") == (0, 0, 3, 3000)
    assert at_site(second, "after_restart") == (1, 100, 1, 100)
    # Nothing else: neither what was allocated in between, nor the collector's own.
    assert totals(first.samples) == (6, 6000, 5, 5000)
    assert totals(second.samples) == (1, 100, 4, 3100)


@needs_hooks
def test_new_works_where_the_linker_left_the_cxx_library_out(harness):
    assert_sites_are_exact(run(harness, heap_host("reporter-hooked", "without_runtime", 30, 64)))


def test_pauses_add_no_samples(harness):
    profile = run(harness, heap_host("reporter", "often_paused", 100), DEFAULT_INTERVAL).profile
    assert totals(profile.samples).alloc_space == within_sampling_error(100_000)


def test_throttled_sampling_is_unbiased(harness):
    rounds = 200_000
    # 100 trials allow 4.3% for the small blocks, 2.5% for the large, and 3% for those in use.
    trials = 25 if ASAN_RUNTIME else 100
    command = heap_host("reporter", "flood", rounds)
    profiles = [run(harness, command, "64KiB").profile for _ in range(trials)]
    # Far more samples were due than a ring holds, yet none was lost.
    assert {at_site(profile, "[lost]") for profile in profiles} == {(0, 0, 0, 0)}

    small = [at_site(profile, "small_ones") for profile in profiles]
    large = [at_site(profile, "large_ones") for profile in profiles]
    assert_unbiased([each.alloc_objects for each in small], 16 * rounds, deviation=0.085)
    assert_unbiased([each.alloc_space for each in small], 16_000 * rounds, deviation=0.085)
    assert_unbiased([each.alloc_objects for each in large], rounds, deviation=0.05)
    assert_unbiased([each.alloc_space for each in large], 48_000 * rounds, deviation=0.05)
    in_use = [a.inuse_space + b.inuse_space for a, b in zip(small, large, strict=True)]
    assert_unbiased(in_use, 32_000 * rounds, deviation=0.06)


def fill_the_table(harness, *then):
    """Returns the profile, and the totals of the small blocks."""
    command = heap_host("reporter", "many_sites", SITES, *then)
    profile = run(harness, command, RINGPROF_RING_MAX="1MiB").profile
    small = totals(each for each in profile.samples if each.stack[0] != "large_ones")
    assert at_site(profile, "large_ones").live == (1, 5_000_000)
    assert small.allocated == (SITES, 100 * SITES)
    return profile, small


def test_a_full_table_is_thinned_without_bias(harness):
    # 20 trials allow 3.9%.
    profiles, small = zip(*(fill_the_table(harness) for _ in range(20)), strict=True)
    assert {at_site(profile, "[lost]").live for profile in profiles} == {(0, 0)}
    assert {each.live for each in small} != {(SITES, 100 * SITES)}, "it did not thin"
    assert_unbiased([each.inuse_objects for each in small], SITES, deviation=0.035)
    assert_unbiased([each.inuse_space for each in small], 100 * SITES, deviation=0.035)


def test_a_full_table_empties_when_its_blocks_are_freed(harness):
    _, small = fill_the_table(harness, "free")
    assert small.live == (0, 0)


@needs_hooks
def test_hooks_that_are_loaded_too_late_get_a_warning(harness):
    result = run(harness, heap_host("reporter", "only_malloc", HOOKS))
    assert result.stderr.count("ringprof:") == 1
    assert "libringprof-heap.so came too late" in result.stderr


def test_an_empty_heap_profile_gets_a_warning_with_the_cause(harness):
    result = run(harness, heap_host("reporter", "only_malloc"))
    assert "link or preload libringprof-heap.so" in result.stderr
    quiet = run(harness, heap_host("reporter", "only_malloc"), RINGPROF_LOG_LEVEL="off")
    assert quiet.stderr == ""

"""Heap profiles of programs that start the profiler themselves, and of custom allocators."""

import pprof
import pytest
from harness import preload, workload
from heap_profiles import (
    DEFAULT_INTERVAL,
    HOOKS,
    assert_sites_are_exact,
    at_site,
    heap_host,
    needs_hooks,
    totals,
    within_sampling_error,
)

PLUGIN = workload("heap") / "libreporter-plugin.so"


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


def test_a_flood_is_thinned_without_bias(harness):
    rounds = 200_000
    profile = run(harness, heap_host("reporter", "flood", rounds), "64KiB").profile
    small, large = at_site(profile, "small_ones"), at_site(profile, "large_ones")
    # Far more came due than a ring holds, yet none was lost. The tolerances are six deviations.
    assert at_site(profile, "[lost]") == (0, 0, 0, 0)
    assert small.allocated == pytest.approx((16 * rounds, 16_000 * rounds), rel=0.45)
    assert large.allocated == pytest.approx((rounds, 48_000 * rounds), rel=0.25)
    assert small.inuse_space + large.inuse_space == pytest.approx(32_000 * rounds, rel=0.3)


@pytest.mark.parametrize("then", [[], ["free"]], ids=["kept", "freed"])
def test_a_full_table_still_adds_up(harness, then):
    count = 12_000
    command = heap_host("reporter", "many_sites", count, *then)
    profile = run(harness, command, RINGPROF_RING_MAX="1MiB").profile
    small = totals(each for each in profile.samples if each.stack[0] != "large_ones")
    assert at_site(profile, "large_ones").live == (1, 5_000_000)
    assert small.allocated == (count, 100 * count)
    if then:
        assert small.live == (0, 0)
        return
    assert at_site(profile, "[lost]").live == (0, 0)
    assert small.inuse_objects != count or small.inuse_space != 100 * count, "it did not thin"
    assert small.live == pytest.approx((count, 100 * count), rel=0.2)


@needs_hooks
def test_hooks_that_come_too_late_say_so(harness):
    result = run(harness, heap_host("reporter", "only_malloc", HOOKS))
    assert result.stderr.count("ringprof:") == 1
    assert "libringprof-heap.so came too late" in result.stderr


def test_a_profile_that_nothing_reported_to_says_why(harness):
    result = run(harness, heap_host("reporter", "only_malloc"))
    assert "link or preload libringprof-heap.so" in result.stderr
    quiet = run(harness, heap_host("reporter", "only_malloc"), RINGPROF_LOG_LEVEL="off")
    assert quiet.stderr == ""

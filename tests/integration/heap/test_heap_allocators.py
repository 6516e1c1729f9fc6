"""Heap totals are right for each entry point of each allocator, and hosts behave unchanged."""

import pytest
from harness import workload
from heap_profiles import (
    ALLOCATORS,
    DEFAULT_INTERVAL,
    Totals,
    allocator_environment,
    assert_not_throttled,
    assert_sites_are_exact,
    assert_unbiased,
    at_site,
    declared_sites,
    heap_host,
    needs_hooks,
    profile_heap,
    totals,
    within_sampling_error,
)
from hosts import reported

pytestmark = needs_hooks
on_each_allocator = pytest.mark.parametrize("allocator", ALLOCATORS)
in_both_languages = pytest.mark.parametrize("program", ["entry_points", "operators"])


@on_each_allocator
@in_both_languages
def test_every_call_is_counted_once_under_its_caller(harness, program, allocator):
    command = heap_host(program, "known", 100, 64)
    result = profile_heap(harness, command, env=allocator_environment(allocator))
    assert_sites_are_exact(result)
    assert at_site(result.profile, "first_size").live == (0, 0)
    assert result.stderr == ""

    sites = declared_sites(result.stdout)
    for sample in result.profile.samples:
        assert not any("libringprof" in f.mapping.path for f in sample.frames if f.mapping)
        if set(sites) & set(sample.stack):
            assert sample.stack[0] in (*sites, "first_size"), "counted a second time"
            assert sample.stack[-1] == "_start" and "main" in sample.stack


def estimate_known_sites(harness, program, allocator):
    """Checks each site's estimate, and returns the estimated and the true sums over all sites."""
    command = heap_host(program, "known", 1000, 16000)
    env = allocator_environment(allocator)
    result = profile_heap(harness, command, DEFAULT_INTERVAL, env=env)
    declared = declared_sites(result.stdout)
    assert result.profile.period == DEFAULT_INTERVAL
    assert_not_throttled(result.profile)
    for name, true in declared.items():
        found = at_site(result.profile, name)
        assert found.alloc_space == within_sampling_error(true.alloc_space), name
        assert found.inuse_space == within_sampling_error(true.inuse_space), name

    found = totals(each for each in result.profile.samples if set(each.stack[:1]) & set(declared))
    return found, Totals(*map(sum, zip(*declared.values(), strict=True)))


@on_each_allocator
@in_both_languages
def test_estimates_at_the_default_interval_are_without_bias(harness, program, allocator):
    # 10 trials allow 6.3% for what was allocated, and 9.5% for what is in use.
    trials = [estimate_known_sites(harness, program, allocator) for _ in range(10)]
    for column, deviation in enumerate(Totals(0.04, 0.04, 0.06, 0.06)):
        assert_unbiased([found[column] / true[column] for found, true in trials], 1, deviation)


def test_calls_that_not_every_allocator_has(harness):
    assert_sites_are_exact(profile_heap(harness, heap_host("entry_points", "rare", 30, 64)))


@on_each_allocator
def test_failures_and_empty_blocks(harness, allocator):
    env = allocator_environment(allocator)
    profile = profile_heap(harness, heap_host("entry_points", "edges"), env=env).profile
    assert at_site(profile, "survivor") == (1, 1000, 1, 1000)
    assert at_site(profile, "freed_after_failure") == (1, 300, 0, 0)
    assert at_site(profile, "resized_to_nothing") == (1, 200, 0, 0)
    assert at_site(profile, "empty_block") == (1, 0, 1, 0)
    assert at_site(profile, "fail_to_allocate") == (0, 0, 0, 0)


def test_estimating_leaves_errno_and_floating_point_flags_alone(harness):
    profile = profile_heap(harness, heap_host("entry_points", "edges"), 4096).profile
    assert_not_throttled(profile)
    assert at_site(profile, "by_malloc").alloc_space == within_sampling_error(3_000_000, 4096)


@pytest.mark.parametrize(
    ("allocator", "function"), [("jemalloc", "malloc_usable_size"), ("mimalloc", "mi_usable_size")]
)
def test_a_preloaded_allocator_still_serves(harness, allocator, function):
    command = heap_host("entry_points", "served_by", function)
    result = profile_heap(harness, command, env=allocator_environment(allocator))
    assert at_site(result.profile, "by_malloc") == (1, 100000, 0, 0)


def test_a_malloc_that_precedes_the_hooks_keeps_its_blocks_and_is_not_reentered(harness):
    assert profile_heap(harness, heap_host("own_malloc")).stdout == "done\n"


@on_each_allocator
def test_new_fails_as_it_does_unprofiled(harness, allocator):
    command = heap_host("operators", "failures")
    env = allocator_environment(allocator)
    alone = harness.run(command, env=env, check=False)
    result = profile_heap(harness, command, env=env, check=False)
    if alone.returncode < 0:  # mimalloc, built as C, aborts where it should throw
        assert result.returncode in (alone.returncode, 128 - alone.returncode)
        return
    assert reported(alone.stdout)["outcome"].startswith("caught 8, null 6")
    assert reported(result.stdout)["outcome"] == reported(alone.stdout)["outcome"]
    assert at_site(result.profile, "after_failures") == (1, 777, 1, 777)


@pytest.mark.parametrize("plugin", ["liboperators-plugin.so", "liboperators-static-plugin.so"])
def test_a_cxx_plugin_in_a_c_program(harness, plugin):
    loader = heap_host("loader", workload("heap") / plugin)
    assert_sites_are_exact(profile_heap(harness, [*loader, "known", 30, 64]))
    outcome = reported(profile_heap(harness, [*loader, "failures"]).stdout)["outcome"]
    assert outcome == reported(harness.run([*loader, "failures"]).stdout)["outcome"]


def test_jemallocs_own_profiler_may_run_at_the_same_time(harness):
    env = {**allocator_environment("jemalloc"), "MALLOC_CONF": "prof:true,lg_prof_sample:0"}
    command = heap_host("lives", "traded", 500)
    result = profile_heap(harness, command, flags=["--rate", 1000], kinds="cpu,heap", env=env)
    assert at_site(result.profile, "passing") == (4000, 400_000, 0, 0)


@pytest.mark.parametrize("unwinder", ["frame-pointer", "libunwind"])
def test_the_other_unwinders_find_the_same_leaves(harness, unwinder):
    command = heap_host("entry_points", "known", 10, 64)
    assert_sites_are_exact(profile_heap(harness, command, flags=["--unwinder", unwinder]))


def test_a_program_with_a_sanitizer_runs(harness):
    command = [workload("burn-asan"), 1]
    result = profile_heap(harness, command, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert result.stderr == "", "neither the sanitizer nor the hooks complain"


def test_a_host_that_asks_for_no_heap_profile_gets_no_hooks(harness):
    for kinds, is_hooked in [("cpu", False), ("heap", True)]:
        command = ["cat", "/proc/self/maps"]
        result = harness.ringprof("run", "--profile", kinds, "-o", "out.pb.gz", "--", *command)
        assert ("libringprof-heap.so" in result.stdout) == is_hooked

"""The hooks on another libc and another CPU."""

import pprof
import pytest
from exporting import Folder
from heap_profiles import assert_sites_are_exact, at_site
from platforms import built_for

on_each_platform = pytest.mark.parametrize("name", ["musl", "glibc-2.28", "aarch64"])


def profile_heap_on(harness, name, *command):
    platform = built_for(name)
    output = harness.folder / "heap.pb.gz"
    folder = Folder(harness)
    folder.serve("-o", output)
    env = {
        "LD_PRELOAD": f"{platform.collector}/libringprof-heap.so:{platform.library}",
        "RINGPROF_SESSION": folder.path,
        "RINGPROF_PROFILE": "heap",
        "RINGPROF_HEAP_INTERVAL": 1,
    }
    result = platform.run(harness, *command, env=env)
    folder.finish()
    result.profile = pprof.read(output)
    return result


@on_each_platform
def test_every_call_is_counted_once(harness, name):
    result = profile_heap_on(harness, name, "entry_points", "known", 30, 64)
    assert_sites_are_exact(result)
    assert result.stderr == ""
    # Where an allocator builds one call on another, the leaf would be in libc.
    inner = [s.stack for s in result.profile.samples if s.stack[1:2] and s.stack[1][:3] == "by_"]
    assert {stack[0] for stack in inner} == {"first_size"}


@on_each_platform
def test_a_failed_realloc_keeps_the_block_live(harness, name):
    profile = profile_heap_on(harness, name, "entry_points", "edges").profile
    assert at_site(profile, "survivor") == (1, 1000, 1, 1000)
    assert at_site(profile, "freed_after_failure") == (1, 300, 0, 0)
    assert at_site(profile, "resized_to_nothing") == (1, 200, 0, 0)

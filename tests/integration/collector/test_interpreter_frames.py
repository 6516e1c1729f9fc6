"""The contract between the collector and a binding, from the handler to the profile."""

import pytest
from folded import Folded
from harness import ASAN_RUNTIME
from hosts import (
    about_ms,
    assert_adds_up,
    contains_in_order,
    host,
    profile_with_labels,
    reported,
    stacks_through,
)

pytestmark = pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer resizes stack frames")


def assert_interleaved(folded):
    for stack in stacks_through(folded, "native_work"):
        assert contains_in_order(stack, "main", "outer", "native_callback", "inner", "inner_body")
        assert "evaluate" not in stack


def replayed(harness, *files):
    path = harness.folder / "replayed.folded"
    harness.ringprof("replay", *files, "-o", path)
    return Folded(path)


def leave_ring(harness, *arguments):
    rings = harness.runtime_dir / "rings"
    rings.mkdir()
    command = host("interpreted", *arguments)
    harness.ringprof("run", "--sidecar", rings, "--", *command, check=False)
    return harness.rings()


@pytest.mark.parametrize("unwinder", ["eh-frame", "libunwind"])
def test_frames_are_spliced_by_stack_address_live_and_in_a_capture(harness, unwinder):
    flags = ["--unwinder", unwinder, "-o", "run.rcap"]
    assert_interleaved(harness.profile(host("interpreted", "nested"), flags).folded)
    assert_interleaved(replayed(harness, "run.rcap"))


def test_a_killed_hosts_ring_holds_the_names(harness):
    assert_interleaved(replayed(harness, *leave_ring(harness, "nested", "and die")))


def test_a_forked_child_has_names_of_its_own(harness):
    folded = harness.profile(host("interpreted", "forked")).folded
    assert folded.inclusive_ns("in_parent") == about_ms(150)
    assert folded.inclusive_ns("in_child") == about_ms(150)


def test_a_name_expires_after_one_more_epoch_and_is_then_unknown_not_wrong(harness):
    folded = replayed(harness, *leave_ring(harness, "churning"))
    callers = {
        stack[stack.index("inner_body") - 1] for stack in stacks_through(folded, "inner_body")
    }
    assert callers == {"[unknown]", "kept"}


def test_deferred_time_is_counted_once(harness):
    result = harness.profile(host("interpreted", "deferring"))
    assert result.folded.self_ns("late") == about_ms(200)
    assert_adds_up(result)


def test_blocks_that_a_child_inherits_keep_their_names(harness):
    flags = ["--profile", "heap", "--heap-interval", "1", "--labels", "pid"]
    result = profile_with_labels(harness, host("interpreted", "inheriting"), flags)
    child = str(reported(result.stdout)["child"])
    stacks = [s.stack for s in result.profile.samples if s.labels["pid"] == child]
    callers = {stack[stack.index("allocate") + 1] for stack in stacks if "allocate" in stack}
    assert callers == {"last_epoch", "this_epoch", "in_child"}

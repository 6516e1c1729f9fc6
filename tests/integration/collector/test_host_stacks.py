"""Stacks that are small, deep, foreign or garbled, under each unwinder."""

import pytest
from hosts import MS, contains_in_order, host, is_complete, stacks_through

each_unwinder = pytest.mark.parametrize("unwinder", ["eh-frame", "frame-pointer", "libunwind"])
each_cfi_unwinder = pytest.mark.parametrize("unwinder", ["eh-frame", "libunwind"])


def profile(harness, unwinder, *scenario, flags=()):
    flags = ["--rate", 1000, "--unwinder", unwinder, *flags]
    return harness.profile(host("stacks", *scenario), flags).folded


@each_unwinder
def test_a_nearly_full_minimum_size_stack(harness, unwinder):
    assert profile(harness, unwinder, "smallest_thread").share("bare_work") > 0.5


@each_unwinder
def test_a_small_alternate_stack_stays_installed_and_is_never_overrun(harness, unwinder):
    assert profile(harness, unwinder, "small_alternate_stack").inclusive_ns("work") > 100 * MS


def test_an_alternate_stack_too_small_for_any_signal(harness):
    folded = profile(harness, "eh-frame", "useless_alternate_stack")
    assert folded.total_ns > 200 * MS and "bare_work" in folded.functions


@each_cfi_unwinder
@pytest.mark.parametrize(
    ("scenario", "callers"),
    [
        ("inside_a_handler", ["inside_a_handler", "working_handler", "work"]),
        ("realigned", ["realigned", "realigned_frame", "work"]),
        ("odd_base", ["odd_base", "call_with_odd_base", "bare_work"]),
    ],
)
def test_unusual_frames_are_crossed(harness, unwinder, scenario, callers):
    for stack in stacks_through(profile(harness, unwinder, scenario), callers[-1]):
        assert stack[0] == "_start" and contains_in_order(stack, "main", *callers)


def test_coroutines_with_tiny_stacks_end_at_their_entry(harness):
    folded = profile(harness, "eh-frame", "coroutines")
    for name in ("first", "second"):
        for stack in stacks_through(folded, f"{name}_leaf"):
            assert is_complete(stack) and stack[1:3] == (f"{name}_fiber", f"{name}_leaf")


@each_unwinder
def test_a_corrupt_stack_is_marked_incomplete(harness, unwinder):
    folded = profile(harness, unwinder, "garbage")
    for leaf in ("spin_without_rules", "[unknown]"):
        roots = {stack[0] for stack in stacks_through(folded, leaf)}
        assert "[incomplete]" in roots and roots <= {"[incomplete]", "_start"}, folded
    assert "[incomplete]" in {stack[0] for stack in stacks_through(folded, "spin_with_bad_rules")}


@each_cfi_unwinder
@pytest.mark.parametrize(
    ("frames", "flags", "kept"),
    [
        (100, [], None),
        (200, [], 128),
        (900, ["--depth", 1000], None),
        (2000, ["--depth", 1000], 1000),
    ],
)
def test_a_stack_over_the_depth_limit_is_marked_truncated(harness, unwinder, frames, flags, kept):
    folded = profile(harness, unwinder, "deep", frames, flags=flags)
    stack = max(stacks_through(folded, "work"), key=folded.stacks.get)
    if kept:
        assert stack[0] == "[truncated]" and stack.count("recurse") == kept - 1
    else:
        assert stack[0] == "_start" and stack.count("recurse") == frames


@pytest.mark.parametrize("unwinder", ["eh-frame", "frame-pointer"])
def test_a_program_with_frame_pointers_and_no_unwind_tables(harness, unwinder):
    command = host("shares-with-frame-pointers", "split", 500)
    folded = harness.profile(command, ["--unwinder", unwinder]).folded
    stack = max(stacks_through(folded, "sixty"), key=folded.stacks.get)
    assert stack[0] == "_start" and contains_in_order(stack, "main", "split", "sixty")

"""The programs in tests/workloads/hosts, and what they report."""

from pathlib import Path

import pprof
import pytest
from harness import ASAN_RUNTIME, workload

MS = 1_000_000
needs_start_routines = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="the sanitizer starts every thread in a routine of its own"
)
needs_no_filter = pytest.mark.skipif(
    "Seccomp:\t2" in Path("/proc/self/status").read_text(),
    reason="no call is checked under a seccomp filter",
)


def host(program, *arguments):
    return [workload("hosts") / program, *arguments]


def reported(stdout):
    """Parses a host's "name value" lines into a dict, converting integers."""
    pairs = (line.partition(" ")[::2] for line in stdout.splitlines())
    return {name: int(text) if text.lstrip("-").isdigit() else text for name, text in pairs}


def profile_with_labels(harness, command, flags=(), **options):
    """`ringprof run` into a pprof file. The result's `profile` is that file, decoded."""
    path = harness.folder / "labelled.pb.gz"
    result = harness.ringprof("run", "-o", path, *flags, "--", *command, **options)
    result.profile = pprof.read(path)
    return result


def assert_adds_up(result):
    assert result.folded.total_ns == pytest.approx(reported(result.stdout)["cpu_ns"], rel=0.02)


def about_ms(milliseconds):
    """An approx() for the sampled time of a piece of work.

    The work starts and ends between samples, which can come several periods late under load.
    """
    return pytest.approx(milliseconds * MS, abs=max(45, 0.15 * milliseconds) * MS)


def is_total_of(total_ns, milliseconds):
    """Whether a chain of programs counts once. Its wrappers add a little to their work."""
    return -45 < total_ns / MS - milliseconds < 150


def stacks_through(folded, function):
    stacks = [stack for stack in folded.stacks if function in stack]
    assert stacks, f"{function} is not in the profile:\n{folded}"
    return stacks


def is_complete(stack):
    return stack[0] not in ("[incomplete]", "[truncated]", "[lost]")


def contains_in_order(stack, *functions):
    remaining = iter(stack)
    return all(function in remaining for function in functions)


def labels_under(profile, function, *keys):
    """The distinct values that these labels have on the function's samples."""
    samples = [sample for sample in profile.samples if function in sample.stack]
    return {tuple(sample.labels.get(key) for key in keys) for sample in samples}

"""Hosts that say when they took each step (tests/workloads/wall/moments.*), and ranges of them."""

from typing import NamedTuple

import captures
from harness import workload

MS = 1_000_000
PERIOD_NS = 10 * MS
MOMENTS = workload("wall/moments")


class Stretch(NamedTuple):
    start_ns: int
    end_ns: int

    @property
    def length_ns(self):
        return self.end_ns - self.start_ns

    def widened(self, by_ns):
        return Stretch(self.start_ns - by_ns, self.end_ns + by_ns)

    def flags(self):
        start, end = (f"@{ns // 10**9}.{ns % 10**9:09}" for ns in self)
        return ["--from", start, "--to", end]


def steps_in(stdout):
    """By name, the last step of that name."""
    rows = (line.split() for line in stdout.splitlines())
    return {name: Stretch(int(start), int(end)) for name, start, end in rows}


def record(harness, command, *flags, **options):
    """Profiles wall time into run.rcap and run.folded. Returns that profile, and the steps."""
    result = harness.profile(command, ["--profile", "wall", "-o", "run.rcap", *flags], **options)
    return result.folded, steps_in(result.stdout)


def within(harness, stretch, *files):
    return captures.replay(harness, *(files or ["run.rcap"]), *stretch.flags())


def ns_in(folded, function):
    """Ruby's methods carry their class."""
    return folded.inclusive_ns(function) + folded.inclusive_ns(f"Object#{function}")

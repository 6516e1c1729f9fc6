"""Reads a .folded profile: one `root;...;leaf nanoseconds` a line."""

import re
from collections import Counter
from pathlib import Path

LOCATION_SUFFIX = re.compile(r" \([^()]*\)$")


class Folded:
    def __init__(self, path):
        # A frame such as `main` gets a "(location)" suffix only if another sampled function has the
        # same name, so most tests compare frames without it.
        self.stacks = Counter()  # frames without suffixes, root first -> nanoseconds
        self.written_stacks = Counter()  # the same, with the suffixes
        for line in Path(path).read_text(errors="surrogateescape").split("\n")[:-1]:
            stack, _, weight = line.rpartition(" ")
            frames = stack.split(";")
            self.stacks[tuple(LOCATION_SUFFIX.sub("", frame) for frame in frames)] += int(weight)
            self.written_stacks[tuple(frames)] += int(weight)

    @property
    def total_ns(self):
        return sum(self.stacks.values())

    @property
    def functions(self):
        return {frame for stack in self.stacks for frame in stack}

    def inclusive_ns(self, function):
        return sum(weight for stack, weight in self.stacks.items() if function in stack)

    def self_ns(self, function):
        return sum(weight for stack, weight in self.stacks.items() if stack[-1] == function)

    def share(self, function):
        """The part of the total, from 0 to 1, with `function` on the stack."""
        return self.inclusive_ns(function) / self.total_ns

    def __repr__(self):
        return "\n".join(f"{';'.join(s)} {weight}" for s, weight in self.stacks.most_common(20))

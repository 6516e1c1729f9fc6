"""Reads a .folded profile: one `root;...;leaf nanoseconds` a line."""

from collections import Counter
from pathlib import Path


class Folded:
    def __init__(self, path):
        self.stacks = Counter()  # frames, root first -> nanoseconds
        for line in Path(path).read_text(errors="surrogateescape").split("\n")[:-1]:
            stack, _, weight = line.rpartition(" ")
            self.stacks[tuple(stack.split(";"))] += int(weight)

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

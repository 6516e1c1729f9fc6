"""The cost of a span that is not kept, compared with reading the clock at its start and end."""

import tempfile

from collector import profiled
from figures import figure, heading, program


def spans(folder: str) -> None:
    heading("A span that is not kept, with three tags in force")
    runs = [profiled(folder, program("tags"), "spans") for _ in range(9)]
    figure("ringprof_span_set, to begin and to end", [run["span"] for run in runs], "ns", 50)
    figure("ringprof_request_begin and _end", [run["request"] for run in runs], "ns", 50)
    figure("a span that ends the one before", [run["successor"] for run in runs], "ns", 50)
    figure("a nested span", [run["nested"] for run in runs], "ns")
    figure("two readings of the clock", [2 * run["clock"] for run in runs], "ns")
    figure("a span / two readings", [run["span"] / (2 * run["clock"]) for run in runs], "x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        spans(scratch)

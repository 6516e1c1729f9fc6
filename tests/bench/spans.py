"""The cost of a span, compared with reading the clock at its start and end."""

import tempfile

from figures import RINGPROF, figure, heading, measure, program


def spans(folder: str) -> None:
    heading("A span that is not kept, with three tags in force")
    command = [RINGPROF, "run", "--quiet", "-o", f"{folder}/out.rcap", "--", program("tags")]
    runs = [measure([*command, "spans"]) for _ in range(9)]
    figure("ringprof_span_set, to begin and to end", [run["span"] for run in runs], "ns", 50)
    figure("ringprof_request_begin and _end", [run["request"] for run in runs], "ns", 50)
    figure("a span that ends the one before", [run["successor"] for run in runs], "ns")
    figure("a nested span", [run["nested"] for run in runs], "ns")
    figure("two readings of the clock", [2 * run["clock"] for run in runs], "ns")
    figure("a span / two readings", [run["span"] / (2 * run["clock"]) for run in runs], "x")
    heading("A span that is kept")
    figure("its end", [measure([*command, "kept_spans"])["kept"] for _ in range(9)], "ns")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        spans(scratch)

"""The `ringprof` and `ringprof-exporter` commands of a package that pip installed."""

import os
import signal
import sys


def _exec(name: str) -> None:
    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", name)
    # Python ignores these as it starts, and the profiled program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"ringprof: can't run {program}: {error.strerror}")


def ringprof() -> None:
    _exec("ringprof")


def exporter() -> None:
    _exec("ringprof-exporter")

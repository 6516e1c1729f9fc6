"""What a Ruby program pays at 100 Hz, beside Debian's stackprof. pauses.c gives the method.

stackprof keeps whole stacks, and its results are taken and serialized every 10 s. It ships nothing.
"""

import os
import subprocess
from pathlib import Path

import added_cpu
import rubies
from figures import figure, heading, not_measured, program

HOST = Path(__file__).with_name("ruby_host.rb")
# The exporter symbolizes its first window, and so warms up, during the program's second window.
WARM_UP = 2
WINDOWS = WARM_UP + 3


def measure(ruby, profiler, server, windows=WINDOWS):
    arguments = [HOST, profiler, server.url, program("libpauses.so"), windows]
    return added_cpu.windows(ruby.command(*arguments, gems=True), {"PATH": os.environ["PATH"]})[
        WARM_UP:
    ]


def main():
    ruby = next(iter(rubies.built().values()), None)
    if not ruby:
        not_measured("there is no Ruby in -Drubies")
        return
    names = ["ringprof"]
    if subprocess.run([ruby.path, "-e", "gem 'stackprof'"], capture_output=True).returncode == 0:
        names.append("stackprof")
    else:
        not_measured("stackprof is not installed (on Debian: ruby-stackprof)")
    with added_cpu.receiver() as server:
        results = {name: measure(ruby, name, server) for name in names}
        (alone,) = measure(ruby, "none", server, windows=WARM_UP + 1)
    if not server.sizes or not all(each.samples for run in results.values() for each in run):
        raise SystemExit("a profiler took no samples, or ringprof uploaded nothing")

    heading(f"Added CPU at 100 Hz and 30 frames of Ruby {ruby.version}, in percent of a busy core")
    for name, windows in results.items():
        figure(f"{name}: samples in 10 s", [each.samples for each in windows])
        figure(f"{name}: a sample", [1e5 * w.in_handler / w.samples for w in windows], "us")
        figure(f"{name}: in the busy thread", [each.in_handler for each in windows], "%")
        figure(f"{name}: other threads", [each.other_threads for each in windows], "%")
        figure(f"{name}: other processes", [each.other_processes for each in windows], "%")
        limit = 0.5 if name == "ringprof" else None
        figure(f"{name}: in all", [each.total for each in windows], "%", limit)
    if "stackprof" in results:
        ours, peers = (sum(each.total for each in results[name]) for name in names)
        figure("ringprof / stackprof", [ours / peers], "x", 1)

    heading("Resident memory added to the host")
    for name, windows in results.items():
        figure(
            name, [windows[-1].rss_mib - alone.rss_mib], "MiB", 5 if name == "ringprof" else None
        )


main()

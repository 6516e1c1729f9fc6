"""What a wall-clock profile costs, and which calls it interrupts, beside gperftools."""

import contextlib
import ctypes.util
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from figures import BUILD, RINGPROF, cpu_seconds, figure, heading, measure, not_measured, program

WORKLOADS = BUILD / "tests/workloads/wall"
WARM_SECONDS, SPAN_SECONDS, SPANS = 2.5, 2, 4


def family(pid):
    yield pid
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            for child in (task / "children").read_text().split():
                yield from family(int(child))


def idle_cost(run, threads):
    command = [*run, WORKLOADS / "waits-O2", "idle", threads - 1, 600_000, "exit"]
    process = subprocess.Popen(list(map(str, command)), start_new_session=True)
    shares = {"host": [], "exporter": []}
    try:
        time.sleep(WARM_SECONDS)
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in family(process.pid)}
        for _ in range(SPANS):
            used = {pid: -cpu_seconds(pid) for pid in names}
            time.sleep(SPAN_SECONDS)
            for pid in names:
                used[pid] += cpu_seconds(pid)
            host = sum(used[pid] for pid, name in names.items() if name.startswith("waits"))
            shares["host"].append(100 * host / SPAN_SECONDS)
            shares["exporter"].append(100 * (sum(used.values()) - host) / SPAN_SECONDS)
    finally:
        os.kill(process.pid, signal.SIGTERM)
        process.wait()
    figure(f"{threads} idle: in the host", shares["host"], "%", 2.5)
    figure(f"{threads} idle: in the exporter", shares["exporter"], "%")


def busy_cost(run):
    runs = [measure([*run, WORKLOADS / "waits-O2", "busy", 2000]) for _ in range(3)]
    figure("1 busy: the helper thread", [each["others_ns"] / 2e7 for each in runs], "%", 2.5)
    runs = [measure([*run, program("beside_empty_handler"), 100, 2]) for _ in range(3)]
    factors = [each["profiler_ns"] / each["empty_ns"] for each in runs]
    figure("1 busy: pause for a sample / empty handler", factors, "x")


def interruptions(run, folder):
    heading("Calls that failed or ended early, of 100,000 timed ones")
    command = [WORKLOADS / "interruptions", 100_000]
    figure("ringprof", [measure([*run, *command])["cut"]], at_most=0)
    library = ctypes.util.find_library("profiler")
    if not library:
        not_measured("gperftools is not installed")
        return
    variables = {"LD_PRELOAD": library, "CPUPROFILE": f"{folder}/gperf", "CPUPROFILE_REALTIME": 1}
    figure("gperftools, real time", [measure(command, **variables)["cut"]])


def main():
    with tempfile.TemporaryDirectory() as folder:
        run = [RINGPROF, "run", "--quiet", "--profile", "wall", "-o", f"{folder}/out.pb.gz", "--"]
        heading("Share of one core that a wall-clock profile takes at 100 Hz")
        for threads in (1, 100, 2000):
            idle_cost(run, threads)
        busy_cost(run)
        interruptions(run, folder)


if __name__ == "__main__":
    main()

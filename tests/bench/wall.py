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
MOMENTS = WORKLOADS / "moments"
# Polls take about 4 s to back off fully.
WARM_SECONDS, SPAN_SECONDS, SPANS = 5, 2, 4
MS = 1_000_000


def family(pid):
    yield pid
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            for child in (task / "children").read_text().split():
                yield from family(int(child))


def idle_shares(run, command):
    """The percentages of a core that the hosts take, and that the exporter takes."""
    argv = list(map(str, [*run, *command]))
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, start_new_session=True)
    hosts, exporter = [], []
    try:
        time.sleep(WARM_SECONDS)
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in family(process.pid)}
        for _ in range(SPANS):
            used = {pid: -cpu_seconds(pid) for pid in names}
            time.sleep(SPAN_SECONDS)
            for pid in names:
                used[pid] += cpu_seconds(pid)
            ours = sum(used[pid] for pid, name in names.items() if name.startswith("ringprof"))
            hosts.append(100 * (sum(used.values()) - ours) / SPAN_SECONDS)
            exporter.append(100 * ours / SPAN_SECONDS)
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()
    return hosts, exporter


def idle_threads(run, threads):
    hosts, exporter = idle_shares(run, [MOMENTS, f"idlers:{threads - 1}", "wait_a:600000"])
    figure(f"{threads} idle: in the host", hosts, "%", 2.5)
    figure(f"{threads} idle: in the exporter", exporter, "%")


def idle_threads_beside_work(run, threads):
    """One thread that wakes often keeps the polls from backing off."""
    command = [MOMENTS, f"idlers:{threads}", "heartbeat:100", "wait_a:600000"]
    hosts, _ = idle_shares(run, command)
    figure(f"{threads} idle, 1 waking: in the host", hosts, "%", 2.5)


def idle_processes(run):
    script = 'for i in $(seq 50); do "$0" wait_a:600000 & done; wait'
    hosts, exporter = idle_shares(run, ["sh", "-c", script, MOMENTS])
    figure("50 idle processes: in the hosts", hosts, "%")
    figure(
        "50 idle processes: with the exporter",
        list(map(sum, zip(hosts, exporter, strict=True))),
        "%",
        1,
    )


def recorded_ns(capture, function, flag, time_ns):
    folded = capture.with_suffix(".folded")
    when = f"@{time_ns // 10**9}.{time_ns % 10**9:09}"
    subprocess.run([RINGPROF, "replay", "-q", capture, flag, when, "-o", folded], check=True)
    lines = folded.read_text().splitlines()
    return sum(int(line.rpartition(" ")[2]) for line in lines if f";{function};" in line)


def edges(folder):
    heading("How far the recorded edges of waits of 50 ms to 2 s lie from the true ones")
    capture, errors = Path(folder, "edges.rcap"), []
    for turn in range(10):
        steps = [f"spin:{20 + turn}", "wait_a:50", "wait_b:2000", "wait_c:120", f"spin:{5 + turn}"]
        command = [RINGPROF, "run", "-q", "--profile", "wall", "-o", capture, "--", MOMENTS]
        printed = subprocess.check_output([*command, *steps, "wait_d:300", "spin:20"], text=True)
        for name, start, end in map(str.split, printed.splitlines()):
            middle, half = (int(start) + int(end)) // 2, (int(end) - int(start)) // 2
            if name != "spin":
                sides = (recorded_ns(capture, name, flag, middle) for flag in ("--to", "--from"))
                errors += [abs(side - half) / MS for side in sides]
    figure("typical", errors, "ms")
    figure(f"worst of {len(errors)}", [max(errors)], "ms", 20)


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
            idle_threads(run, threads)
        for threads in (100, 2000):
            idle_threads_beside_work(run, threads)
        idle_processes(run)
        busy_cost(run)
        edges(folder)
        interruptions(run, folder)


if __name__ == "__main__":
    main()

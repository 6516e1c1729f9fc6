"""What Debian's redis-server loses under redis-benchmark on loopback, beside gperftools.

Each round has a new server. Its CPU time for a request includes the profiler's threads, but not the
exporter, whose cost is in exporter.py.
"""

import csv
import ctypes.util
import json
import os
import socket
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from figures import RINGPROF, cpu_seconds, figure, heading, interleaved, not_measured, ratios

TURNS = 9
COMMANDS = ["set", "get", "lpush", "lpop"]
REQUESTS = 120_000  # of each command


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def ask(port, *words):
    command = ["redis-cli", "-h", "127.0.0.1", "-p", str(port), *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout


def await_pid(port, process, folder):
    """Waits for the pid file in `folder`, which tells our server from another on the same port."""
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        path = Path(folder, "pid")
        if path.exists() and (pid := path.read_text().strip()) and ask(port, "ping"):
            return int(pid)
        time.sleep(0.01)
    raise SystemExit("redis-server did not start")


def load(port, requests):
    """Returns the requests a second. The pipeline makes the server the bottleneck."""
    command = ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "--csv", "-n", requests]
    command += ["-c", 16, "-P", 16, "-r", 10_000, "-t", ",".join(COMMANDS)]
    output = subprocess.check_output(list(map(str, command)), text=True, timeout=120)
    rates = [float(row["rps"]) for row in csv.DictReader(output.splitlines())]
    return len(rates) / sum(1 / rate for rate in rates)


def serve(folder, wrapper=(), **variables):
    port = free_port()
    command = [*wrapper, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    command += ["--dir", folder, "--pidfile", f"{folder}/pid"]
    environment = {"PATH": os.environ["PATH"], **variables}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=environment, **quiet) as process:
        try:
            pid = await_pid(port, process, folder)
            load(port, REQUESTS // 10)
            before = cpu_seconds(pid)
            rate = load(port, REQUESTS)
            used = cpu_seconds(pid) - before
        finally:
            process.terminate()
    return {"rate": rate, "cpu_ns": 1e9 * used / REQUESTS / len(COMMANDS)}


def under_ringprof(folder, profiles):
    capture = Path(folder, "run.rcap")
    result = serve(folder, [RINGPROF, "run", "--profile", profiles, "-o", capture, "--"])
    if not json.loads(subprocess.check_output([RINGPROF, "inspect", "--json", capture]))["samples"]:
        raise SystemExit("ringprof took no samples")
    capture.unlink()
    return result


def under_gperftools(folder, library):
    result = serve(folder, LD_PRELOAD=library, CPUPROFILE=f"{folder}/gperf")
    outputs = list(Path(folder).glob("gperf*"))
    if not any(path.stat().st_size for path in outputs):
        raise SystemExit("gperftools wrote no profile")
    for path in outputs:
        path.unlink()
    return result


def main(folder):
    contestants = {"alone": partial(serve, folder)}
    for profiles in ("cpu", "cpu,heap,wall"):
        contestants[f"ringprof {profiles}"] = partial(under_ringprof, folder, profiles)
    if library := ctypes.util.find_library("profiler"):
        contestants["gperftools"] = partial(under_gperftools, folder, library)
    else:
        not_measured("gperftools is not installed")
    runs = interleaved(TURNS, **contestants)
    alone = runs.pop("alone")
    for key, title, unit, scale in [
        ("rate", "requests a second", "k", 1e-3),
        ("cpu_ns", "the server's CPU time for a request", "ns", 1),
    ]:
        heading(f"redis at 100 Hz: {title}")
        baselines = [run[key] for run in alone]
        figure("alone", [value * scale for value in baselines], unit)
        for name, results in runs.items():
            figure(f"{name} / alone", ratios([run[key] for run in results], baselines), "x")


with tempfile.TemporaryDirectory() as scratch:
    main(scratch)

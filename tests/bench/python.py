"""What a Python program pays at 100 Hz, beside pyroscope-io and py-spy.

A busy thread's speed drifts by far more than a profiler costs, so nothing is compared between runs.
Other threads and processes are read from their CPU clocks. The handler's cost is the gap that a
sample leaves in a loop that reads the clock, less that of a kernel tick with no sample. The other
profilers are charged only for their own threads and processes.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from figures import BUILD, figure, heading, not_measured

sys.path.append(str(Path(__file__).parents[1] / "support"))
from processes import descendants  # noqa: E402 (after the path)

HOST = Path(__file__).with_name("python_host.py")
PEERS = ["pyroscope-io==1.4.0", "py-spy==0.4.4"]
VENV = BUILD / "python-peers"
# Uploads come every 10 s, so one is in the warm-up and one is measured.
WARM_SECONDS, MEASURED_SECONDS = 11, 10


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    uploads = 0

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        Sink.uploads += 1
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Host:
    def __init__(self, profiler, server, wrapper=()):
        self.process = subprocess.Popen(
            [*wrapper, VENV / "bin/python", HOST, profiler, server],
            env={
                "PATH": os.environ["PATH"],
                "PYTHONPATH": BUILD / "collector/bindings/python",
                "PYTHONPYCACHEPREFIX": VENV / "cache",
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, request):
        print(request, file=self.process.stdin, flush=True)
        return json.loads(next(line for line in self.process.stdout if line.startswith("{")))

    def clocks(self, pid):
        """The CPU time of the busy thread and of all the rest, while that thread is idle."""
        time.sleep(0.02)
        busy = int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0])
        family = [self.process.pid, *descendants(self.process.pid)]
        return busy, sum(time.clock_gettime_ns(~member << 3 | 2) for member in family) - busy

    def measure(self, warm_seconds, seconds):
        pid = self.ask(f"spin {warm_seconds}")["pid"]
        before, start = self.clocks(pid), time.monotonic_ns()
        answer = self.ask(f"spin {seconds}")
        busy, others = (now - then for now, then in zip(self.clocks(pid), before, strict=True))
        answer["in_thread"] = 100 * answer["pause_ns"] * answer["samples"] / busy
        answer["elsewhere"] = 100 * others / (time.monotonic_ns() - start)
        return answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()


def install_peers():
    if (VENV / "bin/py-spy").exists():
        return True
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    return subprocess.run([VENV / "bin/pip", "install", "--quiet", *PEERS]).returncode == 0


def measure_sdk(module, server):
    uploads = Sink.uploads
    with Host(module, server) as host:
        figures = host.measure(WARM_SECONDS, MEASURED_SECONDS) | host.ask("tags")
    if Sink.uploads == uploads:
        raise SystemExit(f"{module} uploaded nothing")
    return figures


def main():
    sink = ThreadingHTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    server = f"http://127.0.0.1:{sink.server_port}"
    peers = {}
    if install_peers():
        peers["pyroscope-io"] = measure_sdk("pyroscope", server)
        with tempfile.TemporaryDirectory() as folder:
            spy = [VENV / "bin/py-spy", "record", "-r", "100", "--nonblocking", "-o", f"{folder}/a"]
            with Host("none", server, [*spy, "--"]) as host:
                peers["py-spy"] = host.measure(1, 4)
    else:
        not_measured(f"pip could not install {', '.join(PEERS)}")
    with Host("ringprof", server) as host:  # compiles the package, which takes memory
        host.ask("spin 0")
    ours = measure_sdk("ringprof", server)
    with Host("none", server) as host:
        alone = host.ask("spin 1")

    heading("Added CPU at 100 Hz and 30 Python frames, in percent of a busy core")
    total = ours["in_thread"] + ours["elsewhere"]
    figure("ringprof: a sample, less an empty tick", [ours["pause_ns"] / 1000], "us")
    figure("ringprof: in the busy thread", [ours["in_thread"]], "%")
    figure("ringprof: helper thread and exporter", [ours["elsewhere"]], "%")
    figure("ringprof: in all", [total], "%", 0.5)
    for name, peer in peers.items():
        figure(name, [peer["elsewhere"]], "%")
        figure(f"ringprof / {name}", [total / peer["elsewhere"]], "x", 1)

    sdks = [("ringprof", ours)] + [each for each in peers.items() if "blocks_ns" in each[1]]
    heading("Resident memory added to the host, imports included")
    for name, figures in sdks:
        added = (figures["resident"] - alone["resident"]) / 2**20
        figure(name, [added], "MiB", 5 if figures is ours else None)
    heading("Entering and leaving a tag block, with two other tags in force")
    for name, figures in sdks:
        figure(name, figures["blocks_ns"], "ns", 1000 if figures is ours else None)


main()

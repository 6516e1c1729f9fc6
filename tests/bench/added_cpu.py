"""The CPU time that a profiler adds to a busy program that uses pauses.c, with its processes."""

import contextlib
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "support"))
import processes


@dataclass
class Window:
    """Times are in percent of a core."""

    samples: int
    in_handler: float
    other_threads: float
    other_processes: float
    rss_mib: float

    @property
    def total(self):
        return self.in_handler + self.other_threads + self.other_processes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.sizes.append(len(self.rfile.read(int(self.headers["Content-Length"]))))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


@contextlib.contextmanager
def receiver():
    """A server on loopback that accepts any push. It has `url`, and the bodies' `sizes`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.sizes = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()


def _helpers_cpu_ns(pid):
    """The CPU time of each thread of the process's descendants."""
    found = {}
    for helper in processes.descendants(pid):
        for path in Path(f"/proc/{helper}/task").glob("*/schedstat"):
            with contextlib.suppress(OSError):
                found[path] = int(path.read_text().split()[0])
    return found


def _rss_mib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def windows(command, env):
    """Runs the program, and returns a Window for each of its pauses_report() calls.

    When it is done, the program must print an empty line and wait for the end of its input.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    found = []
    before = {}
    with subprocess.Popen(list(map(str, command)), env=env, text=True, **pipes) as program:
        while (line := program.stdout.readline()).strip():
            wall_ns, samples, signals_ns, threads_ns = map(float, line.split())
            after = _helpers_cpu_ns(program.pid)
            helpers_ns = sum(ns - before.get(thread, 0) for thread, ns in after.items())
            shares = (100 * ns / wall_ns for ns in (signals_ns, threads_ns, helpers_ns))
            found.append(Window(int(samples), *shares, _rss_mib(program.pid)))
            before = after
    if program.returncode != 0:
        raise SystemExit(f"{command} failed")
    return found

"""A sidecar exporter that pushes to loopback, and what it and its symbol worker use."""

import contextlib
import gzip
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from figures import BUILD, RINGPROF, cpu_seconds

sys.path.append(str(Path(__file__).parents[1] / "support"))
import push_rules
import sidecars

MIB = 1 << 20
ENVIRONMENT = {"PATH": os.environ["PATH"]}


class Handler(BaseHTTPRequestHandler):
    """Keeps the bodies to decode later, so as to use little CPU during the measurement."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


class Sidecar:
    def __init__(self, *flags, is_shared=True):
        """In a shared folder, names come through the hosts' descriptors."""
        self.flags = flags
        self.is_shared = is_shared

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ringprof-bench-", dir="/dev/shm"))
        self.folder.chmod(0o2770 if self.is_shared else 0o700)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.bodies = []
        threading.Thread(target=self.server.serve_forever, args=(0.05,)).start()
        url = f"http://127.0.0.1:{self.server.server_address[1]}"
        command = [BUILD / "exporter/ringprof-exporter", "--dir", self.folder, "--server", url]
        command += ["--stop-timeout", "60s", *self.flags]
        self.process = subprocess.Popen(command, env=ENVIRONMENT)
        self.hosts = []
        while self.process.poll() is None and not sidecars.listens(self.folder / "hosts.sock"):
            time.sleep(0.01)
        return self

    def __exit__(self, *_):
        for host in self.hosts:
            host.kill()
            host.wait()
        self.process.terminate()
        self.process.wait()
        self.server.shutdown()
        self.server.server_close()
        shutil.rmtree(self.folder)

    def start(self, *command, **options):
        argv = [RINGPROF, "run", "--sidecar", self.folder, "--", *command]
        self.hosts.append(subprocess.Popen(list(map(str, argv)), env=ENVIRONMENT, **options))
        return self.hosts[-1]

    def flush(self):
        with sidecars.connect(self.folder / "hosts.sock") as peer:
            peer.send(sidecars.message(sidecars.FLUSH))
            peer.recv(1024)

    def pids(self):
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [self.process.pid, *(int(n) for path in lists for n in path.read_text().split())]

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        reaped = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
        return reaped + sum(map(cpu_seconds, self.pids()))

    def mib(self, field="VmRSS", pids=None):
        total = 0
        for pid in pids or self.pids():
            with contextlib.suppress(OSError, TypeError):
                text = Path(f"/proc/{pid}/status").read_text()
                total += int(re.search(rf"{field}:\s*(\d+)", text)[1]) * 1024
        return total / MIB

    def samples(self):
        pushes = (push_rules.decode(gzip.decompress(body)) for body in set(self.server.bodies))
        return [sample for push in pushes for sample in push.samples]

"""Drives ringprof-exporter directly, with hosts that read commands from standard input."""

import contextlib
import os
import secrets
import signal
import subprocess
from pathlib import Path

import processes
from harness import EXPORTER, workload

MS = 1_000_000


class Host:
    def __init__(self, harness, argv, **options):
        self.process = harness.start(argv, stdin=subprocess.PIPE, **options)
        self.pid = self.process.pid
        self.do("nothing")

    def do(self, line):
        print(line, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "ok\n", self.process.stderr.read()

    def end(self):
        self.process.communicate()
        assert self.process.returncode == 0


class Folder:
    """A folder of rings, and the exporter that was last started on it."""

    def __init__(self, harness):
        self.harness = harness
        self.path = harness.runtime_dir / "rings"
        self.path.mkdir()
        self.exporter = None

    def host(self, app="app"):
        return Host(self.harness, [workload("exporter/scripted-host"), self.path, app])

    def serve(self, *flags, program=(EXPORTER,), **options):
        command = [*program, "--dir", self.path, "--stop-timeout", "50s", *flags]
        self.exporter = self.harness.start(command, **options)
        return self.exporter

    def ask(self, kind="flush"):
        """Makes a request by file. Returns the exporter's answer, which is empty on success."""
        path = self.path / f"request-{kind}-{secrets.token_hex(16)}"
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)) as request:
            processes.wait_until(lambda: not path.exists(), f"the answer to {kind}")
            return request.read()

    def finish(self, status=0):
        """Stops the exporter, checks its exit status, and returns its messages."""
        processes.wait_until(self._handles_signals, "the exporter to start")
        self.exporter.send_signal(signal.SIGTERM)
        _, messages = self.exporter.communicate()
        assert self.exporter.returncode == status, messages
        return messages

    def rings(self):
        return sorted(self.path.glob("*.ring"))

    def open_files(self):
        """The targets of the exporter's open descriptors."""
        targets = []
        for link in Path(f"/proc/{self.exporter.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(link))
        return targets

    def wait_for_open(self, path):
        processes.wait_until(lambda: str(path) in self.open_files(), f"{path} to be opened")

    def _handles_signals(self):
        return "anon_inode:[signalfd]" in self.open_files()

"""A sidecar exporter and real hosts in a folder shared between users, and their protocol."""

import os
import shutil
import signal
import socket
import struct
import tempfile
from pathlib import Path

import pprof
import processes
import pytest
from exporting import Host
from harness import EXPORTER, LIBRARY, preload

GROUP, EXPORTER_USER, ALICE, BOB = 61000, 61001, 61002, 61003
PAUSE, RESUME, SET_RATE, WANT_FILES, FILES, FLUSH, ANSWER = range(1, 8)
MESSAGE = struct.Struct("<HHi16s32H")


def as_user(uid, group=GROUP):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={group}", "--inh-caps=-all"]


def message(kind, value=0, ring=None, modules=(), version=1):
    ring_id = bytes.fromhex(ring.stem) if ring else bytes(16)
    return MESSAGE.pack(version, kind, value, ring_id, *modules, *[0] * (32 - len(modules)))


def connect(path):
    """Connects through a descriptor of the folder, since the path may not fit in sun_path."""
    folder = os.open(path.parent, os.O_PATH)
    peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    # Use SO_SNDTIMEO: with Python's own timeout, connect() fails on a full backlog instead of
    # waiting.
    timeout = struct.pack("ll", processes.DEADLINE_SECONDS, 0)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, timeout)
    try:
        peer.connect(f"/proc/self/fd/{folder}/{path.name}")
        peer.settimeout(processes.DEADLINE_SECONDS)
    except OSError:
        peer.close()
        raise
    finally:
        os.close(folder)
    return peer


def call(ring, kind, value=0, **options):
    with connect(ring.with_suffix(".sock")) as peer:
        peer.send(message(kind, value, ring, **options))
        return MESSAGE.unpack(peer.recv(1024))[2]


def listens(path):
    try:
        connect(path).close()
    except OSError:
        return False
    return True


class Sidecar:
    """The folder is setgid, so the exporter trusts no host, even one of its own user."""

    def __init__(self, harness, public):
        self.harness = harness
        self.public = public  # a folder that every user can enter
        self.path = harness.runtime_dir / "rings"
        self.path.mkdir()
        self.output = self.path / "profile.pb.gz"
        if os.geteuid() == 0:
            os.chown(self.path, EXPORTER_USER, GROUP)
        self.path.chmod(0o2770)
        self.library = self.publish(LIBRARY)
        self.exporter = None

    def publish(self, source, name=None, mode=0o755):
        path = self.public / (name or source.name)
        path.unlink(missing_ok=True)
        shutil.copy(source, path)
        path.chmod(mode)
        return path

    def variables(self, **settings):
        named = {f"RINGPROF_{name.upper()}": value for name, value in settings.items()}
        return {**preload(self.library), "RINGPROF_SIDECAR": self.path, **named}

    def command(self, argv, prefix=(), **settings):
        """Only `argv` is profiled, not the programs in `prefix`."""
        return [*prefix, "env", *(f"{k}={v}" for k, v in self.variables(**settings).items()), *argv]

    def host(self, argv, prefix=(), **settings):
        return Host(self.harness, self.command(argv, prefix, **settings), cwd="/")

    def serve(self, *flags, prefix=()):
        program = self.publish(EXPORTER) if prefix else EXPORTER
        flags = ["--dir", self.path, "-o", self.output, "--stop-timeout", "50s", *flags]
        self.exporter = self.harness.start([*prefix, program, *flags], cwd="/")
        processes.wait_until(lambda: listens(self.path / "hosts.sock"), "the exporter to listen")

    def flush(self):
        with connect(self.path / "hosts.sock") as peer:
            peer.send(message(FLUSH))
            assert MESSAGE.unpack(peer.recv(1024)[: MESSAGE.size])[2] == 0

    def finish(self):
        """Stops the exporter and returns its profile. Its standard error is left in `messages`."""
        os.killpg(self.exporter.pid, signal.SIGTERM)
        _, self.messages = self.exporter.communicate()
        assert self.exporter.returncode == 0, self.messages
        return pprof.read(self.output)

    def rings(self):
        return sorted(self.path.glob("*.ring"))


def functions(profile, app=None):
    return {
        name
        for sample in profile.samples
        if app in (None, sample.labels["service_name"])
        for name in sample.stack
    }


@pytest.fixture(name="sidecar")
def sidecar_fixture(harness):
    with tempfile.TemporaryDirectory(prefix="ringprof-public-", dir="/tmp") as public:
        Path(public).chmod(0o755)
        yield Sidecar(harness, Path(public))

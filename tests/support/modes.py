"""Runs a program unprofiled or in one of the profiler's modes, all else being equal."""

import contextlib
import os
import shutil
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pprof
import processes
from harness import BUILD, EXPORTER, RINGPROF
from sidecars import EXPORTER_USER, GROUP, as_user, listens

IS_ROOT = os.geteuid() == 0
NOBODY = 65534


@dataclass(frozen=True)
class Mode:
    name: str
    types: str = ""  # for --profile; empty runs the program unprofiled
    sidecar_folder: int = 0  # the mode bits of the sidecar's folder; 0 for no sidecar
    rate_hz: int = 100


UNPROFILED = Mode("bare")
MODES = {
    mode.name: mode
    for mode in [
        Mode("cpu", "cpu"),
        Mode("all", "cpu,heap,wall"),
        Mode("4khz", "cpu", rate_hz=4000),
        Mode("sidecar", "cpu", sidecar_folder=0o700),
        Mode("shared", "cpu", sidecar_folder=0o2770),
    ]
}


@contextlib.contextmanager
def public_folder(parent="/tmp"):
    """A temporary folder that every user can enter."""
    with tempfile.TemporaryDirectory(prefix="ringprof-public-", dir=parent) as name:
        Path(name).chmod(0o755)
        yield Path(name)


def copy_build(target):
    """Copies what `ringprof run` needs, since other users may not be able to reach the build."""
    files = [RINGPROF, EXPORTER, *BUILD.glob("collector/libringprof*.so.0")]
    files += BUILD.glob("collector/bindings/python/ringprof/**/*.py")
    files += BUILD.glob("collector/bindings/python/ringprof/*.so")
    for source in files:
        copy = target / source.relative_to(BUILD)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    open_to_all(target)


def open_to_all(folder):
    for path in folder.rglob("*"):
        path.chmod(0o755)


class Trial:
    """One run of one program. `build` is what copy_build filled, and `root` an empty public folder.

    The program runs in `folder`, whose files are compared between runs. `scratch` is for files that
    differ from run to run, such as a database's.
    """

    def __init__(self, harness, mode, build, root, unprivileged):
        self.harness = harness
        self.mode = mode
        self.build = build
        self.root = root
        self._changes_user = unprivileged and IS_ROOT
        # The start of a command line that runs as the program's user.
        self.as_user = as_user(NOBODY) if self._changes_user else []
        self.folder = self._make_folder(root / "files")
        self.scratch = self._make_folder(root / "scratch")
        self._results = self._make_folder(root / "results")
        self._rings = self._make_folder(harness.runtime_dir / "rings")
        self._exporter = None
        self.env = {
            "HOME": self.scratch,
            "TMPDIR": self.scratch,
            "RINGPROF_RUNTIME_DIR": self._rings,
            "RINGPROF_HEAP_INTERVAL": "16KiB",  # so that even a small program has heap samples
        }

    def start(self, argv, prefix=(), env=None, **options):
        """Starts the program under test. `prefix` runs unprofiled, before the change of user."""
        # A shell's background jobs ignore SIGINT, and would pass that on.
        command = ["env", "--default-signal", *prefix, *self.as_user, *self._profiler(), *argv]
        env = {**self.env, **(env or {})}
        return self.harness.start(command, env=env, cwd=self.folder, **options)

    def run_unprofiled(self, argv, **options):
        """Runs a client or a step of the set-up, as the program's user. Returns its output."""
        command = [*self.as_user, *argv]
        return self.harness.run(command, env=self.env, cwd=self.folder, **options).stdout

    def finish(self):
        """Call it once the program has ended. Returns the profiles by type."""
        if self._exporter:
            self._exporter.send_signal(signal.SIGTERM)
            _, messages = self._exporter.communicate()
            assert self._exporter.returncode == 0, messages
        processes.wait_until(lambda: not self.harness.pids(), "the program's processes to end")
        names = {"cpu": "out.pb.gz", "heap": "out.heap.pb.gz", "wall": "out.wall.pb.gz"}
        paths = {kind: self._results / names[kind] for kind in self.mode.types.split(",") if kind}
        for kind, path in paths.items():
            assert path.exists(), f"there is no {kind} profile"
        return {kind: pprof.read(path) for kind, path in paths.items()}

    def _make_folder(self, path):
        path.mkdir()
        path.chmod(0o755)
        if self._changes_user:
            os.chown(path, NOBODY, NOBODY)
        return path

    def _profiler(self):
        if self.mode == UNPROFILED:
            return []
        command = [self.build / RINGPROF.relative_to(BUILD), "run", "--quiet"]
        command += ["--profile", self.mode.types, "--labels", "pid"]
        command += ["--rate", self.mode.rate_hz]
        outputs = ["-o", self._results / "out.pb.gz", "--log-file", self._results / "log"]
        if self.mode.sidecar_folder:
            return [*command, "--sidecar", self._start_sidecar(outputs), "--"]
        return [*command, *outputs, "--"]

    def _start_sidecar(self, outputs):
        folder = self._make_folder(self._rings / "sidecar")
        user = self.as_user
        if IS_ROOT and self.mode.sidecar_folder & 0o070:
            user = as_user(EXPORTER_USER)
            for path in (folder, self._results):
                os.chown(path, EXPORTER_USER, GROUP)
        folder.chmod(self.mode.sidecar_folder)
        exporter = [self.build / EXPORTER.relative_to(BUILD), "--dir", folder, *outputs]
        # The exporter needs no timeout of its own: it is stopped when the program ends.
        self._exporter = self.harness.start([*user, *exporter], cwd="/", timeout=24 * 3600)
        processes.wait_until(lambda: listens(folder / "hosts.sock"), "the exporter to listen")
        return folder


def assert_profiled(profiles, process_count=1, busy_in=None):
    """`busy_in` is part of a function's or a module's name that must appear in every profile."""
    for kind in profiles.keys() & {"cpu", "wall"}:
        pids = {sample.labels.get("pid") for sample in profiles[kind].samples} - {None}
        assert len(pids) >= process_count, f"the {kind} profile has the processes {pids}"
    for kind, profile in profiles.items() if busy_in else ():
        frames = {frame for sample in profile.samples for frame in sample.frames}
        names = {frame.function for frame in frames}
        names |= {Path(frame.mapping.path).name for frame in frames if frame.mapping}
        assert any(busy_in in name for name in names), f"no {busy_in} in the {kind} profile"

"""Runs the built programs for one test, in a clean environment and under a watchdog."""

import os
import re
import subprocess
import threading
from pathlib import Path

import processes
import pytest
from folded import Folded

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RINGPROF_TEST_BUILD", SOURCE / "build")).resolve()
RINGPROF = BUILD / "tools/ringprof"
EXPORTER = BUILD / "exporter/ringprof-exporter"
LIBRARY = BUILD / "collector/libringprof.so"
# Where tools/dev/install-packages unpacks the packages that would otherwise install a service.
SERVERS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ringprof/servers"
SEARCH_PATH = (
    f"{SERVERS}/usr/bin:{SERVERS}/usr/sbin:{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
)
# In an AddressSanitizer build, its runtime: it must be loaded ahead of the collector.
ASAN_RUNTIME = os.environ.get("RINGPROF_TEST_ASAN_RUNTIME", "")

# Hosts must die of their own signals, and the leaks of Debian's programs are not ours.
ASAN_OPTIONS = "detect_leaks=0:handle_segv=0:handle_sigbus=0:handle_sigfpe=0:use_sigaltstack=0"

# ASan prints this whenever a program uses coroutines. It is not an error.
SWAPCONTEXT_NOTICE = re.compile(r"==\d+==WARNING: ASan doesn't fully support makecontext.*\n")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
slow = pytest.mark.skipif(
    os.environ.get("RINGPROF_TEST_SLOW") != "1", reason="slow; set RINGPROF_TEST_SLOW=1"
)


def workload(name):
    """The path of a program or library built from tests/workloads."""
    return BUILD / "tests/workloads" / name


def preload(*libraries):
    """Variables that preload these libraries, with a sanitizer's runtime first."""
    paths = [str(path) for path in (ASAN_RUNTIME, *libraries) if path]
    return {"LD_PRELOAD": ":".join(paths)} if paths else {}


def unshare(*flags):
    """The start of a command line that enters new namespaces. Skips the test where it can't."""
    for privilege in ([], ["--map-root-user"]):
        prefix = ["unshare", *privilege, *flags]
        if subprocess.run([*prefix, "true"], capture_output=True, timeout=60).returncode == 0:
            return prefix
    pytest.skip(f"this machine does not allow unshare {' '.join(flags)}")


def without_proc():
    """The start of a command line that hides /proc. Skips the test where it can't."""
    if ASAN_RUNTIME:
        pytest.skip("the sanitizer needs its own /proc")
    return [*unshare("--mount"), "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]


class Harness:
    """Commands run in `folder`. `env=` adds to the clean environment; None removes a variable."""

    def __init__(self, folder, runtime_dir, report_dir):
        self.folder = folder
        self.runtime_dir = runtime_dir
        self.env = {
            "PATH": SEARCH_PATH,
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "RINGPROF_RUNTIME_DIR": str(runtime_dir),
        }
        if ASAN_RUNTIME:
            log = f"log_path={report_dir}/report"
            self.env["ASAN_OPTIONS"] = f"{ASAN_OPTIONS}:{log}"
            self.env["UBSAN_OPTIONS"] = f"halt_on_error=1:print_stacktrace=1:{log}"
        self._report_dir = report_dir
        self._preexisting = {os.getpid(), *processes.descendants(os.getpid())}
        self._started = []
        self._watchdogs = []
        self._overdue = []
        self._stuck = []

    def environment(self, env=None):
        merged = {**self.env, **(env or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def start(self, argv, env=None, timeout=processes.DEADLINE_SECONDS, **options):
        """A subprocess.Popen with text pipes. After `timeout` the test's processes are killed."""
        defaults = {
            "cwd": self.folder,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "stdin": subprocess.DEVNULL,
            "start_new_session": True,
        }
        if options.get("text", True):
            defaults["errors"] = "surrogateescape"
        argv = [word if isinstance(word, bytes) else str(word) for word in argv]
        process = subprocess.Popen(argv, env=self.environment(env), **{**defaults, **options})
        watchdog = threading.Timer(timeout, self._time_out, [process])
        watchdog.start()
        self._started.append(process)
        self._watchdogs.append(watchdog)
        return process

    def run(self, argv, input=None, check=True, **options):
        """Runs to the end, and returns a subprocess.CompletedProcess."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(argv, **options)
        watchdog = self._watchdogs[-1]
        stdout, stderr = process.communicate(input)
        watchdog.cancel()
        assert process.args not in self._overdue, f"{argv} hung:\n{stderr}"
        assert not check or process.returncode == 0, f"{argv}: {process.returncode}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def ringprof(self, *arguments, env=None, **options):
        return self.run([RINGPROF, *arguments], env={**preload(), **(env or {})}, **options)

    def start_ringprof(self, *arguments, env=None, **options):
        return self.start([RINGPROF, *arguments], env={**preload(), **(env or {})}, **options)

    def profile(self, command, flags=(), **options):
        """`ringprof run` into a .folded file. The result's `folded` is that file, parsed."""
        path = self.folder / f"profile-{len(self._started)}.folded"
        result = self.ringprof("run", "-o", path, *flags, "--", *command, **options)
        result.folded = Folded(path)
        return result

    def pids(self):
        """Every running process that this test has started, directly or not."""
        return [pid for pid in self._ours() if processes.is_running(pid)]

    def exporters(self):
        def is_exporter(argv):
            return argv and Path(argv[0]).name == EXPORTER.name

        named = [pid for pid in self.pids() if is_exporter(processes.command_line(pid))]
        # Skip an exporter's children, which have its command line until they exec.
        return [pid for pid in named if processes.parent(pid) not in (None, *named)]

    def sessions(self):
        return sorted(self.runtime_dir.glob("session-*"))

    def rings(self):
        """Safe to call while sessions come and go."""
        walk = os.walk(self.runtime_dir)
        return sorted(Path(at, n) for at, _, names in walk for n in names if n.endswith(".ring"))

    def close(self):
        for watchdog in self._watchdogs:
            watchdog.cancel()
        processes.wait_until(self._kill_all, "the test's processes to end")
        for watchdog in self._watchdogs:
            watchdog.join()  # or one that has just fired could kill the next test's processes
        for process in self._started:
            process.wait()
            for pipe in filter(None, (process.stdout, process.stderr)):
                pipe.close()
        processes.reap(self._ours())
        reports = [path.read_text(errors="replace") for path in self._report_dir.iterdir()]
        reports = [report for report in reports if not SWAPCONTEXT_NOTICE.fullmatch(report)]
        assert not reports, "\n".join(reports)
        stuck = "\n".join(self._stuck)
        assert not self._overdue, f"killed by the watchdog: {self._overdue}\n{stuck}"

    def _ours(self):
        spared = set(self._preexisting)
        for pid in self._preexisting - {os.getpid()}:
            spared.update(processes.descendants(pid))
        return [pid for pid in processes.descendants(os.getpid()) if pid not in spared]

    def _kill_all(self):
        pids = self.pids()
        processes.kill(pids)
        return not pids

    def _time_out(self, process):
        # The process itself may have exited while a descendant still holds its pipes open.
        if process.returncode is None:
            self._overdue.append(process.args)
            # A rare hang may not come again, so the failure says who was stuck.
            try:
                self._stuck += map(processes.describe, self.pids())
            finally:
                self._kill_all()

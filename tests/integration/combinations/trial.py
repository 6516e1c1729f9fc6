"""One host and its exporter, with every profile type and every output turned on."""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import tempfile
import time
from pathlib import Path

import processes
import pytest
from harness import ASAN_RUNTIME, BUILD, EXPORTER, RINGPROF, Harness
from languages import LANGUAGES
from profile_types import KINDS
from readers import READERS
from receiver import Receiver
from ways import WAYS

# tools/dev/test-combinations sets this to a build whose exporter and command have a sanitizer.
SANITIZED_BUILD = os.environ.get("RINGPROF_TEST_SANITIZED_BUILD")
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")
LIFETIME_SECONDS = 500
RETRY_SECONDS = 0.1

needs_plain_collector = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="hosts need the plain collector; use tools/dev/test-combinations"
)
PAIRS = {f"{each.name}-{way.__name__}": (each, way) for each in LANGUAGES for way in WAYS}


class Programs:
    """The exporter and the command under test. The collector is always that of the plain build,
    because an interpreter can't load a sanitized one."""

    def __init__(self, folder):
        self.ringprof, self.exporter = RINGPROF, EXPORTER
        if SANITIZED_BUILD:
            sanitized = Path(SANITIZED_BUILD).resolve()
            self.exporter = sanitized / EXPORTER.relative_to(BUILD)
            # The command looks for the collector relative to its own file.
            self.ringprof = folder / RINGPROF.relative_to(BUILD)
            if not self.ringprof.exists():
                self.ringprof.parent.mkdir(parents=True)
                shutil.copy(sanitized / RINGPROF.relative_to(BUILD), self.ringprof)
                (folder / "collector").symlink_to(BUILD / "collector")


class Trial:
    app = "corner-shop"
    times_requests = False  # only a host that starts the profiler itself does

    def __init__(self, language, programs, harness, receiver):
        self.language = language
        self.programs = programs
        self.harness = harness
        self.receiver = receiver
        self.folder = harness.folder
        self.post_mortems = self.folder / "post-mortems"
        self._messages = self.folder / "stderr.txt"
        self._sidecar = None
        self._failures = []

        # Reports stay on standard error, since gcc's UBSan ignores log_path beside ASan.
        harness.env |= {
            "RINGPROF_EXPORTER": programs.exporter,
            "ASAN_OPTIONS": "detect_leaks=1:detect_stack_use_after_return=1",
            "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
            "TSAN_OPTIONS": "atexit_sleep_ms=0",
        }

    def start(self, way, settings, host_settings):
        host = {"app": self.app, "profile": ",".join(KINDS), "memory-telemetry": "on"}
        exporter = {
            "output": [str(self.output(suffix)) for suffix in (*READERS, ".pftrace", ".rcap")],
            "post-mortem": self.post_mortems,
            "server": self.receiver.url,
            "interval": "250ms",
            "listen": 0,
            # Past this, functions would be left without their names.
            "stop-timeout": "50s",
        }
        way(self, host | host_settings, exporter | settings)
        assert self._host.stdout.readline() == "ready\n", self.messages()

        def ask():
            status, printed, _ = self._run("status", "--json")
            return status == 0 and json.loads(printed)["hosts"] and json.loads(printed)

        status = processes.wait_until(ask, "the exporter to list the host")
        self._address, self._exporter_pid = status["listen"], status["pid"]
        self._host_pid = status["hosts"][0]["pid"]
        assert Path(f"/proc/{self._exporter_pid}/exe").samefile(self.programs.exporter)
        if SANITIZED_BUILD:
            assert re.search(r"lib[at]san", Path(f"/proc/{self._exporter_pid}/maps").read_text())

    def start_host(self, argv, env=None):
        self._host = self._start_logged(argv, env)

    def start_sidecar(self, argv):
        self._sidecar = self._start_logged(argv, None)

    def kill_host(self):
        self._end(lambda: processes.kill([self._host_pid]), -signal.SIGKILL)

    def stop_host(self):
        self._end((self.folder / "stop").touch, 0)

    def check_ending(self):
        """Checks that the exporter outlived the host, with right exit statuses and no sanitizer
        report.
        """
        assert not SANITIZER_REPORT.search(self.messages()), self.messages()
        assert not self._failures, f"{self._failures}\n{self.messages()}"

    def function(self, profile_type):
        return self.language.prefix + profile_type.function

    def output(self, suffix):
        return self.folder / f"profile{suffix}"

    def messages(self):
        return self._messages.read_text(errors="replace")

    def ringprof(self, *arguments):
        """Returns what the command printed."""
        status, printed, messages = self._run(*arguments)
        assert status == 0, f"ringprof {arguments}: {status}\n{messages}\n{self.messages()}"
        return printed

    def await_ringprof(self, *arguments):
        """Retries a command that fails until the host's helper thread has had time to run."""
        return self.wait_until(
            lambda: self._run(*arguments), f"ringprof {arguments}", lambda result: result[0] == 0
        )[1]

    def host_status(self):
        (host,) = json.loads(self.ringprof("status", "--json"))["hosts"]
        return host

    def get(self, path, statuses=(200,)):
        connection = http.client.HTTPConnection(self._address, timeout=LIFETIME_SECONDS)
        with contextlib.closing(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read()
        assert response.status in statuses, f"{path}: {response.status} {body}"
        return body

    def wait_until(self, poll, what, is_right):
        """Polls until is_right(result). Fails at once if the exporter dies."""
        deadline = time.monotonic() + processes.DEADLINE_SECONDS
        while not is_right(seen := poll()):
            assert processes.is_running(self._exporter_pid), f"no exporter:\n{self.messages()}"
            assert time.monotonic() < deadline, f"waited for {what}: {seen}\n{self.messages()}"
            time.sleep(RETRY_SECONDS)
        return seen

    def _start_logged(self, argv, env):
        with self._messages.open("a") as messages:
            return self.harness.start(argv, env, LIFETIME_SECONDS, stderr=messages)

    def _run(self, *arguments):
        command = self.harness.start([self.programs.ringprof, *arguments], timeout=LIFETIME_SECONDS)
        printed, messages = command.communicate()
        assert not SANITIZER_REPORT.search(messages), messages
        return command.returncode, printed, messages

    def _end(self, end_host, host_status):
        # A sibling exporter that dies is restarted, which would hide the crash.
        if not processes.is_running(self._exporter_pid):
            self._failures.append("the exporter died")
        end_host()
        if self._host.wait() != host_status:
            self._failures.append(f"the host ended with {self._host.returncode}")
        if self._sidecar:
            processes.wait_until(
                lambda: not self.harness.rings() or self._sidecar.poll() is not None,
                "the sidecar to finish with the ring",
            )
            self._sidecar.terminate()
            if self._sidecar.wait() != 0:
                self._failures.append(f"the sidecar ended with {self._sidecar.returncode}")
        # The leak check is the last thing that an exporter does.
        processes.wait_until(lambda: not self.harness.pids(), "the exporter to end")


@contextlib.contextmanager
def running(pair, tmp_path_factory, settings=None, host_settings=None):
    """Starts a trial. It makes its own harness, because that fixture lasts for only one test."""
    language, way = PAIRS[pair]
    programs = Programs(tmp_path_factory.getbasetemp() / "programs")
    folder = tmp_path_factory.mktemp(f"{pair}-")
    with (
        tempfile.TemporaryDirectory(prefix="ringprof-test-", dir="/dev/shm") as runtime_dir,
        Receiver() as receiver,
    ):
        harness = Harness(folder, Path(runtime_dir), tmp_path_factory.mktemp("sanitizer"))
        with contextlib.closing(harness):
            trial = Trial(language, programs, harness, receiver)
            trial.start(way, settings or {}, host_settings or {})
            yield trial

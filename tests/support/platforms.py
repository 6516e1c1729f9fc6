"""Runs the collector and hosts built for another libc or CPU, with this machine's exporter."""

import functools
import platform
import shutil
import subprocess

import pytest
from exporting import Folder
from folded import Folded
from harness import ASAN_RUNTIME, BUILD, SOURCE

CANT_BUILD = 77
ARM_LIBC = "/usr/aarch64-linux-gnu"


class Platform:
    def __init__(self, name, folder):
        self.name = name
        self.collector = folder / "collector"
        self.library = self.collector / "libringprof.so"
        self.heap_hooks = self.collector / "libringprof-heap.so"
        self.is_emulated = name == "aarch64" and platform.machine() != "aarch64"
        self._workloads = folder / "tests/workloads/platforms"

    def workload(self, name):
        return self._workloads / name

    def run(self, harness, program, *arguments, env=None, **options):
        """Runs one of tests/workloads/platforms. `env` is the program's, and not the emulator's."""
        argv = [self.workload(program), *arguments]
        if not self.is_emulated:
            return harness.run(argv, env=env, **options)
        variables = {"LD_LIBRARY_PATH": f"{ARM_LIBC}/lib", **(env or {})}
        flags = [word for name, value in variables.items() for word in ("-E", f"{name}={value}")]
        # This CPU signs return addresses, by an algorithm that is quick to emulate.
        emulator = ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", ARM_LIBC]
        return harness.run([*emulator, *flags, *argv], **options)

    def record(self, harness, output, *command, env=None, folder_as="RINGPROF_SESSION", **options):
        """Runs it with the collector preloaded, and an exporter that writes `output`."""
        folder = Folder(harness)
        folder.serve("-o", output)
        variables = {"LD_PRELOAD": self.library, folder_as: folder.path, "RINGPROF_RATE": 1000}
        result = self.run(harness, *command, env={**variables, **(env or {})}, **options)
        folder.finish()
        return result

    def profile(self, harness, *command, **options):
        """The result's `folded` is the CPU profile."""
        result = self.record(harness, "profile.folded", *command, **options)
        result.folded = Folded(harness.folder / "profile.folded")
        return result

    def is_main_thread_stack(self, stack):
        """Whether a stack is complete and goes through main. Under musl, none reaches _start."""
        if self.name == "musl":
            return stack[1:2] == ("main",) and stack[0] != "[incomplete]"
        return stack[0] == "_start" and "main" in stack


@functools.cache
def _build(name):
    folder = BUILD / "platforms" / name
    options = ["-Dtests=enabled", "-Dwerror=true", "-Ddebug=false"]
    command = [SOURCE / "tools/dev/cross/build", name, folder, *options]
    return folder, subprocess.run(command, capture_output=True, text=True, timeout=540)


def built_for(name):
    """The Platform of this name, built on first use. Skips the test if it can't be built."""
    if ASAN_RUNTIME:
        pytest.skip("these builds take no sanitizer, so the plain run has tested them")
    folder, result = _build(name)
    if result.returncode == CANT_BUILD:
        pytest.skip(result.stderr.splitlines()[-1])
    assert result.returncode == 0, result.stdout + result.stderr
    built = Platform(name, folder)
    if built.is_emulated and not shutil.which("qemu-aarch64"):
        pytest.skip("qemu-aarch64 is not installed")
    return built

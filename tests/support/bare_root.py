"""A root file system that holds only glibc, plus whatever a test copies into it."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import unshare

GLIBC = ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2"]


def libraries_of(*programs):
    listed = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listed)}


class BareRoot:
    """Programs in it see only /proc, /dev and the test's folder, each at its usual path."""

    def __init__(self, harness, folder):
        self.folder = folder
        self._harness = harness
        self._prefix = unshare("--mount")
        self._shared = ["/proc", "/dev", harness.folder]
        needed = libraries_of("/bin/true")
        [libc] = [path for path in needed if path.name == GLIBC[0]]
        self.copy(*needed, *map(libc.with_name, GLIBC))

    def path(self, inside):
        path = self.folder / str(inside).lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def copy(self, *files):
        for file in files:
            shutil.copy(file, self.path(file))

    def add_program(self, program, *folders):
        self.copy(program, *libraries_of(program))
        self._shared += folders

    def run(self, argv, env=None, **options):
        script = []
        for folder in self._shared:
            self.path(folder).mkdir(exist_ok=True)
            script += [shlex.join(["mount", "--rbind", str(folder), str(self.path(folder))])]
        enter = ["unshare", f"--root={self.folder}", f"--wd={self._harness.folder}"]
        script += [f'exec {shlex.join(enter)} "$@"']
        command = [*self._prefix, "sh", "-ec", "\n".join(script), "sh", *argv]
        return self._harness.run(command, env=env, **options)

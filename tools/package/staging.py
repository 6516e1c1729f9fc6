"""Installs a build into a scratch folder, which every package starts from, and runs tools."""

import functools
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


class Failure(Exception):
    """An error that is shown to the user as one message, without a traceback."""


def run(
    *argv: str | Path, folder: Path | None = None, variables: dict[str, str] | None = None
) -> str:
    """Returns the program's output. `variables` are added to its environment."""
    if not shutil.which(argv[0]):
        raise Failure(f"{argv[0]} is missing; run tools/dev/install-packages build package")
    # LD_LIBRARY_PATH and the like would make ldd find other libraries than the system's.
    env = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    env |= {"LC_ALL": "C.UTF-8", **(variables or {})}
    result = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    if result.returncode != 0:
        raise Failure(f"{argv[0]} failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout


@functools.cache
def source_time() -> int:
    return int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())


def binaries_in(folder: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(filter(is_elf, files))


def move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)


class Build:
    """A build's installed files. Any prefix will do: the programs use relative paths."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        facts = folder / "meson-info"
        if not facts.is_dir():
            raise Failure(f"{folder} is not a build folder; leave out -C to have one made")
        listed = json.loads((facts / "intro-buildoptions.json").read_text())
        options = {option["name"]: option["value"] for option in listed}
        needed = {"exporter": True, "python_wheel": False, "bindir": "bin", "mandir": "share/man"}
        for name, value in needed.items():
            if options[name] != value:
                raise Failure(f"{folder} must be built with -D{name}={str(value).lower()}")
        if options.get("b_sanitize") not in (None, "none", [], ["none"]):
            raise Failure(f"{folder} is built with a sanitizer, which no package should hold")

        self.version: str = json.loads((facts / "intro-projectinfo.json").read_text())["version"]
        self.libdir: str = options["libdir"]
        run("meson", "install", "-C", folder, "--no-rebuild", "--destdir", scratch)
        self._root = scratch / options["prefix"].lstrip("/")
        # Symbol tables stay, so that the profiler's own functions have names in profiles.
        run("strip", "--strip-debug", *binaries_in(self._root), *self._root.rglob("*.a"))

    def copy_to(self, root: Path, prefix: str, libdir: str) -> Path:
        """Copies the files, with the libraries in `libdir`. `prefix` is for pkg-config's files."""
        shutil.copytree(self._root, root, symlinks=True)
        if libdir != self.libdir:
            move(root / self.libdir, root / "libraries")
            if (root / libdir).is_dir():
                (root / libdir).rmdir()
            move(root / "libraries", root / libdir)
        for file in root.glob(f"{libdir}/pkgconfig/*.pc"):
            text = re.sub("(?m)^prefix=.*", f"prefix={prefix}", file.read_text())
            file.write_text(re.sub("(?m)^libdir=.*", f"libdir=${{prefix}}/{libdir}", text))
        return root

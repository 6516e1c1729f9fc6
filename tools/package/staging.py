"""What every package starts from: the files that `meson install` gives."""

import functools
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import tomllib

SOURCE = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]


class Failure(Exception):
    """Its text is all that the user needs."""


def run(*argv: str | Path, folder: Path | None = None) -> str:
    if not shutil.which(argv[0]):
        raise Failure(f"{argv[0]} is missing; run tools/dev/install-packages build package")
    # These would have ldd find other libraries than the system's.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    variables["LC_ALL"] = "C.UTF-8"
    result = subprocess.run(argv, cwd=folder, env=variables, capture_output=True, text=True)
    if result.returncode != 0:
        raise Failure(f"{argv[0]} failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout


@functools.cache
def source_time() -> int:
    return int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def binaries_in(folder: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return [path for path in files_in(folder) if is_elf(path)]


def move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)


class Build:
    """A build folder of any prefix: the programs find their parts by relative paths."""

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
        # Symbol tables stay: these files' functions show in profiles.
        run("strip", "--strip-debug", *binaries_in(self._root), *self._root.rglob("*.a"))

    def copy_to(self, root: Path, libdir: str) -> Path:
        shutil.copytree(self._root, root, symlinks=True)
        if libdir != self.libdir:
            move(root / self.libdir, root / "libraries")
            if (root / libdir).is_dir():
                (root / libdir).rmdir()
            move(root / "libraries", root / libdir)
        return root

    @staticmethod
    def move_prefix(description: Path, prefix: str, libdir: str) -> None:
        """In a file of pkg-config's."""
        text = re.sub("(?m)^prefix=.*", f"prefix={prefix}", description.read_text())
        description.write_text(re.sub("(?m)^libdir=.*", f"libdir=${{prefix}}/{libdir}", text))

"""Where the copyright files and the source versions of Debian's packages are."""

import functools
from pathlib import Path

from staging import SOURCE, Failure, run

SOURCE_ROW = "${Package}: ${source:Package}=${source:Version}\n"


@functools.cache
def _libcxxabi() -> tuple[str, Path]:
    """The package that a build takes it from, and the folder that this is unpacked into."""
    archives = run("sh", SOURCE / "exporter/symbolize/find-libcxxabi").splitlines()
    if not archives:
        raise Failure("libc++abi is missing; run tools/dev/install-packages build package")
    folders = Path(archives[0]).parents
    return f"libc++abi-{folders[1].name.removeprefix('llvm-')}-dev", folders[4]


def compiled_in() -> list[str]:
    return [_libcxxabi()[0], "libiberty-dev", "uthash-dev"]


def _root_of(package: str) -> Path:
    name, root = _libcxxabi()
    return root if package == name else Path("/")


def copyright_file(package: str) -> Path:
    return _root_of(package) / "usr/share/doc" / package / "copyright"


def source_row(package: str) -> str:
    root = _root_of(package)
    if root != Path("/"):
        return (root / "unpacked" / package).read_text()
    return run("dpkg-query", "--show", "--showformat", SOURCE_ROW, package)

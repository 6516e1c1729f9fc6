"""Collects the copyright files and source versions of the Debian packages that ours contain."""

import functools
import re
import shutil
from pathlib import Path

from staging import SOURCE, Failure, run

SOURCE_ROW = "${Package}: ${source:Package}=${source:Version}\n"


@functools.cache
def _libcxxabi() -> tuple[str, Path]:
    """Returns the package that provides libc++abi.a, and the root folder that it is under."""
    archives = run("sh", SOURCE / "exporter/symbolize/find-libcxxabi").splitlines()
    if not archives:
        raise Failure("libc++abi is missing; run tools/dev/install-packages build package")
    folders = Path(archives[0]).parents
    return f"libc++abi-{folders[1].name.removeprefix('llvm-')}-dev", folders[4]


def compiled_in() -> list[str]:
    """Returns the packages whose code is linked into the programs."""
    return [_libcxxabi()[0], "libiberty-dev", "uthash-dev"]


def _root_of(package: str) -> Path:
    name, root = _libcxxabi()
    return root if package == name else Path("/")


def copyright_file(package: str) -> Path:
    return _root_of(package) / "usr/share/doc" / package / "copyright"


def _source_row(package: str) -> str:
    root = _root_of(package)
    if root != Path("/"):
        return (root / "unpacked" / package).read_text()
    return run("dpkg-query", "--show", "--showformat", SOURCE_ROW, package)


def _owners(libraries: list[Path]) -> list[str]:
    # dpkg may know a file by /lib or by /usr/lib.
    patterns = (f"*/{'/'.join(path.resolve().parts[-2:])}" for path in libraries)
    lines = run("dpkg-query", "--search", *patterns).splitlines()
    return sorted({line.partition(": ")[0] for line in lines if not line.startswith("diversion")})


def write_licences(libraries: list[Path], folder: Path, changes: str) -> None:
    """For a package that bundles `libraries`. `changes` is a sentence on how they were modified."""
    packages = [*_owners(libraries), *compiled_in(), "ca-certificates"]
    folder.mkdir(parents=True)
    for package in packages:
        name = package.partition(":")[0]
        text = copyright_file(name).read_bytes()
        (folder / f"{name}.txt").write_bytes(text)
        for cited in set(re.findall(rb"/usr/share/common-licenses/([\w.-]*\w)", text)):
            path = Path("/usr/share/common-licenses", cited.decode())
            if path.exists():
                (folder / "common-licenses").mkdir(exist_ok=True)
                shutil.copyfile(path, folder / "common-licenses" / path.name)
    system = re.findall(r'PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text())[0]
    (folder / "SOURCES.txt").write_text(
        f"Files from these packages of {system} are carried or compiled in.\n"
        f"{changes}\n"
        "`apt-get source` fetches the source that is named after each.\n\n"
        + "".join(sorted(map(_source_row, packages)))
    )

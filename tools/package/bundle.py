"""Finds and copies what the tarball and the wheel bundle, so that they need only glibc."""

import re
import shutil
from pathlib import Path

from staging import Failure, binaries_in, run

# Not lib/ itself: a host may have that on its search path, to find the collector.
FOLDER = "lib/ringprof/bundled"
# These are never bundled: they must match the loader of the machine that runs them.
GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|pthread|rt|resolv|util|anl)\.so\.\d+")
LOADED_ON_DEMAND = ["libcurl.so.4", "libdebuginfod.so.1"]
# Not /etc/ssl/certs, which also has the authorities that this machine's owner has added.
PUBLIC_AUTHORITIES = Path("/usr/share/ca-certificates/mozilla")


def _needed_by(files: list[Path]) -> dict[str, Path]:
    listed = dict(re.findall(r"^\t(\S+) => (.*?)(?: \(0x\w+\))?$", run("ldd", *files), re.M))
    if missing := [name for name, path in listed.items() if path == "not found"]:
        raise Failure(f"this machine lacks {', '.join(missing)}")
    return {name: Path(path) for name, path in listed.items() if not GLIBC.fullmatch(name)}


def find_libraries(root: Path) -> dict[str, Path]:
    """Returns this machine's copy of each library that the programs in `root`/bin can load."""
    libraries = _needed_by(binaries_in(root / "bin"))
    on_demand = {name: libraries["libdw.so.1"].with_name(name) for name in LOADED_ON_DEMAND}
    for path in on_demand.values():
        if not path.exists():
            raise Failure(f"{path} is missing; run tools/dev/install-packages build package")
    return {**_needed_by(list(on_demand.values())), **on_demand, **libraries}


def copy_in(root: Path, libraries: dict[str, Path]) -> None:
    """Copies these libraries, and the public certificate authorities, into `root`."""
    folder = root / FOLDER
    folder.mkdir(parents=True)
    for name, path in libraries.items():
        shutil.copyfile(path, folder / name)
    authorities = [path.read_text().strip() for path in sorted(PUBLIC_AUTHORITIES.glob("*.crt"))]
    if not authorities:
        raise Failure(f"{PUBLIC_AUTHORITIES} has no certificates; install ca-certificates")
    (folder / "ca-certificates.crt").write_text("\n".join([*authorities, ""]))


def check_self_contained(root: Path) -> None:
    for file in [*binaries_in(root / "bin"), *(root / FOLDER / name for name in LOADED_ON_DEMAND)]:
        if outside := [path for path in _needed_by([file]).values() if root not in path.parents]:
            raise Failure(f"{outside[0]} would still be loaded from outside the package")

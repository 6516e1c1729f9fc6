"""Makes an installation need only glibc, for the tarball and the wheel."""

import functools
import re
import shutil
from pathlib import Path

import notices
from staging import Failure, binaries_in, run

# Not lib/ itself: a host may have that on its search path, for the collector.
FOLDER = "lib/ringprof/bundled"
# These must match the loader of the machine that runs them.
GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|pthread|rt|resolv|util|anl)\.so\.\d+")
LOADED_ON_DEMAND = ["libcurl.so.4", "libdebuginfod.so.1"]
# Not /etc/ssl/certs, which also has the authorities that this machine's owner has added.
PUBLIC_AUTHORITIES = Path("/usr/share/ca-certificates/mozilla")


def _needed_by(files: list[Path]) -> dict[str, Path]:
    listed = dict(re.findall(r"^\t(\S+) => (.*?)(?: \(0x\w+\))?$", run("ldd", *files), re.M))
    if missing := [name for name, path in listed.items() if path == "not found"]:
        raise Failure(f"this machine lacks {', '.join(missing)}")
    return {name: Path(path) for name, path in listed.items() if not GLIBC.fullmatch(name)}


def _libraries(programs: list[Path]) -> dict[str, Path]:
    libraries = _needed_by(programs)
    on_demand = {name: libraries["libdw.so.1"].with_name(name) for name in LOADED_ON_DEMAND}
    for path in on_demand.values():
        if not path.exists():
            raise Failure(f"{path} is missing; run tools/dev/install-packages build package")
    return {**_needed_by(list(on_demand.values())), **on_demand, **libraries}


@functools.cache
def _owners(*libraries: Path) -> list[str]:
    # dpkg may know a file by /lib or by /usr/lib.
    patterns = (f"*/{'/'.join(path.resolve().parts[-2:])}" for path in libraries)
    lines = run("dpkg-query", "--search", *patterns).splitlines()
    return sorted({line.partition(": ")[0] for line in lines if not line.startswith("diversion")})


def _write_licences(packages: list[str], folder: Path) -> None:
    folder.mkdir(parents=True)
    for package in packages:
        name = package.partition(":")[0]
        text = notices.copyright_file(name).read_bytes()
        (folder / f"{name}.txt").write_bytes(text)
        for cited in set(re.findall(rb"/usr/share/common-licenses/([\w.-]*\w)", text)):
            path = Path("/usr/share/common-licenses", cited.decode())
            if path.exists():
                (folder / "common-licenses").mkdir(exist_ok=True)
                shutil.copyfile(path, folder / "common-licenses" / path.name)
    system = re.findall(r'PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text())[0]
    (folder / "SOURCES.txt").write_text(
        f"Files from these packages of {system} are carried or compiled in.\n"
        "Only the libraries' search path, RPATH, was changed.\n"
        "`apt-get source` fetches the source that is named after each.\n\n"
        + "".join(sorted(map(notices.source_row, packages)))
    )


def _oldest_glibc(root: Path) -> str:
    listed = run("readelf", "--version-info", "--wide", *binaries_in(root))
    listed = listed.replace("GLIBC_ABI_DT_RELR", "GLIBC_2.36")
    # Flags follow the name of a version that is needed, and not of one that the collector defines.
    minors = re.findall(r"Name: GLIBC_2\.(\d+)\S* +Flags", listed)
    return f"2.{max(map(int, minors))}"


def carry_libraries(root: Path, licences: Path) -> str:
    """For the programs in `root`/bin. Returns the oldest glibc that runs all of `root`."""
    programs = binaries_in(root / "bin")
    libraries = _libraries(programs)
    folder = root / FOLDER
    folder.mkdir(parents=True)
    for name, path in libraries.items():
        shutil.copyfile(path, folder / name)
    # Unlike RUNPATH, RPATH wins over the LD_LIBRARY_PATH that the exporter inherits from a host.
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", *binaries_in(folder))
    run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/../{FOLDER}", *programs)
    if strays := [path for path in _needed_by(programs).values() if root not in path.parents]:
        raise Failure(f"{strays[0]} would still be loaded from outside the package")

    authorities = [path.read_text().strip() for path in sorted(PUBLIC_AUTHORITIES.glob("*.crt"))]
    if not authorities:
        raise Failure(f"{PUBLIC_AUTHORITIES} has no certificates; install ca-certificates")
    (folder / "ca-certificates.crt").write_text("\n".join([*authorities, ""]))

    packages = [*_owners(*libraries.values()), *notices.compiled_in(), "ca-certificates"]
    _write_licences(packages, licences)
    return _oldest_glibc(root)

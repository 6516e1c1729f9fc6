"""Makes the tarball, which runs from any folder and needs only glibc."""

import os
import re
import shutil
from pathlib import Path

import bundle
import notices
from staging import SOURCE, Build, binaries_in, run, source_time


def _oldest_glibc(root: Path) -> str:
    listed = run("readelf", "--version-info", "--wide", *binaries_in(root))
    listed = listed.replace("GLIBC_ABI_DT_RELR", "GLIBC_2.36")
    # "Flags" follows the name of a required version, but not of one that the collector defines.
    minors = re.findall(r"Name: GLIBC_2\.(\d+)\S* +Flags", listed)
    return f"2.{max(map(int, minors))}"


def make(build: Build, work: Path) -> list[Path]:
    root = work / f"ringprof-{build.version}"
    build.copy_to(root, prefix="${pcfiledir}/../..", libdir="lib")
    docs = shutil.copytree(SOURCE / "docs", root / "share/doc/ringprof")

    libraries = bundle.find_libraries(root)
    bundle.copy_in(root, libraries)
    # Unlike RUNPATH, RPATH wins over the LD_LIBRARY_PATH that the exporter inherits from a host.
    for folder, rpath in {bundle.FOLDER: "$ORIGIN", "bin": f"$ORIGIN/../{bundle.FOLDER}"}.items():
        run("patchelf", "--force-rpath", "--set-rpath", rpath, *binaries_in(root / folder))
    bundle.check_self_contained(root)
    changes = "Only the libraries' search path, RPATH, was changed."
    notices.write_licences(list(libraries.values()), docs / "licenses", changes)

    path = work / f"{root.name}-glibc{_oldest_glibc(root)}-{os.uname().machine}.tar.gz"
    metadata = [
        "--owner=root:0",
        "--group=root:0",
        "--mode=u=rwX,go=rX",
        f"--mtime=@{source_time()}",
    ]
    run("tar", "--create", "--gzip", "--sort=name", *metadata, "-f", path, root.name, folder=work)
    return [path]

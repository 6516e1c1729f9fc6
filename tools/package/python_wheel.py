"""One wheel for all the Pythons of a build, laid out as `pip install .` does it."""

import base64
import hashlib
import os
import re
import time
import zipfile
from pathlib import Path

import bundle
from staging import PROJECT, SOURCE, Build, Failure, files_in, move, run, source_time


def _metadata(version: str) -> str:
    lines = ["Metadata-Version: 2.1", f"Name: {PROJECT['name']}", f"Version: {version}"]
    lines += [f"Summary: {PROJECT['description']}", "Description-Content-Type: text/markdown"]
    lines += [f"Requires-Python: {PROJECT['requires-python']}"]
    lines += [f"Classifier: {classifier}" for classifier in PROJECT["classifiers"]]
    for extra, needs in PROJECT["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}"]
        lines += [f'Requires-Dist: {need}; extra == "{extra}"' for need in needs]
    return "\n".join([*lines, "", (SOURCE / PROJECT["readme"]).read_text()])


def _write_record(root: Path, record: Path) -> None:
    lines = []
    for path in files_in(root):
        content = path.read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        lines += [f"{path.relative_to(root)},sha256={digest},{len(content)}"]
    record.write_text("\n".join([*lines, f"{record.relative_to(root)},,", ""]))


def _zip(root: Path, path: Path) -> None:
    when = max(time.gmtime(source_time())[:6], (1980, 1, 1, 0, 0, 0))
    with zipfile.ZipFile(path, "w") as archive:
        for file in files_in(root):
            entry = zipfile.ZipInfo(str(file.relative_to(root)), when)
            entry.external_attr = file.stat().st_mode << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)


def make(build: Build, work: Path) -> list[Path]:
    installed = build.copy_to(work / "installed", libdir="lib")
    package = work / "root/ringprof"
    move(installed / "lib/ringprof/python/ringprof", package)
    move(installed / "bin", package / "bin")
    for library in installed.glob("lib/*.so.0"):
        move(library, package / "lib" / library.name)
    extensions = sorted(package.glob("_native.*.so"))
    if not extensions:
        raise Failure("the build has no extension for any Python; name one in -Dpythons")
    run("patchelf", "--set-rpath", "$ORIGIN/lib", *extensions)

    about = package.with_name(f"ringprof-{build.version}.dist-info")
    glibc = bundle.carry_libraries(package, about / "licenses")
    pythons = ["cp" + re.findall(r"cpython-(\d+)", path.name)[0] for path in extensions]
    platform = f"manylinux_{glibc.replace('.', '_')}_{os.uname().machine}"
    # No one ABI, since each Python picks its own extension.
    tags = "".join(f"Tag: {python}-none-{platform}\n" for python in pythons)
    scripts = "".join(f"{name} = {target}\n" for name, target in PROJECT["scripts"].items())
    (about / "METADATA").write_text(_metadata(build.version))
    (about / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: ringprof\nRoot-Is-Purelib: false\n{tags}"
    )
    (about / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")
    _write_record(package.parent, about / "RECORD")

    path = work / f"ringprof-{build.version}-{'.'.join(pythons)}-none-{platform}.whl"
    _zip(package.parent, path)
    return [path]

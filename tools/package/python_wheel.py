"""Makes one wheel for all the Pythons of a build, with meson-python and auditwheel."""

import os
import shutil
from pathlib import Path

import bundle
import notices
from staging import SOURCE, Build, Failure, move, run

PROJECT = SOURCE / "tools/package/wheel"
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ringprof/wheel-tools")
# auditwheel leaves zlib out, because it expects every system to have it. A small image may not.
SKIPPED_BY_AUDITWHEEL = ["libz.so.1"]


def _run_tool(name: str, *arguments: str | Path, folder: Path | None = None) -> None:
    path = f"{TOOLS}/bin:{os.environ.get('PATH', os.defpath)}"
    run(TOOLS / "bin" / name, *arguments, folder=folder, variables={"PATH": path})


def _install_tools() -> None:
    if not (TOOLS / "bin/pip").exists():
        run("/usr/bin/python3", "-m", "venv", TOOLS)
    _run_tool("pip", "install", "--requirement", PROJECT / "requirements.txt")


def _lay_out(installed: Path, package: Path) -> list[str]:
    """Arranges the files as `pip install .` does. Returns the Pythons' tags, such as cp311."""
    move(installed / "lib/ringprof/python/ringprof", package)
    move(installed / "bin", package / "bin")
    for library in installed.glob("lib/*.so.0"):
        move(library, package / "lib" / library.name)
    extensions = sorted(package.glob("_native.*.so"))
    if not extensions:
        raise Failure("the build has no extension for any Python; name one in -Dpythons")
    # The extensions then find the collector inside the wheel, so auditwheel changes neither.
    run("patchelf", "--set-rpath", "$ORIGIN/lib", *extensions)
    return ["cp" + path.name.split("-")[1] for path in extensions]


def make(build: Build, work: Path) -> list[Path]:
    project = shutil.copytree(PROJECT, work / "project")
    for name in ("pyproject.toml", "meson_options.txt", "docs"):
        (project / name).symlink_to(SOURCE / name)
    (project / "VERSION").write_text(build.version)
    package = project / "ringprof"
    pythons = _lay_out(build.copy_to(work / "installed", prefix="/", libdir="lib"), package)

    # auditwheel does not see dlopen, and it renames what it copies. So the libraries that are
    # loaded by name are copied here, and auditwheel adds the ones that they need.
    libraries = bundle.find_libraries(package)
    by_name = [*bundle.LOADED_ON_DEMAND, *SKIPPED_BY_AUDITWHEEL]
    bundle.copy_in(package, {name: libraries[name] for name in by_name})

    _install_tools()
    _run_tool("pip", "wheel", "--no-build-isolation", "--no-deps", project, folder=work)
    # The wheel has no single ABI: each Python picks its own extension.
    tags = [f"--python-tag={'.'.join(pythons)}", "--abi-tag=none"]
    _run_tool("wheel", "tags", "--remove", *tags, *work.glob("*.whl"))
    repair = ["repair", f"--lib-sdir=/{bundle.FOLDER}", "--zip-compression-level=0"]
    _run_tool("auditwheel", *repair, "--wheel-dir", work / "repaired", *work.glob("*.whl"))

    _run_tool("wheel", "unpack", "--dest", work, *work.glob("repaired/*.whl"))
    root = work / f"ringprof-{build.version}"
    bundle.check_self_contained(root / "ringprof")
    licences = root / f"{root.name}.dist-info/licenses"
    changes = "Only the libraries' names and their search path, RPATH, were changed."
    notices.write_licences(list(libraries.values()), licences, changes)
    (work / "finished").mkdir()
    _run_tool("wheel", "pack", "--dest-dir", work / "finished", root)
    return list(work.glob("finished/*.whl"))

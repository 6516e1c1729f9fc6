"""Real programs with debug information, and a peer that Debian lacks, kept between runs."""

import os
import platform
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ringprof/bench"


class Unavailable(Exception):
    pass


def _run(*command, folder=None):
    try:
        result = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    except OSError as error:
        raise Unavailable(str(error)) from error
    if result.returncode != 0:
        reason = result.stderr.strip().rpartition("\n")[2]
        raise Unavailable(f"{command[0]} failed: {reason}")
    return result.stdout


def _cached(name, make):
    """Returns a cached folder. At first use, make(folder, scratch_folder) fills it."""
    if not (CACHE / name).exists():
        print(f"Preparing {CACHE / name}, once", flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            made = Path(work, "made")
            made.mkdir()
            make(made, Path(work))
            made.rename(CACHE / name)
    return CACHE / name


def _fetch_source(package, work):
    """Uses its own apt lists, since most machines have no deb-src line."""
    row = "deb-src $(REPO_URI) $(RELEASE) main"
    wanted = ["Label: Debian", "Identifier: Packages", "Component: main"]
    rows = _run("apt-get", "indextargets", "--format", row, *wanted).splitlines()
    (work / "sources.list").write_text("".join(f"{row}\n" for row in set(rows)))
    (work / "lists/partial").mkdir(parents=True)
    options = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": work / "lists",
        "Dir::Cache": work,
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in options.items())]
    _run(*apt, "update")
    _run(*apt, "source", "--download-only", package, folder=work)


def _build_redis(made, work):
    _fetch_source("redis", work)
    _run("tar", "-xf", next(work.glob("redis_*.orig.tar.*")), "-C", work)
    source = next(work.glob("redis-*/src"))
    _run("make", "-C", source, f"-j{os.cpu_count()}", "MALLOC=libc", "redis-server")
    shutil.copy(source / "redis-server", made)


def redis_with_debug_information():
    return os.environ.get("RINGPROF_BENCH_REDIS") or _cached("redis", _build_redis) / "redis-server"


def _unpack_ceph(made, work):
    _run("apt-get", "download", "ceph-mds", "ceph-mds-dbg", folder=work)
    for package in work.glob("*.deb"):
        _run("dpkg-deb", "--extract", package, work / "root")
    shutil.copy(work / "root/usr/bin/ceph-mds", made)
    debug_file = max(work.glob("root/**/*.debug"), key=lambda path: path.stat().st_size)
    (made / "compressed").mkdir()
    (made / "plain").mkdir()
    _run("objcopy", "--decompress-debug-sections", debug_file, made / "plain/ceph-mds.debug")
    debug_file.rename(made / "compressed/ceph-mds.debug")


def large_program():
    """The path of ceph-mds, never run. Its debug file is in plain/ and compressed/ beside it."""
    return _cached("ceph", _unpack_ceph) / "ceph-mds"


def _unpack_async_profiler(made, work):
    artifact = "-Dartifact=tools.profiler:async-profiler:4.1"
    _run("mvn", "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={work}", folder=work)
    folder = "linux-x64" if platform.machine() == "x86_64" else "linux-arm64"
    with zipfile.ZipFile(next(work.glob("*.jar"))) as jar:
        (made / "libasyncProfiler.so").write_bytes(jar.read(f"{folder}/libasyncProfiler.so"))


def async_profiler():
    """The path of its library, which Maven fetches."""
    return _cached("async-profiler", _unpack_async_profiler) / "libasyncProfiler.so"

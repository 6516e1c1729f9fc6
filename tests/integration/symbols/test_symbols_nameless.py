"""Libraries that have no path by the time they are sampled, with an exporter that is not root."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pprof
import pytest
from exporting import Folder
from harness import (
    ASAN_RUNTIME,
    EXPORTER,
    LIBRARY,
    RINGPROF,
    Harness,
    needs_root,
    preload,
    workload,
)
from processes import wait_until
from sidecars import ALICE, EXPORTER_USER, Sidecar, as_user, functions, sidecar_fixture  # noqa: F401 (a fixture)
from symbols import build, tool

NOBODY = 65534
NOT_ROOT: dict[str, Any] = (
    {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
)


def plugin(build_id: str = "sha1") -> Path:
    """Its time is spent in a static function, which only the file's symbol table names."""
    return workload(f"exporter/libplugin-old-{build_id}.so")


@pytest.fixture(name="public")
def public_fixture() -> Iterator[Path]:
    """An installation that any user can run, and write in."""
    with tempfile.TemporaryDirectory(prefix="ringprof-public-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o777)
        for part, source in (("bin", RINGPROF), ("bin", EXPORTER), ("lib", LIBRARY)):
            (folder / part).mkdir(exist_ok=True)
            shutil.copy(source, folder / part)
        (folder / "lib/libringprof.so.0").symlink_to(LIBRARY.name)
        shutil.copy(build("nameless.c"), folder / "host")
        yield folder


@pytest.mark.parametrize(
    ("how", "build_id", "module"),
    [
        ("deleted", "sha1", "unpacked.so"),
        ("deleted", "none", "unpacked.so"),
        ("closed", "sha1", "memfd:plugin"),
        ("closed", "none", "memfd:plugin"),
    ],
)
def test_a_library_without_a_path_is_named_and_the_host_is_unchanged(
    harness: Harness, public: Path, how: str, build_id: str, module: str
) -> None:
    command = ["./host", how, shutil.copy(plugin(build_id), public / "plugin")]
    options = {"cwd": public, **NOT_ROOT}
    env = {**preload(), "RINGPROF_RUNTIME_DIR": public}
    unprofiled = harness.run(command, env=env, **options)

    run = [public / "bin/ringprof", "run", "-q", "-o", "p.pb.gz", "--", *command]
    profiled = harness.run(run, env=env, **options)

    assert (profiled.stdout, profiled.stderr) == (unprofiled.stdout, "")
    profile = pprof.read(public / "p.pb.gz")
    assert profile.cpu_under("burn_in_old") > profile.total() / 2
    frames = [f for sample in profile.samples for f in sample.frames if f.function == "burn_in_old"]
    assert {Path(frame.mapping.path).name for frame in frames} == {module}


@pytest.mark.parametrize("how", ["open", "closed"])
def test_a_late_exporter_names_the_library_or_says_why_not(
    harness: Harness, public: Path, how: str
) -> None:
    folder = Folder(harness)
    folder.path.chmod(0o777)
    (folder.path / "libraries.sock").touch()  # so that the host waits for no exporter
    env = {**preload(public / "lib" / LIBRARY.name), "RINGPROF_SESSION": folder.path}
    command = ["./host", how, shutil.copy(plugin(), public / "plugin")]
    host = harness.start(command, env=env, cwd=public, stdin=subprocess.PIPE, **NOT_ROOT)
    assert host.stdout.readline().startswith("errno")

    flags = ["--owner", os.getpid(), "-o", "p.pb.gz"]
    folder.serve(*flags, program=[public / "bin" / EXPORTER.name], cwd=public, **NOT_ROOT)
    messages = folder.finish()

    is_named = pprof.read(public / "p.pb.gz").cpu_under("burn_in_old") > 0
    assert is_named == (how == "open")
    assert ("was deleted or replaced before we could open it" in messages) == (how == "closed")


def test_only_one_host_waits_for_an_exporter_that_never_comes(
    harness: Harness, public: Path
) -> None:
    folder = Folder(harness)
    env = {**preload(LIBRARY), "RINGPROF_SESSION": folder.path}
    harness.run([public / "host", "closed", plugin()], env=env, input="")
    assert (folder.path / "libraries.sock").is_file()

    folder.serve("-o", "p.pb.gz")
    wait_until((folder.path / "libraries.sock").is_socket, "the exporter to take its place")
    folder.finish()


@needs_root
def test_a_sidecar_of_another_user_names_the_library(sidecar: Sidecar) -> None:
    sidecar.serve(prefix=as_user(EXPORTER_USER))
    command = [sidecar.publish(build("nameless.c")), "closed", sidecar.publish(plugin())]

    sidecar.harness.run(sidecar.command(command, as_user(ALICE)), cwd="/")

    assert "burn_in_old" in functions(sidecar.finish())


def test_dlopen_still_uses_its_callers_search_path(harness: Harness, tmp_path: Path) -> None:
    (tmp_path / "private").mkdir()
    shutil.copy(plugin(), tmp_path / "private/libplugin.so")
    loader = (
        "#include <dlfcn.h>\n#include <stdio.h>\nvoid load(const char *name) {\n"
        '  puts(dlopen(name, RTLD_NOW) ? "loaded" : dlerror());\n}\n'
    )
    flags = ["-shared", "-fPIC", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/private"]
    tool("gcc", "-xc", "-", *flags, "-o", "libloader.so", input=loader, cwd=tmp_path)
    main = "void load(const char *);\nint main(int n, char **argv) { while (*++argv) load(*argv); }"
    (tmp_path / "bin").mkdir()
    tool("gcc", "-xc", "-", "-L.", "-lloader", "-o", "bin/host", input=main, cwd=tmp_path)
    command = ["bin/host", "libplugin.so", "$ORIGIN/private/libplugin.so", "./missing.so", "./bin"]
    env = {"LD_LIBRARY_PATH": tmp_path}
    # A sanitizer's dlopen wrapper changes the caller, whether or not we are loaded.
    unprofiled = harness.run(command, env={**env, **preload()}, cwd=tmp_path).stdout

    assert harness.profile(command, env=env, cwd=tmp_path).stdout == unprofiled
    assert ASAN_RUNTIME or unprofiled.splitlines()[:2] == ["loaded", "loaded"]


@pytest.mark.parametrize("kind", ["own", "inherited", "harmless", "large"])
def test_the_library_is_passed_on_only_if_the_seccomp_filter_allows_it(
    harness: Harness, public: Path, kind: str
) -> None:
    command = ["./host", "closed", shutil.copy(plugin(), public / "plugin"), kind]
    options = {"cwd": public, **NOT_ROOT}
    env = {**preload(), "RINGPROF_RUNTIME_DIR": public}

    run = [public / "bin/ringprof", "run", "-o", "p.pb.gz", "--", *command]
    assert (
        harness.run(run, env=env, **options).stdout
        == harness.run(command, env=env, **options).stdout
    )
    is_named = pprof.read(public / "p.pb.gz").cpu_under("burn_in_old") > 0
    assert is_named == (kind == "harmless")

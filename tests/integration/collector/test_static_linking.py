"""libringprof.a, and linking either library through pkg-config or a Meson subproject."""

import os
import shutil

import pprof
import pytest
from harness import ASAN_RUNTIME, BUILD, EXPORTER, LIBRARY, SOURCE
from hosts import about_ms, host, is_complete, labels_under, profile_with_labels, reported

pytestmark = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="a sanitized library needs a sanitized program"
)

ARCHIVE = BUILD / "collector/static/libringprof.a"
PROGRAMS = SOURCE / "tests/workloads/linking"
CC = ["cc", "-O2", "-g", "-D_GNU_SOURCE", f"-I{SOURCE}", f"-I{SOURCE}/collector", "-pthread"]
STANDALONE_ENV = {"RINGPROF_OUTPUT": "out.pb.gz", "RINGPROF_EXPORTER": EXPORTER}


def link(harness, *flags, source=PROGRAMS / "linked.c"):
    harness.run([*CC, source, ARCHIVE, "-ldl", "-o", "linked", *flags])
    return harness.folder / "linked"


def link_into_library(harness, hides):
    (harness.folder / "exports").write_text("{ global: main; local: *; };")
    library = link(harness, "-shared", "-fPIC", *["-Wl,--version-script=exports"] * hides)
    harness.run([*CC, PROGRAMS / "unloader.c", "-ldl", "-o", "unloader"])
    return ["./unloader", library]


def check_work(profile):
    assert profile.cpu_under("on_first_thread") == about_ms(100)
    assert profile.cpu_under("on_second_thread") == about_ms(200)
    assert labels_under(profile, "on_first_thread", "role") == {("first",)}
    assert labels_under(profile, "on_second_thread", "role") == {("second",)}
    tagging = [sample for sample in profile.samples if "change_tags" in sample.stack]
    assert tagging and all(is_complete(sample.stack[::-1]) for sample in tagging)
    assert not [f for sample in tagging for f in sample.frames if "collector/" in f.file]


def names(harness, path, *flags):
    lines = harness.run(["nm", "--defined-only", *flags, path]).stdout.splitlines()
    return {line.split()[2].split("@")[0] for line in lines if len(line.split()) == 3}


def test_the_archive_exports_the_same_symbols_as_the_shared_library(harness):
    refusal = {"_dl_non_dynamic_init", "__init_libc"}
    # An archive has no symbol versions, without which these can't be interposed.
    versioned = {"timer_create", "posix_spawn", "posix_spawnp", "pthread_kill"}
    # dlopen is left out too: it depends on its caller's address, which the archive's forwarding
    # function can't promise to preserve.
    shared = names(harness, LIBRARY, "-D") - versioned - {"dlopen"}
    # Nor can it pass on any number of arguments.
    shared -= {"execl", "execlp", "execle"}
    left_out = ("RINGPROF_", "GLIBC_", "ringprof_private_heap_")
    shared = {name for name in shared if not name.startswith(left_out)}
    assert names(harness, ARCHIVE, "-g") - refusal == shared


@pytest.mark.parametrize("flags", [[], ["-no-pie", "-Wl,--gc-sections", "-rdynamic"]])
def test_the_program_is_profiled_and_the_collector_is_not_shown(harness, flags):
    harness.run([link(harness, *flags), "work"], env=STANDALONE_ENV)
    check_work(pprof.read(harness.folder / "out.pb.gz"))


@pytest.mark.parametrize("place", ["program", "library", "library that hides it"])
def test_under_ringprof_run_there_is_one_profiler(harness, place):
    command = (
        [link(harness)] if place == "program" else link_into_library(harness, "hides" in place)
    )
    result = profile_with_labels(harness, [*command, "work"])
    check_work(result.profile)
    assert result.profile.total() < 1.1 * reported(result.stdout)["cpu_ns"]


@pytest.mark.parametrize("hooks", ["linked", "preloaded"])
def test_the_shared_heap_hooks_work_with_it(harness, hooks):
    env = {"RINGPROF_PROFILE": "cpu,heap", "RINGPROF_HEAP_INTERVAL": 1}
    if hooks == "linked":
        flags = [LIBRARY.parent / "libringprof-heap.so", f"-Wl,-rpath,{LIBRARY.parent}"]
        harness.run([link(harness, *flags), "allocate"], env={**env, **STANDALONE_ENV})
    else:
        command = [link(harness, "-rdynamic"), "allocate"]
        harness.ringprof("run", "-o", "out.pb.gz", "--", *command, env=env)
    samples = pprof.read(harness.folder / "out.heap.pb.gz").samples
    samples = [s for s in samples if s.stack[0] == "allocate" and s.labels.get("role") == "heap"]
    assert sum(sample.values["alloc_space"] for sample in samples) == 100 * 1000


def test_a_library_that_links_the_archive_profiles_and_stays_loaded(harness):
    harness.run([*link_into_library(harness, hides=True), "work"], env=STANDALONE_ENV)
    check_work(pprof.read(harness.folder / "out.pb.gz"))


def test_the_preloaded_collector_still_intercepts_a_new_seccomp_filter(harness):
    program = link(harness, source=SOURCE / "tests/workloads/hosts/sandbox.c")
    assert "ringprof_start" in names(harness, program)
    if harness.run(host("sandbox", "allow_list", "kill"), check=False).returncode != 0:
        pytest.skip("this machine does not allow the filter")
    harness.profile([program, "allow_list", "kill"])


def test_the_exporter_is_found_beside_the_program_whatever_it_is_called(harness):
    (harness.folder / "bin").mkdir()
    shutil.move(link(harness), harness.folder / "bin")
    env = {"RINGPROF_OUTPUT": "out.pb.gz", "PATH": "/nowhere"}
    options = {"env": env, "executable": "bin/linked"}
    # This exporter must not be used: it could be in a folder that others may write to, like /tmp.
    (harness.folder / "exporter").mkdir()
    os.symlink(EXPORTER, harness.folder / "exporter" / EXPORTER.name)
    result = harness.run(["another name", "work"], check=False, **options)
    assert f"can't find ringprof-exporter beside {harness.folder}/bin/linked" in result.stderr

    os.symlink(EXPORTER, harness.folder / "bin" / EXPORTER.name)
    harness.run(["another name", "work"], **options)
    assert pprof.read(harness.folder / "out.pb.gz").cpu_under("on_second_thread") > 0


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_a_fully_static_link_says_why_it_fails(harness, flag):
    result = harness.run([*CC, PROGRAMS / "linked.c", ARCHIVE, flag], check=False)
    assert result.returncode != 0
    assert "ringprof needs a dynamically linked libc" in result.stderr


def test_tags_given_to_another_thread(harness):
    harness.run(
        [link(harness), "tag_another_thread"], env={**STANDALONE_ENV, "RINGPROF_RATE": 1000}
    )
    profile = pprof.read(harness.folder / "out.pb.gz")
    expected = {
        "first_step": ("inner", "999"),
        "second_step": ("outer", "999"),
        "third_step": ("own", "999"),
        "fourth_step": (None, "999"),
        "on_second_thread": (None, None),
        "on_first_thread": ("forked", None),
    }
    for function, labels in expected.items():
        assert labels_under(profile, function, "job", "turn") == {labels}, function


def check_example(harness, program, is_static, env):
    assert ("libringprof" in harness.run(["readelf", "-d", program]).stdout) != is_static
    harness.run([program], env=env)
    profile = pprof.read(harness.folder / "shop.pb.gz")
    assert labels_under(profile, "serve", "route") - {(None,)} == {("/checkout",), ("/search",)}


def test_pkg_config_links_the_installed_archive(harness):
    root = harness.folder / "root"
    harness.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root])
    [package] = root.rglob("ringprof.pc")
    [exporter] = root.rglob(EXPORTER.name)
    env = {"PKG_CONFIG_PATH": package.parent, "PKG_CONFIG_SYSROOT_DIR": root}

    def build_and_run(*query):
        flags = harness.run(["pkg-config", "--cflags", "--libs", *query], env=env).stdout.split()
        harness.run(["cc", SOURCE / "docs/examples/embedded.c", "-o", "shop", *flags])
        check_example(harness, "./shop", True, {"PATH": exporter.parent})

    build_and_run("ringprof-static")
    (package.parents[1] / "libringprof.so").unlink()
    build_and_run("--static", "ringprof")


def test_a_meson_project_takes_either_library_from_a_subproject(harness):
    (harness.folder / "subprojects").mkdir()
    os.symlink(SOURCE, harness.folder / "subprojects/ringprof")
    shutil.copy(SOURCE / "docs/examples/embedded.c", harness.folder)
    shutil.copy(SOURCE / "docs/examples/meson.build", harness.folder)
    options = ["--force-fallback-for=ringprof", "-Dringprof:exporter=false", "-Db_lto=true"]
    harness.run(["meson", "setup", "build", *options], timeout=300)
    harness.run(["ninja", "-C", "build"], timeout=300)
    check_example(harness, "build/shop", False, {"RINGPROF_EXPORTER": EXPORTER})
    check_example(harness, "build/shop-static", True, {"RINGPROF_EXPORTER": EXPORTER})

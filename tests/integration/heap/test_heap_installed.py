"""The hooks as they are installed, and the manual's example."""

import pprof
from folded import Folded
from harness import BUILD, EXPORTER, RINGPROF, SOURCE
from heap_profiles import assert_sites_are_exact, heap_host, needs_hooks, within_sampling_error

pytestmark = needs_hooks
MIB = 1 << 20


def install(harness, name):
    root = harness.folder / name
    harness.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root])
    return root


def test_the_example_links_by_pkg_config(harness):
    root = install(harness, "root")
    [package] = root.rglob("ringprof-heap.pc")
    [exporter] = root.rglob(EXPORTER.name)
    env = {"PKG_CONFIG_PATH": package.parent, "PKG_CONFIG_SYSROOT_DIR": root}
    flags = harness.run(["pkg-config", "--cflags", "--libs", "ringprof-heap"], env=env).stdout
    harness.run(["cc", "-g", "-Wall", "-Werror", SOURCE / "docs/examples/pool.c", *flags.split()])
    assert "libringprof-heap.so" in harness.run(["readelf", "-d", "a.out"]).stdout

    env = {"PATH": exporter.parent, "LD_LIBRARY_PATH": package.parents[1]}
    assert harness.run(["./a.out"], env=env).stderr == ""
    live = Folded(harness.folder / "pool.folded")
    assert {stack[-1] for stack in live.stacks} == {"pool_take"}
    assert sum(live.stacks.values()) == within_sampling_error(32 * MIB)


def test_run_finds_the_hooks_in_a_folder_that_ld_preload_cannot_name(harness):
    root = install(harness, "my tools")
    [command] = root.rglob(f"bin/{RINGPROF.name}")
    flags = ["--profile", "heap", "--heap-interval", 1, "-o", "heap.pb.gz"]
    result = harness.run([command, "run", *flags, "--", *heap_host("entry_points", "known", 9, 64)])
    result.profile = pprof.read(harness.folder / "heap.pb.gz")
    assert_sites_are_exact(result)

    for hooks in root.rglob("libringprof-heap.so*"):
        hooks.unlink()
    result = harness.run([command, "run", *flags, "--", "true"], check=False)
    assert result.returncode != 0 and "heap profiles need" in result.stderr

"""Code is symbolized from the file that ran, even if that was later deleted or replaced."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from exporting import Folder, Host
from folded import Folded
from harness import EXPORTER, LIBRARY, needs_root, preload, workload

NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}

with_and_without_build_id = pytest.mark.parametrize("build_id", ["sha1", "none"])
as_root_and_not = pytest.mark.parametrize(
    "user",
    [pytest.param({}, id="ourselves"), pytest.param(AS_NOBODY, id="nobody", marks=needs_root)],
)


class Site:
    """Copies of the programs where any user can run them, with a folder of rings."""

    def __init__(self, harness, path):
        self.harness = harness
        self.path = path
        self.folder = Folder(harness)
        for shared in (self.path, self.folder.path):
            shared.chmod(0o777)
        (self.folder.path / "libraries.sock").touch()  # so that hosts wait for no exporter
        self.install(EXPORTER, EXPORTER.name)
        self.install(LIBRARY, LIBRARY.name)

    def install(self, source, name):
        """Replaces the file in one rename, as a package manager does."""
        shutil.copy(source, self.path / "incoming")
        (self.path / "incoming").chmod(0o755)
        return (self.path / "incoming").rename(self.path / name)

    def host(self, user):
        env = {**preload(self.path / LIBRARY.name), "RINGPROF_SESSION": self.folder.path}
        return Host(self.harness, ["./program"], env=env, cwd=self.path, **user)

    def serve(self, user):
        program = [self.path / EXPORTER.name]
        # Run as a session's exporter, since a sidecar opens no paths if others can write its
        # folder.
        flags = ["--owner", os.getpid(), "-o", "all.folded"]
        self.folder.serve(*flags, program=program, cwd=self.path, **user)

    def finish(self):
        self.folder.finish()
        return Folded(self.path / "all.folded")


@pytest.fixture
def site(harness):
    with tempfile.TemporaryDirectory(prefix="ringprof-test-") as path:
        yield Site(harness, Path(path).resolve())


def program(release, build_id="sha1"):
    return workload(f"exporter/plugin-host-{release}-{build_id}")


def plugin(release, build_id="sha1"):
    return workload(f"exporter/libplugin-{release}-{build_id}.so")


def assert_named_as_old(profile):
    assert profile.inclusive_ns("burn_in_old") > 0, profile
    assert "burn_in_new" not in profile.functions


def assert_unnamed(profile, module):
    assert not {"burn_in_old", "burn_in_new"} & profile.functions
    assert any(name.startswith(f"{module}+0x") for name in profile.functions), profile


@as_root_and_not
@with_and_without_build_id
@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_a_program_that_is_gone_before_the_exporter_starts_keeps_its_names(
    site, change, build_id, user
):
    path = site.install(program("old", build_id), "program")
    host = site.host(user)
    if change == "deleted":
        path.unlink()
    else:
        site.install(program("new", build_id), "program")
    site.serve(user)
    site.folder.wait_for_open(f"{path} (deleted)")
    host.do("burn")
    host.end()
    assert_named_as_old(site.finish())


@as_root_and_not
@with_and_without_build_id
def test_a_plugin_that_is_replaced_before_its_first_sample_keeps_its_names(site, build_id, user):
    site.install(program("new"), "program")
    path = site.install(plugin("old", build_id), "plugin.so")
    site.serve(user)
    host = site.host(user)
    host.do(f"load {path}")
    site.folder.wait_for_open(path)
    site.install(plugin("new", build_id), "plugin.so")
    host.do("burn")
    host.end()
    assert_named_as_old(site.finish())


@with_and_without_build_id
def test_an_unreachable_plugin_never_gets_its_replacements_names(site, build_id):
    user = AS_NOBODY if os.geteuid() == 0 else {}
    site.install(program("new"), "program")
    path = site.install(plugin("old", build_id), "plugin.so")
    host = site.host(user)
    host.do(f"load {path}")
    site.install(plugin("new", build_id), "plugin.so")
    host.do("burn")
    site.serve(user)
    assert_unnamed(site.finish(), "plugin.so")


@with_and_without_build_id
def test_a_plugin_loaded_by_a_relative_path_is_named(site, build_id):
    site.install(program("new"), "program")
    site.install(plugin("old", build_id), "plugin.so")
    host = site.host({})
    host.do("load ./plugin.so")
    host.do("burn")
    site.serve({})
    assert_named_as_old(site.finish())


@needs_root
@pytest.mark.parametrize("readable", [True, False])
def test_root_names_for_another_user_only_what_that_user_can_read(site, readable):
    path = site.install(program("old"), "program")
    host = site.host(AS_NOBODY)
    host.do("burn")
    path.chmod(0o755 if readable else 0o700)
    site.serve({})
    if readable:
        assert_named_as_old(site.finish())
    else:
        assert_unnamed(site.finish(), "program")

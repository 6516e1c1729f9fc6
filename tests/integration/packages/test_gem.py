"""The gem builds from the checkout, and then works without it."""

import re
import shutil

import pytest
from folded import Folded
from harness import BUILD, RINGPROF, SOURCE, slow
from receiver import Receiver
from rubies import LIBRARY, first_ruby  # noqa: F401


@pytest.fixture
def install(harness, any_ruby):
    """Builds the gem, and returns a function that installs it."""
    gem = [any_ruby.path, "-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)", "--"]
    make = [SOURCE / "tools/package/build", "-C", BUILD, "-o", harness.folder, "gem"]
    path = harness.run(make).stdout.strip()
    harness.env["GEM_HOME"] = harness.folder / "gems"
    # Without optimization, to save time.
    command = [*gem, "install", "--local", "--no-document", path, "--", "-Dbuildtype=plain"]
    return lambda **options: harness.run(command, timeout=900, **options)


@slow
def test_the_installed_gem_profiles_and_ships(harness, any_ruby, install):
    install()
    example = shutil.copy(SOURCE / "docs/examples/tagged.rb", harness.folder)
    with Receiver() as server:
        result = harness.run([any_ruby.path, example], env={"SERVER": server.url, "PATH": "/none"})
        assert result.stderr == ""
        labels = [sample.labels for sample in server.samples if "Object#checkout" in sample.stack]
    assert {(each["service_name"], each["controller"]) for each in labels} == {("shop", "checkout")}

    script = "puts Ringprof::VERSION, Ringprof::Native::VERSION, File.read('/proc/self/maps')"
    output = harness.run([any_ruby.path, "-rringprof", "-e", script]).stdout
    gem_version, native_version, maps = output.split("\n", 2)
    assert gem_version == native_version
    libraries = set(re.findall(r"/\S*ringprof\S*\.so\S*", maps))
    assert len(libraries) == 2
    assert all(path.startswith(str(harness.folder / "gems")) for path in libraries)

    # RubyGems puts these where it puts every gem's commands.
    command = harness.folder / "gems/bin/ringprof"
    for name in ("ringprof", "ringprof-exporter"):
        assert gem_version in harness.run([command.with_name(name), "--version"]).stdout
    busy = "def busy = 2_000_000.times { rand }; busy"
    run = [command, "run", "-o", "run.folded", "--"]
    harness.run([*run, any_ruby.path, "-e", busy])
    assert "Object#busy" in Folded(harness.folder / "run.folded").functions


def test_a_missing_library_is_named(harness, install):
    result = install(env={"PKG_CONFIG_LIBDIR": "/none"}, check=False)
    assert result.returncode != 0
    assert re.search(r"ringprof can't be built: .*not found", result.stderr), result.stderr
    advised = re.search(r"apt-get --no-remove install (.*)", result.stderr)[1].split()
    assert "libdw-dev" in advised
    assert not [word for word in advised if re.search(r"#|unpack|libc\+\+", word)]


def test_the_gem_holds_all_that_its_build_reads(harness, install):
    """It configures, and ninja finds every input. Nothing is compiled."""
    ninja = harness.folder / "bin/ninja"
    ninja.parent.mkdir()
    real = shutil.which("ninja")
    ninja.write_text(f"""#!/bin/sh
[ "$1" = -C ] || exec {real} "$@"
{real} -n "$@" >{harness.folder}/planned && exit 1
""")
    ninja.chmod(0o755)
    install(env={"PATH": f"{ninja.parent}:{harness.env['PATH']}"}, check=False)
    assert "Linking target exporter/ringprof-exporter" in (harness.folder / "planned").read_text()


def test_the_gems_command_makes_way_for_the_program(harness, any_ruby):
    """With its arguments, its exit status, and the signals that a program started directly has."""
    folder = harness.folder / "an extension's folder"
    (folder / "ringprof/bin").mkdir(parents=True)
    (folder / "ringprof/bin/ringprof").symlink_to(RINGPROF)
    executable = SOURCE / "collector/bindings/ruby/exe/ringprof"
    command = [any_ruby.path, f"-I{LIBRARY}", f"-I{folder}", executable]
    script = ["sh", "-c", 'grep -e SigIgn -e SigBlk /proc/self/status; echo "$0"; exit 7', "a; b"]
    arguments = ["run", "-q", "--", *script]
    through_gem = harness.run([*command, *arguments], check=False)
    direct = harness.run([RINGPROF, *arguments], check=False)
    assert (through_gem.returncode, through_gem.stdout) == (7, direct.stdout)
    assert harness.run(command, check=False).stderr == harness.run([RINGPROF], check=False).stderr

    unbuilt = harness.run(
        [any_ruby.path, "--disable-gems", f"-I{LIBRARY}", executable], check=False
    )
    assert unbuilt.returncode == 1 and "gem pristine ringprof" in unbuilt.stderr

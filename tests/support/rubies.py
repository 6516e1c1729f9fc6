"""The Rubies that the build has an extension for, and command lines that use it."""

import contextlib
import functools
import json
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from harness import ASAN_RUNTIME, BUILD, SOURCE, workload

VERSIONS = ["3.1", "3.2", "3.3", "3.4", "4.0"]
BINDING = BUILD / "collector/bindings/ruby"
PROGRAMS = SOURCE / "tests/workloads/ruby"
LIBRARY = SOURCE / "collector/bindings/ruby/lib"


@dataclass
class Ruby:
    path: str
    version: str
    has_yjit: bool

    def command(self, *arguments, load=(), gems=False):
        """`require "ringprof"` works in it. `load` names helpers in tests/workloads/ruby."""
        helpers = [f"-r{workload('ruby') / name}.so" for name in load]
        flags = [] if gems else ["--disable-gems"]
        return [self.path, *flags, f"-I{LIBRARY}", f"-I{_load_path()}", *helpers, *arguments]

    def script(self, text, **options):
        return self.command(f"-r{PROGRAMS / 'work.rb'}", "-e", text, **options)


@functools.cache
def _load_path():
    """A folder that has the extensions where the gem has them."""
    link = BUILD / "tests/ruby-load-path/ringprof/lib/ringprof/ruby"
    link.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(BINDING)
    return link.parents[3]


@functools.cache
def built():
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    (names,) = [option["value"] for option in options if option["name"] == "rubies"]
    found = {}
    for path in filter(None, (shutil.which("ruby" if n == "auto" else n) for n in names)):
        facts = "print RUBY_VERSION[0, 3], ' ', defined?(RubyVM::YJIT).inspect"
        output = subprocess.check_output([path, "--disable-gems", "-e", facts], text=True)
        version, yjit = output.split()
        if (BINDING / f"ringprof_{version.replace('.', '_')}.so").exists():
            found.setdefault(version, Ruby(path, version, yjit != "nil"))
    return found


def _usable():
    if ASAN_RUNTIME:
        pytest.skip("Ruby's fibers and stack scanning need a Ruby that is built with the sanitizer")
    return built()


@pytest.fixture(name="ruby", params=VERSIONS)
def each_ruby(request):
    return _usable().get(request.param) or pytest.skip(f"-Drubies names no Ruby {request.param}")


@pytest.fixture(name="any_ruby")
def first_ruby():
    """For tests that need only one Ruby. tools/test lists Debian's first, which has the gems."""
    return next(iter(_usable().values()), None) or pytest.skip("-Drubies names no Ruby")


def require_gems(ruby, *names):
    code = "ARGV.each { |name| gem name }"
    if subprocess.run([ruby.path, "-e", code, *names], capture_output=True).returncode:
        pytest.skip(f"{ruby.path} lacks one of these gems: {', '.join(names)}")

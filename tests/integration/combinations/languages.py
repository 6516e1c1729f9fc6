"""The table of languages. Their hosts all do the same: see tests/workloads/combinations."""

import functools
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field

import pythons
import rubies
from harness import BUILD, SOURCE, workload

SCRIPTS = SOURCE / "tests/workloads/combinations"


@dataclass(frozen=True)
class Language:
    name: str
    prefix: str  # of the host's function names
    # Returns the host's command line. The argument is whether it starts the profiler itself.
    command: Callable[[bool], list]
    embedded_env: dict = field(default_factory=dict)


def compiled(name):
    def command(is_embedded):
        return [workload(f"combinations/{name}" + ("-embedded" if is_embedded else ""))]

    return command


@functools.cache
def build_rust():
    cargo = [SOURCE / "tools/dev/cargo", BUILD, "build", "--quiet", "--bin", "combinations"]
    subprocess.run(cargo, cwd=SOURCE / "tests/workloads/rust", check=True)
    return BUILD / "cargo/debug/combinations"


def rust(_):
    return [build_rust()]


def python(_):
    return [pythons.interpreter(), "-B", SCRIPTS / "host.py"]


def ruby(is_embedded):
    assert rubies.built(), "the build has no binding for Ruby; see -Drubies"
    first, script = next(iter(rubies.built().values())), SCRIPTS / "host.rb"
    return first.command(script) if is_embedded else [first.path, "--disable-gems", script]


LANGUAGES = [
    Language("c", "", compiled("c-host")),
    Language("cpp", "shop::Till::", compiled("cpp-host")),
    Language("rust", "combinations::", rust),
    Language("python", "Till.", python, {"PYTHONPATH": pythons.PACKAGE_PARENT}),
    # The gem has no allocation hooks of its own.
    Language("ruby", "Till#", ruby, {"LD_PRELOAD": BUILD / "collector/libringprof-heap.so"}),
]

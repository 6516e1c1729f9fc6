"""The Python interpreters that the binding was built for, and running its workloads."""

import functools
import subprocess

import pprof
import processes
import pytest
from harness import ASAN_RUNTIME, BUILD, SOURCE, workload

WORKLOADS = SOURCE / "tests/workloads/python"
# With this on the path, `import ringprof` finds the build's package.
PACKAGE_PARENT = BUILD / "collector/bindings/python"
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
# The system's Python, for which Debian packages Flask, numpy and the rest.
DEBIAN = "/usr/bin/python3"

unsanitized = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="a sanitized library needs a sanitized interpreter"
)
each_version = pytest.mark.parametrize("version", VERSIONS)


@functools.cache
def version_of(program):
    printed = subprocess.run([program, "-V"], capture_output=True, text=True, check=True).stdout
    return printed.split()[1].rpartition(".")[0]


def interpreter(version=None):
    """The path of a Python, by default Debian's. Skips the test if it has no binding built."""
    programs = workload("python/interpreters.txt").read_text().split("\n")
    built = {version_of(program): program for program in programs if program}
    wanted = version or version_of(DEBIAN)
    if wanted not in built:
        pytest.skip(f"the build has no binding for Python {wanted}; see -Dpythons")
    return DEBIAN if wanted == version_of(DEBIAN) else built[wanted]


def environment(has_package=True):
    return {
        "PYTHONPATH": f"{WORKLOADS}:{PACKAGE_PARENT}" if has_package else WORKLOADS,
        "PYTHONDONTWRITEBYTECODE": "1",
        "NATIVE_WORK": workload("python/libnative_work.so"),
        "RINGPROF_EXPORTER": BUILD / "exporter/ringprof-exporter",
    }


def read_after_exporter_ends(harness, name="out.pb.gz"):
    """Waits for the exporter, which outlives a host that skips shutdown(), then reads its file."""
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    return pprof.read(harness.folder / name)


def run_embedded(harness, command, env=None, **options):
    """For a program that calls configure(). The result's `profile` is its output, decoded."""
    variables = {**environment(), "RINGPROF_OUTPUT": harness.folder / "out.pb.gz", **(env or {})}
    result = harness.run(command, env=variables, **options)
    result.profile = read_after_exporter_ends(harness)
    return result


def line_of(script, mark):
    """The number of the line that ends in `# line: MARK`."""
    lines = (WORKLOADS / script).read_text().splitlines()
    return 1 + [line.endswith(f"# line: {mark}") for line in lines].index(True)


def samples_in(profile, function):
    """The samples under `function` in a Profile or a Receiver. Fails if there are none."""
    found = [sample for sample in profile.samples if function in sample.stack]
    assert found, f"{function} is not among {sorted({s.stack for s in profile.samples})}"
    return found


def labels_in(profile, function, key):
    return {sample.labels.get(key) for sample in samples_in(profile, function)}

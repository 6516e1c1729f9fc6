"""When over a tenth of a profile lacks stacks or names, one hint gives the cause and the remedy."""

import re
import shutil
import signal
import sysconfig
from pathlib import Path

import processes
import pytest
from harness import ASAN_RUNTIME, EXPORTER, SOURCE, workload
from hosts import host, needs_start_routines

GAPS = SOURCE / "tests/workloads/hosts/gaps.c"


def hints(text):
    return re.findall(r"\d+% of the (?:CPU time|wall time|allocations) of .*", text)


def only_hint(result):
    (hint,) = hints(result.stderr)
    return hint


def stripped(harness):
    path = harness.folder / "shop"
    harness.run(["objcopy", "--strip-all", workload("hosts/gaps"), path])
    return path


def test_a_profile_with_names_gets_no_hint(harness):
    assert not hints(harness.profile(host("gaps", "works")).stderr)


def test_missing_symbols_get_a_hint_in_run_and_replay_but_not_when_quiet(harness):
    program = stripped(harness)
    result = harness.profile([program, "works"], ["-o", "p.rcap"])
    share = int(only_hint(result).partition("%")[0])
    unnamed = [name for name in result.folded.functions if name.startswith("shop+0x")]
    assert share == round(100 * sum(map(result.folded.self_ns, unnamed)) / result.folded.total_ns)
    assert f"of shop has no names: no symbols were found for {program};" in only_hint(result)

    assert only_hint(harness.ringprof("replay", "p.rcap")) == only_hint(result)
    assert harness.ringprof("replay", "-q", "p.rcap").stderr == ""
    assert harness.profile([program, "works"], ["-q"]).stderr == ""


def test_a_sidecar_logs_the_hint_once_and_only_for_the_affected_service(harness, receiver):
    rings = harness.runtime_dir / "rings"
    flags = ["--server", receiver.url, "--interval", "1h", "--log-file", "log"]
    exporter = harness.start([EXPORTER, "--dir", rings, *flags])
    processes.wait_until(lambda: (rings / "hosts.sock").exists(), "the sidecar")
    for _ in range(2):
        harness.ringprof("run", "--sidecar", rings, "--", stripped(harness), "works")
        harness.ringprof("run", "--sidecar", rings, "--", *host("gaps", "works"))
        harness.ringprof("flush", "--dir", rings)
    exporter.send_signal(signal.SIGTERM)
    exporter.communicate()
    (hint,) = hints((harness.folder / "log").read_text())
    assert "of shop has no names" in hint


@needs_start_routines
def test_short_lived_threads_get_a_hint(harness):
    hint = only_hint(harness.profile(host("gaps", "brief_threads")))
    assert "is [unsampled]: most is under brief_thread. " in hint and "--rate" in hint


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="a program can have only one sanitizer")
def test_a_thread_sanitizer_build_gets_a_hint(harness):
    flags = ["-O2", "-D_GNU_SOURCE", "-fsanitize=thread", "-I", SOURCE, "-o", "racy"]
    harness.run(["gcc", GAPS, *flags])
    result = harness.profile(["setarch", "--addr-no-randomize", "./racy", "computes"])
    assert "is [unsampled]: ThreadSanitizer holds" in only_hint(result)


@pytest.mark.parametrize(
    ("name", "remedy"), [("node", "--perf-basic-prof"), ("engine", "/tmp/perf-PID.map")]
)
def test_generated_code_gets_a_hint(harness, name, remedy):
    program = shutil.copy(workload("hosts/gaps"), harness.folder / name)
    hint = only_hint(harness.profile([program, "generated_code"]))
    assert "is [unknown]" in hint and remedy in hint


FROZEN = """
#include <dlfcn.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    void *python = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    unsetenv("PYTHONPATH");
    return ((int (*)(int, char **))dlsym(python, "Py_BytesMain"))(argc - 1, argv + 1);
}
"""


@pytest.mark.parametrize("folder", ["_MEIa1B2c3", "_internal"])
def test_pyinstallers_python_gets_a_hint(harness, folder):
    """Like PyInstaller's loader, this program dlopens a copy of libpython, without PYTHONPATH."""
    library = Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME"))
    (harness.folder / folder).mkdir()
    copy = shutil.copy(library, harness.folder / folder)
    harness.run(["gcc", "-x", "c", "-", "-o", "frozen"], input=FROZEN)
    script = "import time\nwhile time.process_time() < 0.4: sum(range(9999))"
    result = harness.profile(["./frozen", copy, "-c", script], env={"PYTHONHOME": "/usr"})
    assert "has no Python frames: PyInstaller's" in only_hint(result)

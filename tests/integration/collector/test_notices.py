"""The collector's notices reach the user once, and are never written to a host's own files."""

import processes
import pytest
import pythons
from folded import Folded
from harness import ASAN_RUNTIME, LIBRARY, preload
from hosts import MS, host
from sidecars import sidecar_fixture  # noqa: F401 (a fixture)

ISOLATED_PYTHON = [pythons.DEBIAN, "-I", "-c", "print(1)"]
# A parent that parses what its children write to either stream.
PARSES = ["sh", "-c", 'for n in 1 2 3; do test "$("$@" 2>&1)" = 1 || exit 9; done', "sh"]

pytestmark = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="a sanitized library needs a sanitized interpreter"
)


def test_a_notice_bypasses_a_stderr_pipe_that_the_parent_parses(harness):
    result = harness.profile([*PARSES, *ISOLATED_PYTHON], ["--quiet"])
    assert result.stderr.count("\n") == 1 and "native frames only" in result.stderr


def test_a_sidecar_that_starts_late_still_logs_the_notice(harness, sidecar):
    result = harness.ringprof("run", "--sidecar", sidecar.path, "--", *PARSES, *ISOLATED_PYTHON)
    sidecar.serve()
    sidecar.finish()
    assert result.stderr == "" and sidecar.messages.count("native frames only") == 1


def test_a_data_file_that_took_descriptor_2_gets_no_notice_at_exit(harness):
    variables = {
        **preload(LIBRARY),
        "RINGPROF_PROFILE": "heap",
        "RINGPROF_OUTPUT": "out.folded",
        "RINGPROF_LOG_FILE": "log",
    }
    harness.run(host("observant", "takes_descriptor_2", "data"), env=variables)
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    assert (harness.folder / "data").read_text() == "DATA"
    assert (harness.folder / "log").read_text().count("nothing is in the heap profile") == 1


def test_without_a_ring_only_the_users_standard_error_is_written_to(harness):
    variables = {**preload(LIBRARY), "RINGPROF_RATE": "often"}
    result = harness.run(host("observant", "takes_descriptor_2", "data", "true"), env=variables)
    assert (harness.folder / "data").read_text() == "DATA"
    assert result.stderr.count("\n") == 1 and "not profiling observant" in result.stderr


def test_a_child_without_a_ring_sends_its_notice_to_the_exporter(harness):
    child = ["env", "RINGPROF_RATE=often", "echo", "1"]
    result = harness.profile([*PARSES, *child], ["--quiet"])
    assert result.stderr.count("\n") == 1 and "not profiling echo" in result.stderr


def test_an_exporter_is_not_given_a_data_file_for_its_messages(harness):
    script = """
import os, sys
sys.stderr = None
os.close(2)
with open("data", "w") as data:
    assert data.fileno() == 2
    import ringprof
    ringprof.configure()
    sum(range(5_000_000))
    ringprof.shutdown()
"""
    variables = {"RINGPROF_LOG_LEVEL": "debug"}
    pythons.run_embedded(harness, [pythons.interpreter(), "-c", script], variables)
    assert (harness.folder / "data").read_text() == ""


def test_a_notice_is_logged_on_one_line_without_control_characters(harness, sidecar):
    sidecar.serve()
    (sidecar.path / "notice-1").symlink_to("one\ntwo\x1b[2J")
    (sidecar.path / "notice-2").write_text("not a link")
    sidecar.flush()
    sidecar.finish()
    (line,) = [line for line in sidecar.messages.splitlines() if "one" in line and "two" in line]
    assert "\x1b" not in line and "not a link" not in sidecar.messages
    assert not (sidecar.path / "notice-1").is_symlink()


@pytest.mark.parametrize("size", [0, 5000, 1_200_000])
@pytest.mark.parametrize("types", ["cpu", "cpu,heap,wall"])
def test_a_truncated_ring_loses_its_profile_but_the_host_survives(harness, types, size):
    rings = harness.runtime_dir / "session-*/*.ring"
    flags = ["--quiet", "--profile", types, "--rate", 1000, "-o", "out.folded"]
    result = harness.ringprof("run", *flags, *host("observant", "truncates_rings", rings, size))
    assert "fault" not in result.stdout and ".ring" in result.stderr
    # The child that it forks afterwards has a ring of its own.
    assert Folded(harness.folder / "out.folded").inclusive_ns("work") >= 120 * MS

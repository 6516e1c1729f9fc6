import shutil
import tempfile
from pathlib import Path

import processes
import pytest
from exporting import Folder
from harness import Harness
from receiver import Receiver


def pytest_sessionstart():
    processes.adopt_orphans()


def pytest_terminal_summary(terminalreporter):
    """Prints each skipped test in Criterion's format, for tools/dev/check-skips."""
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        terminalreporter.write_line(f"[SKIP] {report.nodeid}: {reason}")
    for report in terminalreporter.stats.get("xfailed", []):
        terminalreporter.write_line(f"[SKIP] {report.nodeid}: expected to fail: {report.wasxfail}")


@pytest.fixture
def harness(tmp_path, tmp_path_factory):
    """Starts programs for this test, and ends whatever is left of them afterwards."""
    # On tmpfs, as in real use, and where a host that has changed its user can reach it.
    runtime_dir = Path(tempfile.mkdtemp(prefix="ringprof-test-", dir="/dev/shm"))
    runtime_dir.chmod(0o711)
    running = Harness(tmp_path, runtime_dir, tmp_path_factory.mktemp("sanitizer"))
    yield running
    try:
        running.close()
    finally:
        shutil.rmtree(runtime_dir)


@pytest.fixture
def folder(harness):
    return Folder(harness)


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running

"""Only pushing loads libcurl."""

import pprof
import pytest
from harness import workload
from receiver import Receiver

BURN = [workload("burn"), "30"]


@pytest.fixture
def broken_libcurl(harness):
    (harness.folder / "libcurl.so.4").write_text("not a library")
    return {"LD_LIBRARY_PATH": harness.folder}


def test_a_file_is_written_with_names(harness, broken_libcurl):
    path = harness.folder / "run.pb.gz"
    harness.ringprof("run", "-o", path, "--", *BURN, env=broken_libcurl)
    assert any("main" in sample.stack for sample in pprof.read(path).samples)


def test_pushing_says_what_is_missing(harness, broken_libcurl):
    with Receiver() as receiver:
        flags = ["--server", receiver.url]
        result = harness.ringprof("run", *flags, "--", *BURN, env=broken_libcurl, check=False)
        assert receiver.total() == 0
    assert "pushing needs libcurl" in result.stderr

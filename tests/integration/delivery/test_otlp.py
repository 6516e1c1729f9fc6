"""OTLP carries what Pyroscope's push API does."""

import pprof
import pytest
from harness import workload
from receiver import OTLP_PATH, Receiver


def push(harness, shape, protocol):
    with Receiver() as receiver:
        settings = {"RINGPROF_SERVER": receiver.url, "RINGPROF_PROTOCOL": protocol}
        settings["RINGPROF_LABEL_NAMES"] = "as-given"
        harness.run([workload("push-shapes"), shape, "shapes", "shape.pb.gz"], env=settings)
    assert all((r.path == OTLP_PATH) == (protocol == "otlp") for r in receiver.requests)
    assert receiver.total() == pprof.read(harness.folder / "shape.pb.gz").total() > 0
    return receiver


def test_a_wide_profile_is_split(harness):
    receiver = push(harness, "wide", "otlp")
    assert len(receiver.pushes) >= 3
    assert len({sample.stack for sample in receiver.samples}) == 20000


def test_a_profile_is_split_by_the_size_that_the_server_converts_it_to(harness):
    assert len(push(harness, "modules", "otlp").samples) == 5**6


@pytest.mark.parametrize("shape", ["deep", "labels"])
def test_frames_and_labels_match_a_push_except_that_two_fewer_tags_fit(harness, shape):
    def contents(protocol, left_out=()):
        return [
            (
                [
                    (f.function, f.file, f.line, f.address, f.mapping and f.mapping.build_id)
                    for f in sample.frames
                ],
                {key: value for key, value in sample.labels.items() if key not in left_out},
                sample.cpu,
            )
            for sample in push(harness, shape, protocol).samples
        ]

    assert contents("otlp") == contents("pyroscope", left_out=("key25", "key26"))


def test_a_real_run_adds_up_to_its_file_to_the_nanosecond(harness):
    with Receiver() as receiver:
        flags = ["--server", receiver.url, "--protocol", "otlp", "--interval", "50ms"]
        loop = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"
        result = harness.profile(["sh", "-c", loop], flags)
    assert receiver.total() == result.folded.total_ns > 0

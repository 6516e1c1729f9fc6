"""Profiles past the server's limits, read back with Google's schema."""

import pprof
import pytest
from harness import workload
from receiver import Receiver


@pytest.fixture
def push(harness):
    """Pushes one of push_shapes.c's profiles, whose total must arrive."""

    def push_shape(shape):
        path = harness.folder / "shape.pb.gz"
        with Receiver() as receiver:
            command = [workload("push-shapes"), shape, "shapes", path]
            harness.run(command, env={"RINGPROF_SERVER": receiver.url})
        whole = pprof.read(path)
        assert receiver.total() == whole.total() > 0
        return receiver, whole

    return push_shape


def test_a_wide_profile_is_split_and_every_stack_arrives(push):
    receiver, whole = push("wide")
    assert len(receiver.pushes) >= 3
    assert sorted(s.stack for s in receiver.samples) == sorted(s.stack for s in whole.samples)
    assert len({request.client_port for request in receiver.requests}) == 1


def test_a_deep_stack_keeps_its_leaf_end_and_the_file_keeps_it_all(push):
    receiver, whole = push("deep")
    [sample] = receiver.samples
    assert len(whole.samples[0].stack) == 1200
    assert sample.stack == (*whole.samples[0].stack[:999], "[truncated]")


def test_every_field_is_where_googles_schema_has_it(push):
    receiver, whole = push("deep")
    pushed = receiver.pushes[0].profile
    assert whole.sample_types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert pushed.sample_types == [("cpu", "nanoseconds")]
    assert whole.time_nanos // 10**6 == pushed.time_nanos // 10**6
    mapping = pprof.Mapping(
        "/usr/bin/shapes", "0123abcd", 0x400000, 0x800000, 0, True, True, True, False
    )
    for profile in (whole, pushed):
        assert profile.default_sample_type == "cpu"
        assert (profile.period_type, profile.period) == (("cpu", "nanoseconds"), 10**7)
        assert profile.duration_nanos == 10**9
        assert profile.samples[0].frames[5] == pprof.Frame(
            "level_5", "", "shapes.c", 6, False, 0x400005, mapping
        )


def test_odd_labels_arrive_in_a_form_that_the_server_keeps(push):
    receiver, whole = push("labels")
    assert [sample.labels for sample in receiver.pushes[0].profile.samples] == [
        {"http_route": "c", "http_route_2": '/a "b"\n'},
        {"tag___name__": "memory", "tag_profile_id": "42"},
        {"long": "v" * 2048, "bad_": "\N{REPLACEMENT CHARACTER}"},
        {"span_id": "00112233445566ff"},
        {f"key{number:02}": "v" for number in range(27)},
    ]
    assert "http.route" in whole.samples[0].labels


@pytest.mark.parametrize("protocol", ["pyroscope", "otlp"])
def test_a_wide_memory_profile_is_split_and_every_value_arrives(harness, protocol):
    with Receiver() as receiver:
        env = {"RINGPROF_SERVER": receiver.url, "RINGPROF_PROTOCOL": protocol}
        harness.run([workload("push-shapes"), "memory", "shapes", "shape.pb.gz"], env=env)
    whole = pprof.read(harness.folder / "shape.pb.gz")
    assert len(receiver.pushes) == (8 if protocol == "otlp" else 4) and not receiver.violations
    for name, _ in whole.sample_types:
        assert sum(s.values.get(name, 0) for s in receiver.samples) == whole.total(name) > 0

"""A sample carries exactly the tags in force when it was taken."""

import pytest
from harness import ASAN_RUNTIME
from hosts import host, labels_under, profile_with_labels, reported


def test_switching_every_20_microseconds_never_mislabels(harness):
    flags = ["--rate", 1000, "--labels", "pid,thread_id,thread_name"]
    profile = profile_with_labels(harness, host("tagged", "fast_switching"), flags).profile
    for colour in ("red", "inner", "a_much_longer_value", None):
        function = f"under_{colour or 'none'}"
        assert labels_under(profile, function, "colour") == {(colour,)}
        assert labels_under(profile, function, "owner", "thread_name") == {
            ("one", "one"),
            ("two", "two"),
        }
    assert len(labels_under(profile, "under_red", "pid")) == 1
    assert len(labels_under(profile, "under_red", "owner", "thread_id")) == 2
    assert not [name for name in profile.function_names() if name.startswith("ringprof_")]


def test_start_process_and_thread_tags_layer_in_that_order(harness):
    flags = ["--tag", "region=start", "--tag", "tier=web"]
    profile = profile_with_labels(harness, host("tagged", "layers"), flags).profile
    keys = ("region", "tier", "span_id", "trace_id")
    span, trace = "01020304050607ff", "ab" + "00" * 14 + "cd"
    assert labels_under(profile, "first_step", *keys) == {("process", "web", None, None)}
    assert labels_under(profile, "second_step", *keys) == {("thread", None, None, None)}
    assert labels_under(profile, "third_step", *keys) == {("thread", None, span, trace)}
    assert labels_under(profile, "fourth_step", *keys) == {("process", None, None, None)}
    assert labels_under(profile, "first_step", "pid", "thread_id", "thread_name") == {(None,) * 3}


def test_exceptions_restore_the_outer_value_and_destructors_still_run(harness):
    command = host("exceptions", "unwinding")
    for unwinder in ("eh-frame", "libunwind"):
        flags = ["--rate", 1000, "--unwinder", unwinder]
        profile = profile_with_labels(harness, command, flags).profile
        for scope in ("inner", "outer"):
            samples = [s for s in profile.samples if f"under_{scope}" in " ".join(s.stack)]
            assert {sample.labels.get("scope") for sample in samples} == {scope}


def test_overlong_and_invalid_tags_do_not_lose_the_profile(harness):
    profile = profile_with_labels(harness, host("tagged", "awkward")).profile
    expected = {("é" * 254 + "...", "a\ufffd\ufffd")}
    assert labels_under(profile, "first_step", "long", "bytes") == expected
    assert labels_under(profile, "second_step", "key0") == {("0123456789",)}


def test_a_million_values_take_no_memory(harness):
    result = harness.profile(host("tagged", "a_million_values"))
    assert reported(result.stdout)["growth_kib"] < 1024


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer makes system calls of its own")
def test_thread_tags_make_no_system_call(harness):
    result = harness.run(host("tagged", "without_system_calls"), check=False)
    if result.returncode == 77:
        pytest.skip("strict seccomp mode is not available under another filter")
    assert result.returncode == 0

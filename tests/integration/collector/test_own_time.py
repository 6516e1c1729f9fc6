"""The profiler's own CPU time shows as [ringprof], and its thread is never listed."""

import json

import pytest
from heap_profiles import needs_hooks
from hosts import MS, host, profile_with_labels, reported, stacks_through

OWN = "[ringprof]"
ALL = ["--profile", "cpu,heap,wall"]


@pytest.mark.parametrize("interval", ["10s", "50ms"])
def test_the_helper_threads_time_is_charged_to_ringprof(harness, interval):
    flags = ["--profile", "cpu,wall", "--rate", 1000, "--interval", interval]
    result = harness.profile(host("gaps", "restless_threads"), flags)
    helper_ns = reported(result.stdout)["helper_ns"]
    assert helper_ns > 5 * MS
    # [ringprof] also holds our start-up time, and the helper thread's work as the process ends.
    assert helper_ns <= result.folded.stacks[(OWN,)] < helper_ns + 50 * MS
    cpu_ns = reported(result.stdout)["cpu_ns"]
    assert result.folded.total_ns == pytest.approx(cpu_ns, abs=helper_ns / 2)


@needs_hooks
def test_the_helper_thread_is_in_no_label_and_no_thread_list(harness):
    flags = [*ALL, "--labels", "thread_id,thread_name", "-o", "p.speedscope.json"]
    result = profile_with_labels(harness, host("gaps", "restless_threads"), flags)
    helper = str(reported(result.stdout)["helper_tid"])
    assert result.profile.cpu_under(OWN) > 0
    assert helper not in result.profile.cpu_by(lambda sample: sample.labels.get("thread_id"))
    assert "ringprof" not in result.profile.cpu_by(lambda sample: sample.labels.get("thread_name"))
    listed = json.loads((harness.folder / "p.speedscope.json").read_text())["profiles"]
    assert len(listed) > 16
    assert not [p["name"] for p in listed if helper in p["name"] or "ringprof" in p["name"]]


@needs_hooks
def test_heap_hook_time_shows_as_ringprof_under_the_allocating_function(harness):
    flags = ["--profile", "cpu,heap", "--heap-interval", 256, "--rate", 1000]
    folded = harness.profile(host("gaps", "allocates"), flags).folded
    hooks = {s: ns for s, ns in folded.stacks.items() if s[-2:] == ("allocate", OWN)}
    assert sum(hooks.values()) > 0.3 * folded.total_ns


@needs_hooks
def test_pythons_heap_hook_time_shows_as_ringprof_without_its_frames(harness):
    script = "import time\nwhile time.process_time() < 0.6: [[n] for n in range(9999)]"
    flags = ["--profile", "cpu,heap", "--heap-interval", 1024, "--rate", 1000]
    folded = harness.profile(["/usr/bin/python3", "-c", script], flags).folded
    assert stacks_through(folded, "<module>") and folded.self_ns(OWN) > 0.08 * folded.total_ns
    assert not [name for name in folded.functions if name.startswith("reporting_")]


@needs_hooks
def test_our_start_up_is_charged_to_ringprof_and_the_hosts_work_is_not(harness):
    folded = harness.profile(["sh", "-c", "for i in $(seq 50); do /bin/true; done"]).folded
    assert folded.stacks[(OWN,)] > 50 * 0.05 * MS
    assert harness.profile(host("gaps", "works"), ALL).folded.share(OWN) < 0.1

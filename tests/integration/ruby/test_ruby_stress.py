"""Ruby at a very high sampling rate. RINGPROF_TEST_STRESS_SECONDS makes each run longer."""

import os
import re

import pytest
from hosts import profile_with_labels
from rubies import PROGRAMS, each_ruby  # noqa: F401

SECONDS = float(os.environ.get("RINGPROF_TEST_STRESS_SECONDS", "0.3"))

pytestmark = pytest.mark.skipif(
    not os.path.exists("/proc/self/timers"), reason="the kernel lists no timers"
)


def test_no_sample_is_under_a_wrong_tag(harness, ruby):
    command = ruby.command(PROGRAMS / "tags.rb", load=["storm"])
    samples = profile_with_labels(harness, command).profile.samples
    for job in ("red", "blue", "outer", "inner", "thread", None):
        method = f"Object#in_{job}" if job else "Object#untagged"
        labels = [sample.labels for sample in samples if method in sample.stack]
        assert {each.get("job") for each in labels} == {job}, method
        kept = "yes" if job in ("outer", "inner") else None
        assert {each.get("kept") for each in labels} == {kept}, method


@pytest.mark.parametrize("jit", ["interpreted", "yjit"])
def test_nothing_hangs_crashes_or_is_misnamed(harness, ruby, jit):
    if jit == "yjit" and not ruby.has_yjit:
        pytest.skip(f"{ruby.path} was built without YJIT")
    flags = ["--yjit", "--yjit-call-threshold=2"] if jit == "yjit" else []
    command = ruby.command(*flags, PROGRAMS / "stress.rb", SECONDS, load=["storm", "without_gvl"])
    kinds = "cpu" if jit == "yjit" else "cpu,heap,wall"
    result = profile_with_labels(
        harness, command, ["-q", "--profile", kinds], timeout=240 + 50 * SECONDS
    )
    assert (result.stdout, result.stderr) == ("done\n", "")

    functions = result.profile.function_names()
    steps = ["exceptions", "fibers", "eval_churn", "procs", "threads", "compact"]
    assert {"(gc)", *(f"Object#{step}" for step in steps)} <= functions
    assert "allocate_and_spin" in functions
    assert any(sample.labels.get("step") == "ractor" for sample in result.profile.samples)

    made = [re.findall(r"made_\d+", str(sample.stack)) for sample in result.profile.samples]
    assert any(len(names) == 2 for names in made)
    assert all(len(set(names)) <= 1 for names in made)

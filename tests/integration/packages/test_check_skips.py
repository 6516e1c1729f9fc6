"""tools/dev/check-skips and tools/dev/count-tests, on what pytest and Criterion really print."""

import json
import sys

import pytest
from harness import SOURCE

ALLOWED = """
[conditions]
sanitized = '[ "$SANITIZERS" = address ]'

[[skip]]
tests = ["*::*listed*"]
says = ["too slow"]
when = ["sanitized"]
reason = "An example."
"""
PYTEST = """
import pytest
def test_runs(): pass
@pytest.mark.parametrize("text", ["a: b"])
def test_{name}(text): pytest.skip("{message}")
"""
CRITERION = """
#include <criterion/criterion.h>
Test(suite, runs) {{}}
Test(suite, {name}) {{ cr_skip_test("{message}"); }}
"""


def run_pytest(harness, **skip):
    (harness.folder / "test_example.py").write_text(PYTEST.format(**skip))
    env = {"PYTHONPATH": f"{SOURCE}/tests/integration:{SOURCE}/tests/support"}
    command = [sys.executable, "-B", "-m", "pytest", "-p", "conftest", "test_example.py"]
    return {"stdout": harness.run(command, env=env).stdout}


def run_criterion(harness, verbosity=1, **skip):
    (harness.folder / "example.c").write_text(CRITERION.format(**skip))
    harness.run(["cc", "example.c", "-lcriterion"])
    env = {"CRITERION_VERBOSITY_LEVEL": verbosity}
    return {"stderr": harness.run(["./a.out"], env=env).stderr}


def check_skips(harness, test, sanitizers="address", allowed=ALLOWED):
    files = {
        "tools/dev/check-skips": (SOURCE / "tools/dev/check-skips").read_text(),
        "tests/allowed-skips.toml": allowed,
        "build/meson-info/intro-buildoptions.json": json.dumps(
            [{"name": "b_sanitize", "value": sanitizers}]
        ),
        "build/meson-logs/testlog.json": json.dumps({"name": "example", "result": "OK", **test}),
    }
    for name, text in files.items():
        (harness.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (harness.folder / name).write_text(text)
    command = [sys.executable, "tools/dev/check-skips", "build/meson-logs/testlog.json"]
    return harness.run(command, check=False)


@pytest.mark.parametrize("run", [run_pytest, run_criterion])
def test_a_skip_needs_its_name_its_message_and_its_condition(harness, run):
    listed = run(harness, name="listed", message="too slow")
    assert check_skips(harness, listed).returncode == 0
    counted = harness.run([SOURCE / "tools/dev/count-tests", "build/meson-logs/testlog.json"])
    assert counted.stdout == "1 passed, 0 failed, 1 skipped\n"

    assert check_skips(harness, listed, sanitizers="none").returncode == 1
    assert check_skips(harness, run(harness, name="listed", message="broken")).returncode == 1
    other = check_skips(harness, run(harness, name="other", message="too slow"))
    assert other.returncode == 1
    assert "other" in other.stdout and other.stdout.endswith(": too slow\n")


def test_skips_that_have_no_name_fail_too(harness):
    quiet = run_criterion(harness, verbosity=None, name="listed", message="too slow")
    for test in (quiet, {"result": "SKIP"}, {"stdout": "=== 1 passed, 1 skipped in 0.1s ===\n"}):
        assert "does not allow example" in check_skips(harness, test).stdout


def test_every_entry_of_the_list_needs_a_reason(harness):
    real = (SOURCE / "tests/allowed-skips.toml").read_text()
    assert check_skips(harness, {}, allowed=real).returncode == 0
    without = check_skips(harness, {}, allowed=ALLOWED.replace("An example.", ""))
    assert without.returncode == 1 and "a reason" in without.stderr

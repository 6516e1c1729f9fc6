"""Runs CPython's regression tests (Debian's libpython3.11-testsuite) and compares outcomes."""

import fnmatch
import re
import subprocess
from dataclasses import dataclass
from xml.etree import ElementTree

import processes
from harness import Harness
from modes import IS_ROOT, Trial, assert_profiled, public_folder
from pythons import DEBIAN

TIMEOUT_SECONDS = 1500
WHOLE_MODULE = "(exit status)"

# No regrtest resources are enabled, which leaves out the cases that use the network. The following
# would still reach past the loopback interface.
MODULES_NOT_RUN = {"test_syslog": "it writes to the machine's log"}
CASES_NOT_RUN = ["*VSOCK*", "*CANTest*", "*ISOTP*", "*J1939*", "*RDS*", "*TIPC*", "*Qipcrtr*"]
CASES_NOT_RUN += ["*Bluetooth*"]

# The cases that must come out differently under a profiler: (pattern, modes, reason).
INHERENT_DIFFERENCES = []


@dataclass
class Result:
    outcomes: dict[str, str]  # by test case
    details: dict[str, str]  # the output of each case that did not pass
    problem: str = ""  # why the run does not count as profiled


def all_modules():
    listing = [DEBIAN, "-B", "-m", "test", "--list-tests"]
    names = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.split()
    return [name for name in names if name not in MODULES_NOT_RUN]


def only_loopback():
    """A command prefix that enters a network namespace with only a loopback interface."""
    enter = ["unshare", "--net", *([] if IS_ROOT else ["--map-current-user", "--keep-caps"])]
    bring_up = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return [*enter, *bring_up, "setpriv", "--inh-caps=-all", "--ambient-caps=-all"]


def run_module(name, mode, build, prefix=()):
    """Runs one module of tests. It kills all children of this process, so use one process a job.

    The tests run without privileges, since as root some would set the clock and the hostname.
    """
    processes.adopt_orphans()
    with public_folder() as root, public_folder("/dev/shm") as runtime_dir:
        (root / "reports").mkdir()
        harness = Harness(root, runtime_dir, root / "reports")
        result = Result({}, {})
        try:
            trial = Trial(harness, mode, build, root, unprivileged=True)
            result = _run_cases(trial, name, prefix)
            profiles = trial.finish()
            assert_profiled(profiles, busy_in="<module>")
        except (AssertionError, OSError) as error:
            result.problem = str(error)
        try:
            harness.close()
        except AssertionError as error:
            result.problem = str(error)
    return result


def _run_cases(trial, name, prefix):
    report = trial.folder / "report.xml"
    command = [DEBIAN, "-m", "test", "--junit-xml", report, name]
    command += [f"--ignore={pattern}" for pattern in CASES_NOT_RUN]
    env = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}
    process = trial.start(command, prefix, env, timeout=TIMEOUT_SECONDS)
    output = "".join(process.communicate())
    result = Result({WHOLE_MODULE: str(process.returncode)}, {WHOLE_MODULE: output[-4000:]})
    if not report.exists():
        return result
    # Failures may quote control characters, which XML does not allow.
    text = re.sub(r"[\x00-\x08\x0b-\x1f]|&#(5[5-7]\d{3}|6553[45]);", "?", report.read_text())
    # A case with a failed subtest has no name in the report, and so shows as missing.
    for case in ElementTree.fromstring(text).iterfind(".//testcase[@name]"):
        not_passed = [each for each in case if each.tag in ("failure", "error", "skipped")]
        key = case.get("name")
        # Some cases run more than once.
        earlier = [result.outcomes[key]] if key in result.outcomes else []
        result.outcomes[key] = ",".join([*earlier, not_passed[0].tag if not_passed else "passed"])
        if not_passed:
            result.details[key] = not_passed[0].text or ""
    return result


def differences(unprofiled, profiled):
    """For each case that came out differently: the two outcomes."""
    cases = sorted(unprofiled.outcomes.keys() | profiled.outcomes.keys())
    pairs = {
        c: tuple(run.outcomes.get(c, "missing") for run in (unprofiled, profiled)) for c in cases
    }
    return {case: pair for case, pair in pairs.items() if pair[0] != pair[1]}


def inherent_reason(case, mode):
    for pattern, modes, reason in INHERENT_DIFFERENCES:
        if fnmatch.fnmatchcase(case, pattern) and mode.name in modes:
            return reason
    return None


def unexplained_differences(unprofiled, profiled, mode):
    found = differences(unprofiled, profiled)
    unexplained = {case: pair for case, pair in found.items() if not inherent_reason(case, mode)}
    # A case that fails for a listed reason also changes the status from "passed" to "failed".
    if unexplained == {WHOLE_MODULE: ("0", "2")} and len(found) > 1:
        return {}
    return unexplained

"""`ringprof doctor` names whatever would prevent profiling."""

import pytest
from harness import RINGPROF, unshare, workload
from receiver import Receiver


def doctor(harness, *flags, under=(), **options):
    """Returns doctor's lines by topic, after checking that its exit status agrees with them."""
    result = harness.run([*under, RINGPROF, "doctor", *flags], check=False, **options)
    lines = {line[6:21].strip(): line for line in result.stdout.splitlines()}
    assert result.returncode == bool(failures(lines)), result.stderr
    return lines


def failures(lines):
    return [topic for topic, line in lines.items() if line.startswith("FAIL")]


def test_all_is_well_and_nothing_is_left_behind(harness):
    lines = doctor(harness)
    assert failures(lines) == []
    assert str(harness.runtime_dir) in lines["runtime folder"]
    assert "ticks at" in lines["CPU timers"]
    assert "no perf events and no ptrace" in lines["seccomp"]
    assert list(harness.runtime_dir.iterdir()) == []


def test_a_wrong_variable_and_a_missing_exporter(harness):
    lines = doctor(harness, "--exporter", "missing", env={"RINGPROF_RATE": "fast"})
    assert failures(lines) == ["settings", "exporter"]
    assert "RINGPROF_RATE" in lines["settings"]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("ro", "FAIL", "Read-only"),
        ("size=64k", "FAIL", "64 KiB free"),
        ("size=4m", "note", "4 MiB"),
    ],
)
def test_a_read_only_or_small_runtime_folder(harness, options, status, words):
    script = f'mount -t tmpfs -o {options} none "$RINGPROF_RUNTIME_DIR"; exec "$@"'
    line = doctor(harness, under=[*unshare("--mount"), "sh", "-ec", script, "-"])["runtime folder"]
    assert line.startswith(status)
    assert words in line


def test_a_limit_on_file_size(harness):
    lines = doctor(harness, under=["prlimit", "--fsize=65536"])
    assert failures(lines) == ["runtime folder"]
    assert "ulimit -f" in lines["runtime folder"]


@pytest.mark.parametrize(("action", "words"), [("refuse", "not permitted"), ("kill", "kills")])
def test_seccomp_filters(harness, action, words):
    lines = doctor(harness, under=[workload("deny_call"), action, "process_vm_readv"])
    assert failures(lines) == []
    assert "a filter is on" in lines["seccomp"]
    assert words in lines["memory reads"]

    lines = doctor(harness, under=[workload("deny_call"), action, "timer_create"])
    assert failures(lines) == ["CPU timers"]
    assert words in lines["CPU timers"]


def test_the_server_and_its_credentials(harness):
    (harness.folder / "token").write_bytes(b"\xef\xbb\xbfright\r\n")
    with Receiver(required_headers={"Authorization": "Bearer right"}) as receiver:
        accepted = doctor(harness, "--server", receiver.url, "--auth-token-file", "token")
        refused = doctor(harness, "--server", receiver.url, "--auth-token", "hunter2")
        assert not receiver.pushes
    assert (failures(accepted), failures(refused)) == ([], ["server"])
    assert "401" in refused["server"]
    assert "hunter2" not in str(refused)


def test_a_server_that_is_down(harness):
    with Receiver(listening=False) as receiver:
        lines = doctor(harness, env={"PYROSCOPE_SERVER_ADDRESS": receiver.url})
    assert failures(lines) == ["server"]
    assert "connect" in lines["server"].lower()

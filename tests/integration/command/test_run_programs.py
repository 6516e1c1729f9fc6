"""`ringprof run` with programs that it can't run, or can't profile."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from folded import Folded
from harness import ASAN_RUNTIME, EXPORTER, LIBRARY, RINGPROF, needs_root, preload, workload

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def make_program(path, content, mode=0o755):
    path.write_bytes(os.fsencode(content))
    path.chmod(mode)
    return path


@pytest.fixture
def public():
    """Copies of the programs, where another user can run them and write files."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o777)
        for path in (RINGPROF, EXPORTER, LIBRARY, workload("burn")):
            shutil.copy(path, folder)
        if os.statvfs(folder).f_flag & (os.ST_NOSUID | os.ST_NOEXEC):
            pytest.skip("/tmp is mounted nosuid or noexec")
        yield folder


def test_commands_that_cannot_run_get_a_shells_status(harness):
    make_program(harness.folder / "plain", "true", 0o644)
    make_program(harness.folder / "orphan", "#!/missing/interpreter\n")
    for command, status, words in [
        ("missing-command", 127, "not found"),
        ("orphan", 127, "write ./orphan"),
        ("./orphan", 127, "interpreter"),
        ("./plain", 126, "Permission denied"),
        ("/", 126, "Is a directory"),
    ]:
        result = harness.ringprof("run", command, check=False)
        assert result.returncode == status
        assert words in result.stderr
    assert (harness.sessions(), list(harness.folder.glob("*.html"))) == ([], [])


def test_a_script_without_an_interpreter_line_runs_in_sh(harness):
    script = make_program(harness.folder / "script", 'echo "$1"')
    assert harness.profile([script, "--rate"]).stdout == "--rate\n"


@pytest.mark.parametrize("line", [None, "#!{}", "#! /usr/bin/env {}"])
@pytest.mark.parametrize("name", ["burn-static", "burn-static-pie"])
def test_a_static_program_runs_and_is_explained(harness, name, line):
    program = workload(name)
    if line:
        program = make_program(harness.folder / "script", line.format(program) + "\n")
    result = harness.ringprof("run", "-q", program, "1")
    assert f"{name} is statically linked" in result.stderr
    assert "link it dynamically" in result.stderr


def test_a_program_started_through_its_loader_is_not_taken_for_static(harness):
    loader = re.search(rb"/[\w/-]*ld-linux[\w.-]*", workload("burn").read_bytes()).group()
    result = harness.profile([loader, workload("burn"), "50"], flags=["-q"])
    assert result.stderr == ""
    assert result.folded.total_ns > 0


def test_a_program_for_another_machine_or_libc_is_explained(harness):
    native = workload("burn").read_bytes()
    no_machine = native[:18] + b"\0\0" + native[20:]
    musl = native.replace(b"ld-linux", b"ld-musl-", 1)
    for content, words in [(no_machine, "another architecture"), (musl, "uses musl")]:
        program = make_program(harness.folder / "foreign", content)
        assert words in harness.ringprof("run", program, check=False).stderr


@needs_root
@pytest.mark.parametrize("kind", ["is setuid", "is setgid", "has file capabilities"])
def test_a_privileged_program_runs_and_is_explained(harness, public, kind):
    if "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("no program gains privileges here")
    program = public / "burn"
    if kind == "has file capabilities":
        if harness.run(["setcap", "cap_net_bind_service+p", program], check=False).returncode:
            pytest.skip("can't set file capabilities here")
    else:
        program.chmod(0o4755 if kind == "is setuid" else 0o2755)
    result = harness.run([*AS_NOBODY, public / "ringprof", "run", program, "1"], cwd=public)
    [message] = result.stderr.splitlines()
    assert kind in message
    assert "plain copy" in message


@needs_root
def test_children_that_drop_privileges_are_profiled(harness, public):
    argv = [public / "ringprof", "run", "-o", "a.folded", *AS_NOBODY, public / "burn", "200"]
    harness.run(argv, env=preload())
    assert Folded(harness.folder / "a.folded").inclusive_ns("burn_cpu") > 100e6


@needs_root
@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="another user can't write the sanitizer's reports")
def test_an_ordinary_user_needs_nothing_more(harness, public):
    env = {"RINGPROF_RUNTIME_DIR": public / "rings"}
    argv = [*AS_NOBODY, public / "ringprof", "run", public / "burn", "100"]
    assert "burn_cpu" in harness.run(argv, env=env, cwd=public).stderr

    refused = harness.run(argv, env=env, cwd="/", check=False)
    assert refused.returncode == 2
    assert "give -o FILE" in refused.stderr

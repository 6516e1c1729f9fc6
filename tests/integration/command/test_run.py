"""`ringprof run`: its files and messages, and the environment that it gives the command."""

import os
import re
import shutil
import subprocess

import pprof
import processes
import pytest
from harness import ASAN_RUNTIME, BUILD, LIBRARY, RINGPROF, SOURCE, preload, workload
from receiver import Receiver

BURN = workload("burn")


def command_environment(harness, *flags, env=None):
    printed = harness.ringprof("run", "-q", *flags, "env", "-0", env=env).stdout
    return dict(entry.split("=", 1) for entry in printed.split("\0") if entry)


def test_by_default_run_writes_a_page_and_shows_the_hottest_functions(harness):
    result = harness.ringprof("run", BURN, "200")
    [written] = harness.folder.glob("ringprof-burn-*.html")
    assert '"burn_cpu"' in written.read_text()
    assert "burn_cpu" in result.stderr
    assert f"wrote {written}" in result.stderr
    assert result.stdout == ""
    assert (harness.sessions(), harness.pids()) == ([], [])


def test_quiet_prints_nothing_and_every_output_is_complete(harness):
    result = harness.profile([BURN, "50"], flags=["--quiet", "-o", "a, b.pb.gz"])
    assert result.stderr == ""
    assert pprof.read(harness.folder / "a, b.pb.gz").total() == result.folded.total_ns > 0


def test_with_a_server_there_is_no_file_and_no_table(harness):
    with Receiver() as receiver:
        address = receiver.url.removeprefix("http://") + "/"
        result = harness.ringprof(
            "run", "--server", address, "--tag", "a=b, c=d", "sh", "-c", f"'{BURN}' 50; true"
        )
        assert receiver.pushes
        for push in receiver.pushes:
            assert push.labels.items() >= {"service_name": "sh", "a": "b", "c": "d"}.items()
    assert result.stderr == ""
    assert list(harness.folder.iterdir()) == []


def test_a_server_that_is_down_is_reported_and_the_status_is_the_commands(harness):
    with Receiver(listening=False) as receiver:
        flags = ["--server", receiver.url, "--stop-timeout", "100ms"]
        result = harness.profile(["sh", "-c", f"'{BURN}' 50; exit 3"], flags=flags, check=False)
    assert result.returncode == 3
    assert "connect" in result.stderr.lower()
    assert "wrote" in result.stderr
    assert result.folded.total_ns > 0


def test_streams_and_other_descriptors_pass_through(harness):
    data = bytes(range(256)) * 1024
    with open(harness.folder / "extra", "wb") as extra:
        script = f"cat; echo error >&2; echo more >&{extra.fileno()}"
        options = {"input": data, "text": False, "pass_fds": [extra.fileno()]}
        result = harness.ringprof("run", "-q", "bash", "-c", script, **options)
    assert (result.stdout, result.stderr) == (data, b"error\n")
    assert (harness.folder / "extra").read_text() == "more\n"


def test_the_command_has_the_descriptors_it_would_have_had(harness):
    script = 'exec "$@" sh -c "ls /proc/self/fd" <&- 2>&-'
    plain = harness.run(["sh", "-c", script, "-"])
    profiled = harness.run(["sh", "-c", script, "-", RINGPROF, "run"], env=preload())
    assert profiled.stdout == plain.stdout


def test_a_reader_sees_eof_when_the_command_closes_its_output(harness):
    run = harness.start_ringprof("run", "sh", "-c", "exec >&-; read x", stdin=subprocess.PIPE)
    assert run.stdout.read() == ""
    assert run.poll() is None


def test_a_closed_standard_error_loses_neither_the_status_nor_the_file(harness):
    reader, writer = os.pipe()
    os.close(reader)
    assert harness.profile([BURN, "50"], stderr=writer).folded.total_ns > 0
    os.close(writer)


def test_an_existing_preload_is_kept(harness):
    theirs = preload("libm.so.6")
    seen = command_environment(harness, env=theirs)
    assert seen["LD_PRELOAD"] == f"{theirs['LD_PRELOAD']}:{LIBRARY.resolve()}"


def test_secrets_reach_the_exporter_and_nothing_else(harness):
    with Receiver(required_headers={"Authorization": "Bearer hunter2", "A": "hunter3"}) as receiver:
        flags = ["--server", receiver.url, "--auth-token", "hunter2", "--header=A: hunter3"]
        command = ["sh", "-c", f"'{BURN}' 50; env; read x"]
        run = harness.start_ringprof(
            "run", *flags, "--log-level", "debug", *command, stdin=subprocess.PIPE
        )
        processes.wait_until(lambda: harness.exporters() and harness.rings())
        assert "hunter" not in str([processes.command_line(pid) for pid in harness.pids()])
        assert "hunter" not in "".join(run.communicate("\n"))
        assert receiver.pushes


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        (["--rate", "10001"], {}, ["--rate", "10001", "1 to 10000"]),
        ([], {"RINGPROF_INTERVAL": "soon"}, ["RINGPROF_INTERVAL", "10s"]),
        ([], {"PYROSCOPE_SERVER_ADDRESS": "ftp://x"}, ["PYROSCOPE_SERVER_ADDRESS", "http"]),
        (["--profile", "gpu"], {}, ["--profile", "cpu"]),
        (["-o", "cpu.txt"], {}, ["--output", ".pb.gz"]),
        (["-o", "missing/cpu.pb.gz"], {}, ["missing/cpu.pb.gz", "No such file"]),
        (["--ca-file", "missing.pem"], {}, ["ca-file", "missing.pem"]),
        (["--exporter", "missing"], {}, ["RINGPROF_EXPORTER"]),
        (["--rat", "5"], {}, ["--rat", "--rate?"]),
        (["--app"], {}, ["--app", "needs a value"]),
    ],
)
def test_a_wrong_setting_gets_one_message_before_the_command_starts(harness, flags, env, words):
    result = harness.ringprof("run", *flags, "--", "echo", "started", env=env, check=False)
    [message] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert all(word in message for word in words), message
    assert (harness.sessions(), list(harness.folder.iterdir())) == ([], [])


def test_an_overlong_or_invalid_tag_does_not_lose_the_profile(harness):
    flags = [b"--tag", b"long=" + b"x" * 5000, b"--tag", b"broken=\xff\xfe", b"--tag", b"\xff=1"]
    with Receiver() as receiver:
        harness.ringprof("run", "--server", receiver.url, *flags, BURN, "50")
        assert receiver.pushes


def test_when_disabled_run_execs_the_command(harness):
    env = {"RINGPROF_ENABLED": "0", "RINGPROF_RATE": "wrong"}
    run = harness.start_ringprof("run", "sh", "-c", "echo $$ $RINGPROF_SESSION", env=env)
    assert run.communicate() == (f"{run.pid}\n", "")
    assert list(harness.folder.iterdir()) == []


def test_an_inner_run_takes_its_command_out_of_the_outer_one(harness):
    with Receiver() as receiver:
        inner = [RINGPROF, "run", "--server", receiver.url, "-o", "inner.pb.gz", BURN, "200"]
        outer = harness.profile(inner)
        assert {push.labels["service_name"] for push in receiver.pushes} == {"burn"}
    assert pprof.read(harness.folder / "inner.pb.gz").cpu_under("burn_cpu") > 100e6
    assert "burn_cpu" not in outer.folded.functions


def test_a_command_built_with_address_sanitizer_starts(harness):
    env = {"ASAN_OPTIONS": harness.env.get("ASAN_OPTIONS", "detect_leaks=0")}
    assert harness.profile([workload("burn-asan"), "200"], env=env).folded.share("burn_cpu") > 0.3


@pytest.mark.parametrize("prefix", ["plain", "with blank:and colon"])
def test_run_works_from_an_installed_tree(harness, prefix):
    root = harness.folder / prefix
    harness.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root])
    names = {path.name: path for path in root.rglob("*") if not path.is_dir()}
    assert {"ringprof-exporter", "libringprof.so", "ringprof.h", "ringprof.pc"} <= names.keys()

    doctor = harness.run([names["ringprof"], "doctor"])
    assert doctor.stdout.count(str(root)) == 3
    result = harness.run([names["ringprof"], "run", BURN, "100"], env=preload())
    assert "burn_cpu" in result.stderr


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="a sanitized library needs a sanitized program")
def test_a_program_builds_against_the_installed_library(harness):
    root = harness.folder / "root"
    harness.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root])
    [package] = root.rglob("ringprof.pc")
    env = {"PKG_CONFIG_PATH": package.parent, "PKG_CONFIG_SYSROOT_DIR": root}
    flags = harness.run(["pkg-config", "--cflags", "--libs", "ringprof"], env=env).stdout.split()
    source = (
        "#include <ringprof.h>\nint main(void) { return ringprof_start(0) || ringprof_stop(); }"
    )
    harness.run(["cc", "-x", "c", "-", "-o", "host", *flags], input=source)
    env = {"LD_LIBRARY_PATH": package.parents[1], "RINGPROF_OUTPUT": "host.folded"}
    harness.run(["./host"], env=env)
    assert (harness.folder / "host.folded").exists()


def test_a_missing_library_is_named(harness):
    alone = shutil.copy(RINGPROF, harness.folder)
    if "ok    library" in harness.run([alone, "doctor"], check=False).stdout:
        pytest.skip("ringprof is installed on this machine")
    env = {"RINGPROF_EXPORTER": BUILD / "exporter/ringprof-exporter"}
    result = harness.run([alone, "run", "true"], env=env, check=False)
    assert result.returncode == 2
    assert "can't find libringprof.so" in result.stderr


def test_help_and_version(harness):
    assert re.fullmatch(r"ringprof \d+\.\d+\.\d+\n", harness.ringprof("--version").stdout)
    assert "doctor" in harness.ringprof("--help").stdout
    for wrong in ([], ["ls"], ["run"], ["doctor", "extra"]):
        result = harness.ringprof(*wrong, check=False)
        assert (result.returncode, result.stdout) == (2, "")
        assert "ringprof" in result.stderr


def test_help_and_manual_name_every_setting(harness):
    table = (SOURCE / "shm/settings/table.c").read_text()
    manual = (SOURCE / "docs/settings.md").read_text()
    flags = re.findall(
        r"^  (?:-\w, )?--(?:\[no-\])?([a-z-]+)", harness.ringprof("help", "run").stdout, re.M
    )
    flags.remove("help")
    names = re.findall(r'\.name = "(.*?)"', table)
    variables = ["RINGPROF_" + name.upper().replace("-", "_") for name in names]
    fallbacks = re.findall(r'\.fallback = "(.*?)"', table)
    assert len(flags) == len(names) > 0
    expected = [*variables, *fallbacks, *(f"--{flag}" for flag in flags)]
    assert [word for word in expected if f"`{word}`" not in manual] == []

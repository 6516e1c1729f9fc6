"""The control socket and the HTTP endpoints of a running exporter."""

import http.client
import json
import os
import pty
import select
import signal
import socket
import stat
import termios
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pprof
import pytest
from exporting import MS, Folder, Host
from folded import Folded
from harness import workload
from processes import wait_until
from prometheus_client.parser import text_string_to_metric_families
from receiver import Receiver

ODD_APP = b'a"\\\n\x1b[2J\xff\xc2\x9bz'


def status(harness, *flags):
    def ask():
        result = harness.ringprof("status", "--json", *flags, check=False)
        return result.returncode == 0 and json.loads(result.stdout)

    return wait_until(ask, "the exporter to answer")


def get(address, path):
    connection = http.client.HTTPConnection(address, timeout=60)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def metrics(address):
    families = text_string_to_metric_families(get(address, "/metrics")[1].decode())
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def burn(harness, *flags):
    harness.start_ringprof("run", "--listen", "0", *flags, "--", workload("burn"), 600_000)
    wait_until(lambda: status(harness)["hosts"], "the host")
    return status(harness)["listen"]


def test_status_and_flush_account_for_every_sample(harness):
    folder = Folder(harness)
    with Receiver() as receiver:
        folder.serve("--server", receiver.url, "--interval", "1h")
        host = folder.host("shop")
        host.do("write 30")
        (folder.path / "bad.ring").write_bytes(b"x" * 8192)
        wait_until(lambda: status(harness)["rings_set_aside"] == 1)
        harness.ringprof("flush")
        now = status(harness)
    assert [(h["app"], h["pid"], h["samples"]) for h in now["hosts"]] == [("shop", host.pid, 30)]
    assert now["delivered"]["cpu_seconds"] == pytest.approx(0.030)
    assert "bad.ring" in now["last_error"]["message"]


def test_a_failed_flush_says_why_and_the_spool_shows_it(harness):
    folder = Folder(harness)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{closed.getsockname()[1]}"
        folder.serve("--server", server, "--stop-timeout", "200ms")
        folder.host().do("write 5")
        status(harness)
        result = harness.ringprof("flush", check=False)
    assert result.returncode == 1 and result.stderr.startswith("ringprof: ")
    assert status(harness)["spool"]["cpu_seconds"] == pytest.approx(0.005)


def test_overwritten_samples_are_counted_by_cause(harness):
    folder = Folder(harness)
    folder.host().do("write 100000")
    folder.serve("--listen", "0")
    wait_until(lambda: status(harness)["samples"])
    now = status(harness)
    assert now["lost"]["overwritten"]["samples"] == 100_000 - now["samples"] > 0


@pytest.mark.parametrize("history", ["read", "skipped"])
def test_losses_by_cause_add_up_to_the_total(harness, history):
    folder = Folder(harness)
    host = folder.host()
    host.do("drop 3")
    if history == "skipped":
        (folder.path / "checkpoint").touch()
    folder.serve("--listen", "0")
    wait_until(lambda: status(harness)["hosts"], "the host")
    host.do("drop 4")
    harness.ringprof("flush")
    now = status(harness)
    lost = 7 if history == "read" else 4
    assert now["lost"]["overwritten"] == {"samples": 0, "cpu_seconds": 0}
    assert now["lost"]["no_lane"]["samples"] == lost
    assert now["lost_seconds"] == pytest.approx(lost / 1000)


def test_exporters_are_found_without_dir_however_long_their_path(harness):
    assert "--dir" in harness.ringprof("status", check=False).stderr
    deep = Folder(harness)
    deep.path = deep.path / ("d" * 200)
    deep.serve("--listen", "0")
    assert status(harness)["dir"] == str(deep.path)
    assert stat.S_IMODE((deep.path / "control").stat().st_mode) == 0o700
    assert stat.S_IMODE((deep.path / "control/socket").stat().st_mode) == 0o600

    harness.start_ringprof("run", "--", "sleep", "600")
    wait_until(lambda: "2 exporters" in harness.ringprof("status", check=False).stderr)
    assert status(harness, "--dir", deep.path)["pid"] == deep.exporter.pid
    deep.exporter.kill()
    deep.exporter.wait()
    assert Path(status(harness)["dir"]) in harness.sessions()
    assert not list(harness.runtime_dir.glob("exporter-*"))


def test_nng_starts_only_once_it_is_needed(harness):
    folder = Folder(harness)
    folder.serve("-o", "out.folded")
    folder.ask()

    def nng_threads():
        names = Path(f"/proc/{folder.exporter.pid}/task").glob("*/comm")
        return [name for name in names if name.read_text().startswith("nng")]

    assert not nng_threads()
    status(harness)
    assert nng_threads()
    assert folder.finish() == ""


def test_a_client_that_disconnected_does_not_block_the_control_socket(harness):
    folder = Folder(harness)
    folder.serve("--listen", "0")
    status(harness)
    folder.exporter.send_signal(signal.SIGSTOP)
    os.waitpid(folder.exporter.pid, os.WUNTRACED)
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(folder.path / "control/socket"))
    folder.exporter.send_signal(signal.SIGCONT)
    for _ in range(2):
        assert status(harness)["pid"] == folder.exporter.pid


def test_set_pauses_resumes_and_changes_the_rate(harness):
    burn(harness, "--helper-thread", "on")
    host = status(harness)["hosts"][0]
    wait_until(lambda: harness.ringprof("set", "pause", check=False).returncode == 0)
    assert status(harness)["hosts"][0]["state"] == "paused"
    harness.ringprof("set", "resume", "rate", "49Hz", "--id", host["id"][:8], "--pid", host["pid"])
    host = status(harness)["hosts"][0]
    assert (host["state"], host["rate_hz"]) == ("running", 49)


def test_set_explains_each_refusal(harness):
    folder = Folder(harness)
    folder.serve("--listen", "0")
    folder.host("one"), folder.host("two")
    wait_until(lambda: len(status(harness)["hosts"]) == 2)
    for words, reason in [
        ("pause", "there are 2 hosts"),
        ("pause --app three", "no host matches"),
        ("pause --app one", "no helper thread"),
        ("rate 0 --all", "rate"),
        ("faster", "can't set"),
    ]:
        result = harness.ringprof("set", *words.split(), check=False)
        assert result.returncode != 0 and reason in result.stderr


def test_top_prints_one_table_into_a_pipe(harness):
    burn(harness, "--tag", "zone=east")
    for by, title in [("host", "burn (pid "), ("zone", "zone=east")]:
        table = harness.ringprof("top", "--seconds", "0.5", "--by", by).stdout
        assert title in table and "burn_cpu" in table and "\x1b" not in table


@pytest.mark.parametrize("ending", ["key", "signal", "exporter"])
def test_top_restores_the_terminal(harness, ending):
    folder = Folder(harness)
    folder.serve("--listen", "0")
    status(harness)
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    top = harness.start_ringprof(
        "top", "--seconds", "0.1", stdin=theirs, stdout=theirs, env={"TERM": "xterm"}
    )

    def read_until(text):
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 65536)

    read_until(b"No samples")
    os.write(ours, b"h")
    read_until(b"by host")
    assert termios.tcgetattr(theirs) != before
    if ending == "key":
        os.write(ours, b"q")
    else:
        (top if ending == "signal" else folder.exporter).terminate()
    read_until(b"\x1b[?1049l")
    assert top.wait() == {"key": 0, "signal": -signal.SIGTERM, "exporter": 1}[ending]
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


def test_app_names_are_escaped_and_the_number_of_series_is_bounded(harness):
    folder = Folder(harness)
    Host(harness, [workload("exporter/scripted-host"), folder.path, ODD_APP])
    folder.serve("--listen", "0")
    wait_until(lambda: status(harness)["hosts"])
    now = status(harness)
    assert now["hosts"][0]["app"] == ODD_APP.decode(errors="replace")
    assert harness.ringprof("status").stdout.replace("\n", "").isprintable()
    for number in range(60):
        folder.host(f"app{number}")
    wait_until(lambda: metrics(now["listen"])[("ringprof_hosts",)] == 61)
    apps = {k[1]: v for k, v in metrics(now["listen"]).items() if k[0] == "ringprof_app_hosts"}
    assert len(apps) == 51 and sum(apps.values()) == 61
    assert any(app.startswith('a"') and app.endswith("z") for app in apps)


def test_a_pulled_profile_has_only_its_app_and_time_and_disturbs_no_total(harness):
    folder = Folder(harness)
    folder.serve("--listen", "0", "-o", "out.folded", "--interval", "100ms")
    wanted, other = folder.host("my app"), folder.host("other")
    wanted.do("write 500")
    address = status(harness)["listen"]
    rounds = 0
    with ThreadPoolExecutor() as pool:
        pull = pool.submit(get, address, "/debug/pprof/profile?seconds=1&app=my%20app")
        while not pull.done():
            wanted.do("write 1")
            other.do("write 1")
            rounds += 1
            select.select([], [], [], 0.02)
    (harness.folder / "pulled.pb.gz").write_bytes(pull.result()[1])
    pulled = pprof.read(harness.folder / "pulled.pb.gz")
    assert {sample.labels["service_name"] for sample in pulled.samples} == {"my app"}
    assert 0 < pulled.cpu_under("scripted_work") <= rounds * MS
    folder.finish()
    assert Folded(harness.folder / "out.folded").total_ns == (500 + 2 * rounds) * MS


def test_pulls_are_limited_and_do_not_delay_the_exporters_exit(harness):
    folder = Folder(harness)
    folder.serve("--listen", ":0")
    address = status(harness)["listen"]
    assert address.startswith("127.0.0.1:")
    for seconds in ("0", "-1", "301", "nan", "ten", "1" * 99):
        assert get(address, f"/debug/pprof/profile?seconds={seconds}")[0] == 400
    with ThreadPoolExecutor(5) as pool:
        pulls = [pool.submit(get, address, "/debug/pprof/profile?seconds=300") for _ in range(5)]
        assert next(as_completed(pulls)).result()[0] == 429
        assert get(address, "/healthz") == (200, b"ok\n")
        folder.finish()


def test_health_fails_while_an_output_blocks(harness):
    folder = Folder(harness)
    os.mkfifo(harness.folder / "out.folded")
    reader = os.open(harness.folder / "out.folded", os.O_RDWR | os.O_NONBLOCK)
    os.write(reader, bytes(1 << 22))  # fills the pipe
    folder.host().do("write 1")
    folder.serve("--listen", "0", "-o", "out.folded", "--interval", "100ms")
    address = status(harness)["listen"]
    flush = harness.start_ringprof("flush")
    wait_until(lambda: get(address, "/healthz")[0] == 503)
    assert metrics(address)[("ringprof_healthy",)] == 0
    os.read(reader, 1 << 22)
    assert flush.wait() == 0
    wait_until(lambda: get(address, "/healthz")[0] == 200)
    os.close(reader)


def test_an_address_that_cannot_be_used_is_an_error_at_the_start(harness):
    folder = Folder(harness)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address, reason in [
            (taken.getsockname()[1], "in use"),
            ("70000", "65535"),
            ("::1:80", "[::1]:9100"),
            ("localhost", "a port"),
        ]:
            exporter = folder.serve("--listen", address)
            assert reason in exporter.communicate()[1] and exporter.returncode == 2


@pytest.mark.parametrize("level, lines", [("error", range(1)), ("warning", range(10, 20))])
def test_logs_are_levelled_and_rate_limited(harness, level, lines):
    folder = Folder(harness)
    for number in range(200):
        (folder.path / f"{number}.ring").write_bytes(b"x" * 8192)
    folder.serve("--listen", "0", "--log-level", level)
    wait_until(lambda: status(harness)["rings_set_aside"] == 200)
    assert len(folder.finish().splitlines()) in lines

"""`ringprof run --server`: reaching the server, and what happens when that fails."""

import base64
import os
import signal
import subprocess

import pprof
import processes
import pytest
from harness import workload
from proxy import Proxy
from receiver import RESET, STALL, STORE_THEN_RESET, Answer, Authority, Receiver

BURN = [workload("burn"), "30"]
PASSWORD = "p@ss:w/rd-93c1"
TOKEN = "token-5be0d7"
BASIC = base64.b64encode(f"ann:{PASSWORD}".encode()).decode()
# Success must not depend on the machine's speed; an expected failure must not take long.
LONG_STOP_TIMEOUT = ["--stop-timeout", "50s"]
SHORT_STOP_TIMEOUT = ["--stop-timeout", "500ms"]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


def run(harness, url, *flags, **options):
    """The result's `profile` is the file of the same run."""
    path = harness.folder / "run.pb.gz"
    result = harness.ringprof("run", "--server", url, "-o", path, *flags, "--", *BURN, **options)
    result.profile = pprof.read(path)
    return result


def deliver(harness, receiver, *flags, url=None, **options):
    result = run(harness, url or receiver.url, *LONG_STOP_TIMEOUT, *flags, **options)
    assert receiver.total() == result.profile.total() > 0, result.stderr
    return result


def start(harness, url, *flags, **options):
    """Profiles a program that burns CPU for each line of input, and exits at end of input."""
    script = f"while read -r _; do {BURN[0]} 30; done"
    arguments = ["run", "--server", url, "--interval", "100ms", *flags, "--", "sh", "-c", script]
    process = harness.start_ringprof(*arguments, stdin=subprocess.PIPE, **options)
    process.stdin.write("work\n")
    process.stdin.flush()
    return process


def test_a_push_has_the_app_the_tags_and_the_stacks(harness):
    with Receiver() as receiver:
        flags = ["--app", "shop", "--tag", "zone=eu", "--rate", "1000", "--quiet"]
        result = deliver(harness, receiver, *flags)
    assert result.stderr == ""
    for push in receiver.pushes:
        assert push.labels == {
            "__name__": "process_cpu",
            "__delta__": "false",
            "service_name": "shop",
            "zone": "eu",
        }
    assert {s.stack for s in receiver.samples} == {s.stack for s in result.profile.samples}
    assert any("burn_cpu" in sample.stack for sample in receiver.samples)
    assert receiver.requests[0].headers["User-Agent"].startswith("ringprof/")
    assert "Authorization" not in receiver.requests[0].headers


@pytest.mark.parametrize(
    ("flags", "env", "headers"),
    [
        (
            ["--auth-user", "ann"],
            {"RINGPROF_AUTH_PASSWORD": PASSWORD},
            {"Authorization": f"Basic {BASIC}"},
        ),
        (["--auth-token-file", "token"], {}, {"Authorization": f"Bearer {TOKEN}"}),
        (
            ["--tenant", "team-a", "--header", "X-Team: a, b", "--header", "X-Other: c"],
            {},
            {"X-Scope-OrgID": "team-a", "X-Team": "a, b", "X-Other": "c"},
        ),
        (
            [],
            {
                "PYROSCOPE_BASIC_AUTH_USER": "ann",
                "PYROSCOPE_BASIC_AUTH_PASSWORD": PASSWORD,
                "PYROSCOPE_TENANT_ID": "team-a",
                "PYROSCOPE_HTTP_HEADERS": '{"x-scope-orgid": "overridden", "X-Team": "a"}',
            },
            {"Authorization": f"Basic {BASIC}", "X-Scope-OrgID": "team-a", "X-Team": "a"},
        ),
    ],
    ids=["basic", "token file", "tenant and headers", "pyroscope's variables"],
)
def test_credentials_arrive(harness, flags, env, headers):
    (harness.folder / "token").write_bytes(f"{TOKEN}\r\n".encode())
    with Receiver(required_headers=headers) as receiver:
        deliver(harness, receiver, *flags, env=env)


@pytest.mark.parametrize(
    "form",
    ["127.0.0.1:{}/team/profiles/", "http://ann:p%40ss:w%2Frd-93c1@localhost:{}/team/profiles"],
)
def test_a_base_url_may_have_a_path_and_credentials(harness, form):
    headers = {"Authorization": f"Basic {BASIC}"} if "@" in form else {}
    with Receiver(prefix="/team/profiles", required_headers=headers) as receiver:
        deliver(harness, receiver, url=form.format(receiver.port))


def test_a_private_ca_is_trusted_when_given(harness, authority):
    with Receiver(tls=authority) as receiver:
        deliver(harness, receiver, "--ca-file", authority.ca_file)


@pytest.mark.parametrize("flaw", ["unknown authority", "another name"])
def test_nothing_is_sent_to_a_server_that_is_not_trusted(harness, flaw):
    names = "IP:127.0.0.1" if flaw == "unknown authority" else "DNS:elsewhere.invalid"
    authority = Authority(harness.folder / "authority", names)
    flags = ["--ca-file", authority.ca_file] if flaw == "another name" else []
    with Receiver(tls=authority) as receiver:
        process = start(harness, receiver.url, *SHORT_STOP_TIMEOUT, *flags)
        assert "not trusted" in process.stderr.readline()
        process.communicate()
    assert not receiver.requests


def test_a_proxy_from_the_usual_variable_carries_plain_pushes(harness):
    with Receiver() as receiver, Proxy(receiver.port) as proxy:
        deliver(harness, receiver, env={"http_proxy": proxy.address})
    assert proxy.heads[0].startswith(f"POST {receiver.url}/")


def test_a_proxy_with_a_login_tunnels_tls_and_sees_no_token(harness, authority):
    with Receiver(tls=authority) as receiver, Proxy(receiver.port, "bob:secret") as proxy:
        flags = ["--proxy", f"http://bob:secret@{proxy.address}", "--ca-file", authority.ca_file]
        deliver(harness, receiver, *flags, "--header", f"X-Key: {TOKEN}")
    assert proxy.heads[0].startswith("CONNECT ")
    assert TOKEN not in "".join(proxy.heads)
    assert "Proxy-Authorization" not in receiver.requests[0].headers


def test_a_proxy_that_refuses_is_named(harness):
    with Receiver() as receiver, Proxy(receiver.port, "bob:secret") as proxy:
        result = run(harness, receiver.url, *LONG_STOP_TIMEOUT, "--proxy", proxy.address)
    assert "check the proxy's credentials" in result.stderr


@pytest.mark.parametrize(
    "script",
    [[Answer(429), Answer(503)], [Answer(500), Answer(502)], [RESET, STORE_THEN_RESET]],
    ids=["429 and 503", "500 and 502", "resets"],
)
def test_a_retry_repeats_the_bytes(harness, script):
    with Receiver(script) as receiver:
        deliver(harness, receiver)
    assert len({request.body for request in receiver.requests[:3]}) == 1
    assert len(receiver.requests) == len(receiver.pushes) + 2


def test_retry_after_is_honoured_even_at_the_end(harness):
    with Receiver([Answer(429, headers={"Retry-After": "1"})]) as receiver:
        deliver(harness, receiver)
    assert receiver.requests[1].arrived - receiver.requests[0].arrived >= 1


@pytest.mark.parametrize(
    ("answer", "attempts", "words"),
    [
        (Answer(400, "profile is too old"), 1, "400: profile is too old"),
        (Answer(401, "no org id"), 1, "check the credentials"),
        (Answer(500, "can't decode"), 4, "500: can't decode"),
        (Answer(200, headers={"Content-Type": "text/html"}, body=b"<p>Log in"), 1, "a web page"),
    ],
    ids=["400", "401", "500", "login page"],
)
def test_a_permanent_refusal_stops_the_retries_and_is_explained(harness, answer, attempts, words):
    with Receiver(otherwise=answer) as receiver:
        result = run(harness, receiver.url, *LONG_STOP_TIMEOUT)
    assert len(receiver.requests) == attempts * len({r.body for r in receiver.requests})
    assert words in result.stderr
    assert result.profile.total() > 0


def test_a_redirect_is_not_followed(harness):
    with Receiver() as elsewhere:
        moved = Answer(307, headers={"Location": f"{elsewhere.url}/new?session=abc"})
        with Receiver(otherwise=moved) as receiver:
            result = run(harness, receiver.url, *LONG_STOP_TIMEOUT, "--auth-token", TOKEN)
    assert not elsewhere.requests
    assert f"{elsewhere.url}/new" in result.stderr
    assert "session=" not in result.stderr


@pytest.mark.parametrize(
    "state", [{"listening": False}, {"otherwise": STALL}], ids=["down", "mute"]
)
def test_the_run_ends_at_its_deadline_with_its_file_complete(harness, state):
    with Receiver(**state) as receiver:
        result = run(harness, receiver.url, *SHORT_STOP_TIMEOUT, "--push-timeout", "1h")
        processes.wait_until(lambda: not harness.exporters(), "the exporter to end")
    assert "did not reach" in result.stderr
    assert result.stderr.count("answer") == 1, "the cause is given once"
    assert result.profile.total() > 0


def test_windows_wait_through_an_outage_and_a_stopped_exporter(harness):
    with Receiver(listening=False, script=[STALL]) as receiver:
        flags = ["-o", "run.pb.gz", "--push-timeout", "1s", *LONG_STOP_TIMEOUT]
        process = start(harness, receiver.url, *flags)
        assert "trying again" in process.stderr.readline()
        receiver.listen()
        receiver.wait_for(lambda: receiver.requests)
        [exporter] = harness.exporters()
        os.kill(exporter, signal.SIGSTOP)
        processes.wait_until(lambda: processes.state(exporter) == "T", "the exporter to stop")
        os.kill(exporter, signal.SIGCONT)
        process.communicate("work\n")
    assert len(receiver.pushes) >= 2
    assert receiver.total() == pprof.read(harness.folder / "run.pb.gz").total()


def test_secrets_stay_out_of_logs_rings_and_the_exporters_command_line(harness):
    secrets = [PASSWORD, BASIC.rstrip("="), TOKEN]
    echo = Answer(403, f"who is {PASSWORD}, Basic {BASIC}, {TOKEN}?")
    flags = ["--auth-user", "ann", "--auth-password", PASSWORD, "--header", f"X-Key: {TOKEN}"]
    with Receiver(otherwise=echo) as receiver:
        process = start(harness, receiver.url, *flags, "--log-level", "debug", *LONG_STOP_TIMEOUT)
        receiver.wait_for(lambda: receiver.requests)
        [exporter] = harness.exporters()
        seen = [" ".join(processes.command_line(exporter))]
        seen += [read_if_there(ring) for ring in harness.rings()]
        assert any(text.startswith("RINGPROF") for text in seen)
        seen += process.communicate()
    assert "who is ***" in seen[-1]
    assert not [secret for secret in secrets for text in seen if secret in text]


def read_if_there(path):
    try:
        return path.read_text("latin-1")
    except FileNotFoundError:
        return ""


def test_bad_tags_do_not_lose_the_profile(harness):
    tags = [b"bad\xff=\xfe", b"__name__=memory", b"a.b=1", b"a_b=2", b"long=" + b"v" * 5000]
    tags += [b"span_id=not-hex", *(b"z%02d=v" % number for number in range(30))]
    with Receiver() as receiver:
        flags = [word for tag in tags for word in (b"--tag", tag)]
        result = deliver(harness, receiver, "--app", b"caf\xe9", *flags)
    labels = receiver.pushes[0].labels
    assert labels["__name__"] == "process_cpu"
    assert labels["service_name"].startswith("caf")
    assert labels["a_b"] == "2"
    assert labels["long"].startswith("vvv")
    assert result.stderr.count("at most 27 tags") == 1


def test_doctor_asks_the_server_and_stores_nothing(harness):
    with Receiver(required_headers={"Authorization": f"Bearer {TOKEN}"}) as receiver:
        doctor = ["doctor", "--server", receiver.url]
        accepted = harness.ringprof(*doctor, "--auth-token", TOKEN, check=False)
        refused = harness.ringprof(*doctor, check=False)
    assert "401" not in accepted.stdout.replace(str(receiver.port), "")
    assert "answered 401" in refused.stdout
    assert (len(receiver.requests), receiver.pushes) == (2, [])

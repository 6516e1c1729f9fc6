"""The times of Python's requests and spans, also in a real server."""

import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import captures
import pytest
import pythons
import spans
from hosts import MS

pytestmark = pythons.unsanitized


@pytest.mark.parametrize("version", [pythons.VERSIONS[0], pythons.VERSIONS[-1]])
def test_middlewares_and_the_span_processor_time_their_work(harness, version):
    command = [pythons.interpreter(version), pythons.WORKLOADS / "timed_requests.py"]
    harness.ringprof("run", "-o", "run.rcap", "--", *command, env=pythons.environment())
    found = spans.check_requests(harness, "message")
    late, inner = found["/late"], found["message"]
    assert inner["nested"] and late["cpu_ns"] >= inner["cpu_ns"] > 50 * MS
    assert (int(late["id"], 16), int(late["trace_id"], 16)) == (1, 0x11)


def serve_with_a_stall(harness):
    """Returns when the stall began and ended."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        gunicorn = [pythons.interpreter(), "-m", "gunicorn", "--workers=2", "--threads=2"]
        gunicorn += [f"--bind=fd://{listener.fileno()}", "stalling_app:app"]
        run = harness.start_ringprof(
            *["run", "--profile", "cpu,wall", "-o", "run.rcap", "--", *gunicorn],
            env=pythons.environment(),
            pass_fds=[listener.fileno()],
        )

    def get(path):
        with urllib.request.urlopen(url + path, timeout=60) as answer:
            return answer.read().decode()

    with ThreadPoolExecutor(4) as pool:
        paths = (f"/{name}/{number}" for number in range(300) for name in ("cart", "search"))
        (answer,) = filter(None, pool.map(get, paths))
    run.send_signal(signal.SIGTERM)
    run.communicate()
    return map(int, answer.split())


def test_in_gunicorn_under_load_the_slow_request_and_the_range_lead_to_a_stall(harness):
    pytest.importorskip("flask")
    start_ns, end_ns = serve_with_a_stall(harness)

    # On a crowded machine others may be as slow, by waiting for a CPU.
    slow = spans.listed(harness, "run.rcap", "--slower-than", "300ms")
    holding = [s for s in slow if s["start_ns"] <= start_ns and end_ns <= spans.end_ns(s)]
    stalls = {
        span["id"]: captures.replay(
            harness, "run.rcap", "--profile=wall", "--span", span["id"]
        ).inclusive_ns("refresh_prices")
        for span in holding
    }
    (request,) = (span for span in holding if stalls[span["id"]])
    assert request["route"] == "/cart/<int:number>" and request["waiting_ns"] > 270 * MS
    assert stalls[request["id"]] == pytest.approx(end_ns - start_ns, rel=0.3)

    flags = ["--route", request["route"], "--slower-than", "300ms", "--total"]
    assert "refresh_prices" in spans.grown(harness.ringprof("diff", "run.rcap", *flags).stdout)

    def stall_between(from_ns, to_ns):
        range_flags = [f"--from=@{from_ns}", f"--to=@{to_ns}", "--profile=wall"]
        return captures.replay(harness, "run.rcap", *range_flags).inclusive_ns("refresh_prices")

    assert stall_between(start_ns, end_ns) == pytest.approx(end_ns - start_ns, rel=0.3)
    assert stall_between(start_ns - 2000 * MS, start_ns - 100 * MS) == 0
    assert request in spans.listed(harness, "run.rcap", f"--from=@{start_ns}", f"--to=@{end_ns}")

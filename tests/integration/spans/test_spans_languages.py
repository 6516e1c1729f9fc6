"""Spans and requests in Python and Ruby, and in a real server. Rust's are in its own folder."""

import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import captures
import pprof
import processes
import pytest
import pythons
import rubies
import spans
from hosts import MS, about_ms
from rubies import first_ruby  # noqa: F401 (fixtures)

pytestmark = pythons.unsanitized


def check_requests(harness):
    """For the two timed_requests programs, which do the same."""
    found = spans.by_route(harness, "run.rcap")
    assert set(found) == {"/works", "/waits", "/fails", "/streams", "/late", "/never-ends"}
    assert [route for route, span in found.items() if span["open"]] == ["/never-ends"]
    for route, cpu_ms in {"/works": 120, "/waits": 0, "/streams": 100, "/late": 100}.items():
        assert found[route]["cpu_ns"] == about_ms(cpu_ms), route
        assert found[route]["duration_ns"] > 75 * MS, route
    assert spans.end_ns(found["/fails"]) < found["/late"]["start_ns"]

    def works(route):
        functions = captures.replay(harness, "run.rcap", "--span", found[route]["id"]).functions
        return any(name.endswith("working") for name in functions)

    assert works("/works") and not works("/waits")
    harness.ringprof("replay", "run.rcap", "--route", "/works", "-o", "works.pb.gz")
    keys = {key for s in pprof.read(harness.folder / "works.pb.gz").samples for key in s.labels}
    assert "route" in keys and not keys & {"span_id", "trace_id"}
    return found


@pytest.mark.parametrize("version", [pythons.VERSIONS[0], pythons.VERSIONS[-1]])
def test_python(harness, version):
    command = [pythons.interpreter(version), pythons.WORKLOADS / "timed_requests.py"]
    harness.ringprof("run", "-o", "run.rcap", "--", *command, env=pythons.environment())
    late = check_requests(harness)["/late"]
    assert (int(late["id"], 16), int(late["trace_id"], 16)) == (1, 0x11)


def test_ruby(harness, any_ruby):
    command = any_ruby.command("-w", rubies.PROGRAMS / "timed_requests.rb")
    env = {**pythons.environment(), "RINGPROF_OUTPUT": "run.rcap"}
    result = harness.run(command, env=env)
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    assert result.stderr == ""
    assert int(check_requests(harness)["/late"]["id"], 16) == int(result.stdout.split()[1], 16)


def test_rails(harness, any_ruby):
    rubies.require_gems(any_ruby, "railties", "actionpack")
    command = any_ruby.command(rubies.PROGRAMS / "rails_app.rb", "early", gems=True)
    harness.run(command, env={**pythons.environment(), "RINGPROF_OUTPUT": "run.rcap"})
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    found = spans.by_route(harness, "run.rcap")
    assert set(found) == {"orders/index", "items/show"}
    assert found["orders/index"]["cpu_ns"] > 75 * MS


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

"""The times of Ruby's requests and spans."""

import processes
import rubies
import spans
from harness import EXPORTER
from hosts import MS
from rubies import first_ruby  # noqa: F401 (a fixture)

RECORDS = {"RINGPROF_OUTPUT": "run.rcap", "RINGPROF_EXPORTER": EXPORTER}


def test_the_middleware_and_the_span_processor_time_their_work(harness, any_ruby):
    command = any_ruby.command("-w", rubies.PROGRAMS / "timed_requests.rb")
    result = harness.run(command, env=RECORDS)
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    assert result.stderr == ""
    assert int(spans.check_requests(harness)["/late"]["id"], 16) == int(
        result.stdout.split()[1], 16
    )


def test_rails_actions_are_timed(harness, any_ruby):
    rubies.require_gems(any_ruby, "railties", "actionpack")
    command = any_ruby.command(rubies.PROGRAMS / "rails_app.rb", "early", gems=True)
    harness.run(command, env=RECORDS)
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    found = spans.by_route(harness, "run.rcap")
    assert set(found) == {"orders/index", "items/show"}
    assert found["orders/index"]["cpu_ns"] > 75 * MS

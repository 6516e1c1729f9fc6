"""The times of Ruby's requests and spans."""

import processes
import rubies
import spans
from harness import EXPORTER
from hosts import MS, about_ms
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


def test_a_span_includes_the_cpu_time_of_those_within_it(harness, any_ruby):
    script = f"""
        require 'ringprof/otel'
        require '{rubies.PROGRAMS}/tracing'
        Ringprof.configure
        processor = Ringprof::Otel::SpanProcessor.new.tap {{ _1.root_span_only = false }}
        outer = start_span('outer', processor)
        inner = start_span('inner', processor, outer)
        spin(100)
        [inner, outer].each(&:finish)
        Ringprof.shutdown
    """
    harness.run(any_ruby.script(script), env=RECORDS)
    found = spans.by_route(harness, "run.rcap")
    assert found["inner"]["nested"] and not found["outer"]["nested"]
    assert found["outer"]["cpu_ns"] == about_ms(100) == found["inner"]["cpu_ns"]


def test_rails_actions_are_timed_unless_the_middleware_times_them(harness, any_ruby):
    rubies.require_gems(any_ruby, "railties", "actionpack")
    command = any_ruby.command(rubies.PROGRAMS / "rails_app.rb", "early", gems=True)
    harness.run(command, env=RECORDS)
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    found = spans.by_route(harness, "run.rcap")
    assert set(found) == {"orders/index", "/items/:id"}
    assert found["orders/index"]["cpu_ns"] > 75 * MS

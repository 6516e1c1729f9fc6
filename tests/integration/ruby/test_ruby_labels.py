"""The labels that the gem adds: of threads, of spans, and those of the official SDK."""

from urllib.parse import parse_qs, urlsplit

import pprof
import sdk_labels
from hosts import labels_under, profile_with_labels, reported
from receiver import Receiver
from rubies import PROGRAMS, each_ruby, first_ruby  # noqa: F401
from sdk_labels import POD

PLAIN = "require 'ringprof'; Ringprof.configure or abort; spin(30); Ringprof.shutdown"


def test_threads_have_their_whole_names_and_the_program_sees_no_difference(harness, ruby):
    command = ruby.command("-w", PROGRAMS / "named_threads.rb")
    flags = ["-q", "--rate", 500, "--labels", "thread_name"]
    result = profile_with_labels(harness, command, flags)
    assert (result.stdout, result.stderr) == (harness.run(command).stdout, "")
    for method, name in {
        "in_first": "puma threadpool 001",
        "in_second": "puma threadpool 002",
        "renamed": "größer als fünfzehn Bytes",
    }.items():
        assert labels_under(result.profile, f"Object#{method}", "thread_name") == {(name,)}
    ((of_kernel,),) = labels_under(result.profile, "Object#unnamed", "thread_name")
    assert of_kernel.startswith(("named_threads", "ruby"))


def test_configure_names_a_thread_that_was_there_before(harness, any_ruby):
    script = """
        require 'ringprof'
        gate = Queue.new
        early = Thread.new { gate.pop && Ringprof.tag_wrapper(a: 1) { spin(1200) } }
        early.name = 'sidekiq.default/processor'
        Thread.pass until early.stop?
        Ringprof.configure { |c| c.report_thread_name = true }
        gate << true
        early.join && Ringprof.shutdown
    """
    harness.run(any_ruby.script(script), env={"RINGPROF_OUTPUT": "a.pb.gz"})
    names = labels_under(pprof.read(harness.folder / "a.pb.gz"), "Object#spin", "thread_name")
    assert names == {("sidekiq.default/processor",)}


def test_samples_have_the_span_of_their_fiber(harness, any_ruby):
    with Receiver() as server:
        command = any_ruby.command("-w", PROGRAMS / "spans.rb")
        result = harness.run(command, env={"RINGPROF_SERVER": server.url})
    assert result.stderr == ""
    spans = {name: text.split(",") for name, text in reported(result.stdout).items()}

    def found(method, *keys):
        keys = keys or ("span_id", "trace_id", "span_name", "span")
        return labels_under(server, f"Object#{method}", *keys)

    for method, name in {
        "in_root": "root",
        "in_child": "root",
        "in_tagged": "root",
        "in_remote": "remote",
        "in_first": "first",
        "in_second": "second",
    }.items():
        assert found(method) == {(*spans[name][:2], name, name)}, method
    for name in ("outer", "every"):
        assert found(f"in_{name}") == {(*spans[name][:2], None, None)}
        assert spans[name][2:] == spans[name][:1]
    assert found("after_root") == found("handed_over") == {(None,) * 4}
    assert found("in_tagged", "tenant") == {("a",)}

    span_id, _, attribute, url = spans["root"]
    assert (attribute, spans["child"][2:]) == (span_id, [])
    assert url.startswith("http://pyroscope:4040?")
    assert parse_qs(urlsplit(url).query)["query"] == [f'shop.cpu{{profile_id="{span_id}"}}']


def test_spans_that_are_never_finished_do_not_pile_up(harness, any_ruby):
    script = f"""
        require 'ringprof/otel'
        require '{PROGRAMS}/tracing'
        processor = Ringprof::Otel::SpanProcessor.new
        10_000.times {{ Fiber.new {{ start_span('lost', processor) }}.resume }}
        GC.start
        p ObjectSpace.each_object(Fiber).count
        Ringprof.configure
        Array.new(20) {{ Fiber.new {{ spin(3) }} }}.each(&:resume)
        Ringprof.shutdown
    """
    result = harness.run(any_ruby.script(script), env={"RINGPROF_OUTPUT": "a.pb.gz"})
    assert int(result.stdout) < 5000
    assert labels_under(pprof.read(harness.folder / "a.pb.gz"), "Object#spin", "span") == {(None,)}


@sdk_labels.each_choice
def test_label_names_are_sent_as_given_by_default(harness, any_ruby, variable, option, name):
    script = f"""
        require 'ringprof'
        Pyroscope.configure do |c|
          c.tags = {{ '{POD}' => 'web-1', 'otel.scope.version' => 'mine' }}
          c.settings = {{ label_names: '{option}' }}
        end
        spin(30)
        print RUBY_VERSION
        Pyroscope.shutdown
    """
    with Receiver() as server:
        variables = {"RINGPROF_SERVER": server.url, "RINGPROF_LABEL_NAMES": variable}
        result = harness.run(any_ruby.script(script), env=variables)
    added = {
        "process.runtime.name": "ruby",
        "process.runtime.version": result.stdout,
        "otel.scope.name": "com.grafana.pyroscope/ruby",
        "otel.scope.version": "mine",
    }
    sdk_labels.check(server.samples, name, added)


@sdk_labels.each_full_set
def test_the_added_labels_take_no_room_from_the_users(harness, any_ruby, tags):
    sdk_labels.check_room(harness, any_ruby.script(PLAIN), {}, tags)


@sdk_labels.each_destination
def test_the_default_server_is_used_only_without_another_destination(harness, any_ruby, given):
    sdk_labels.check_default_server(harness, any_ruby.script(PLAIN), {}, given)


def test_the_configured_tags_are_kept_under_ringprof_run(harness, any_ruby):
    script = "require 'ringprof'; Ringprof.configure { |c| c.tags = { pod: 1 } }; spin(50)"
    result = profile_with_labels(harness, any_ruby.script(script), ["-q", "--tag", "zone=eu"])
    assert labels_under(result.profile, "Object#spin", "pod", "zone") == {("1", "eu")}

"""Checks for a venv that has ringprof and its `otel` extra. `folder` is the venv's bin folder."""

import textwrap

import pprof
from pythons import labels_in


def check_the_command(harness, folder):
    code = "def burn(): return [bytes(999) for _ in range(300_000)]\nburn()"
    flags = ["-q", "--profile", "cpu,heap", "-o", "run.pb.gz"]
    result = harness.run([folder / "ringprof", "run", *flags, "--", folder / "python", "-c", code])
    assert result.stderr == ""
    assert pprof.read(harness.folder / "run.pb.gz").cpu_under("burn") > 0
    assert "ringprof-exporter" in harness.run([folder / "ringprof-exporter", "--help"]).stdout

    ignored = ["grep", "SigIgn", "/proc/self/status"]
    profiled = harness.run([folder / "ringprof", "run", "-o", "grep.pb.gz", "--", *ignored])
    assert profiled.stdout == harness.run(ignored).stdout


def check_the_import_and_spans(harness, folder):
    code = """
        import pathlib, ringprof, ringprof.otel
        from opentelemetry.sdk.trace import TracerProvider
        assert pathlib.Path(ringprof.__file__).with_name("py.typed").exists()
        provider = TracerProvider()
        provider.add_span_processor(ringprof.otel.RingprofSpanProcessor())
        tracer = provider.get_tracer("test")
        def inside(): sum(range(6_000_000))
        def overlapping(): sum(range(6_000_000))
        def outside(): sum(range(6_000_000))
        assert ringprof.configure(sample_rate=250, settings={"output": "spans.pb.gz"})
        with tracer.start_as_current_span("checkout") as span, tracer.start_as_current_span("part"):
            inside()
        first, second = tracer.start_span("first"), tracer.start_span("second")
        first.end()
        overlapping()
        second.end()
        outside()
        assert ringprof.shutdown()
        print(span.attributes["pyroscope.profile.id"], f"{span.context.span_id:016x}",
              f"{span.context.trace_id:032x}")
    """
    printed = harness.run([folder / "python", "-c", textwrap.dedent(code)]).stdout
    attribute, span_id, trace_id = printed.split()
    profile = pprof.read(harness.folder / "spans.pb.gz")
    assert attribute == span_id
    assert labels_in(profile, "overlapping", "span_name") == {"second"}
    for key, value in {"span_id": span_id, "trace_id": trace_id, "span_name": "checkout"}.items():
        assert labels_in(profile, "inside", key) == {value}
        assert labels_in(profile, "outside", key) == {None}

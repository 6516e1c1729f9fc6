"""OTLP as an OpenTelemetry Collector wants it, and OpenTelemetry's variables."""

import gzip
from collections import Counter

import pprof
import processes
import pytest
import pythons
from harness import LIBRARY, preload, slow, workload
from receiver import OTLP_PATH, Answer, Authority, Receiver

BURN = [workload("burn"), "20"]
OTLP = ["--protocol", "otlp"]
STANDARD = [*OTLP, "--otlp-dialect", "opentelemetry"]
ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
PROFILES_ENDPOINT = "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT"
RESOURCE = {
    "OTEL_SERVICE_NAME": "shop",
    "OTEL_RESOURCE_ATTRIBUTES": "service.name=weaker, service.version=1%2C2,team=a+b,zone=us,",
}
HEADERS = {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=Basic%20c2VjcmV0==,x-team=a"}


@pytest.fixture
def collector():
    with Receiver(standard_path=OTLP_PATH) as running:
        yield running


def run(harness, *flags, command=BURN, **options):
    """The result's `total` is the CPU time in the file of the same run."""
    flags = [*flags, "-q", "-o", "run.pb.gz", "--stop-timeout", "50s"]
    result = harness.ringprof("run", *flags, "--", *command, **options)
    result.total = pprof.read(harness.folder / "run.pb.gz").total()
    return result


def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def protobuf(status, body):
    return Answer(status, headers={"Content-Type": "application/x-protobuf"}, body=body)


def test_time_processes_and_threads_follow_the_conventions(harness, collector):
    flags = [*STANDARD, "--server", collector.url, "--labels", "pid,thread_id,thread_name"]
    twice = ["sh", "-c", f"{BURN[0]} 100 & echo $!; {BURN[0]} 100 & echo $!; wait"]
    result = run(harness, *flags, "--rate", "200", command=twice)
    assert (collector.total(), result.stderr) == (result.total, "")
    burners = set()
    for push in collector.pushes:
        assert push.profile.sample_types == [push.profile.period_type] == [("cpu", "nanoseconds")]
        assert push.profile.period == 5_000_000
        assert push.labels.keys() == {"service.name", "process.pid"}
        for sample in push.profile.samples:
            if "burn_cpu" in sample.stack:
                burners.add(pid := push.labels["process.pid"])
                assert sample.labels == {"thread.id": pid, "thread.name": "burn"}
                assert sample.frames[sample.stack.index("burn_cpu")].system_name == "native"
    assert burners == set(map(int, result.stdout.split()))


def test_many_processes_share_a_request_and_keep_their_own_time_and_period(harness, collector):
    flags = [*STANDARD, "--server", collector.url, "--labels", "pid", "--interval", "1h"]
    script = f"for i in $(seq 300); do /bin/true; done; RINGPROF_RATE=200 {BURN[0]} 50; true"
    run(harness, *flags, command=["sh", "-c", script])
    wanted = Counter()
    for sample in pprof.read(harness.folder / "run.pb.gz").samples:
        wanted[int(sample.labels.get("pid", 0))] += sample.cpu
    sent, periods = Counter(), {}
    for push in collector.pushes:
        sent[pid := push.labels.get("process.pid", 0)] += push.profile.total()
        periods[pid] = push.profile.period
        assert not any(sample.labels for sample in push.profile.samples)
    assert sent == wanted
    assert len(sent) > 256 and len(collector.requests) <= 3
    assert Counter(periods.values())[5_000_000] == 1


@slow
def test_the_parts_of_a_split_profile_are_batched_only_up_to_the_size_limit(harness, collector):
    env = {"RINGPROF_PROTOCOL": "otlp", ENDPOINT: collector.url}
    harness.run([workload("push-shapes"), "wide", "shapes", "shape.pb.gz"], env=env)
    assert collector.total() == pprof.read(harness.folder / "shape.pb.gz").total()
    assert max(len(gzip.decompress(each.body)) for each in collector.requests) < 1.2 * 2**20


@pytest.mark.parametrize("shape", ["labels", "memory"])
def test_span_ids_without_trace_ids_stay_labels_and_memory_keeps_pprofs_types(
    harness, collector, shape
):
    env = {"RINGPROF_PROTOCOL": "otlp", ENDPOINT: collector.url}
    harness.run([workload("push-shapes"), shape, "shapes", "shape.pb.gz"], env=env)
    whole = pprof.read(harness.folder / "shape.pb.gz")
    assert {push.profile.period_type for push in collector.pushes} == {whole.period_type}
    for name in {name for name, _ in whole.sample_types} - {"samples"}:
        assert sum(s.values.get(name, 0) for s in collector.samples) == whole.total(name)
    assert any("span_id" in s.labels for s in collector.samples) == (shape == "labels")


def test_a_module_without_a_build_id_keeps_its_names(harness, collector):
    harness.run(["objcopy", "--remove-section", ".note.gnu.build-id", BURN[0], "no-id"])
    result = run(harness, *STANDARD, "--server", collector.url, command=["./no-id", "100"])
    assert collector.total() == result.total
    assert any("burn_cpu" in sample.stack for sample in collector.samples)


@pythons.unsanitized
def test_pythons_frames_have_their_type(harness, collector):
    script = "import time\ndef spin():\n while time.process_time() < 0.2: pass\nspin()"
    (harness.folder / "job.py").write_text(script)
    run(harness, *STANDARD, "--server", collector.url, command=[pythons.interpreter(), "job.py"])
    frames = [frame for sample in collector.samples for frame in sample.frames]
    assert {frame.system_name for frame in frames if frame.function == "spin"} == {"cpython"}


def test_the_variables_give_the_server_its_headers_and_the_resource(harness):
    authority = Authority(harness.folder / "authority")
    wanted = {"Authorization": "Basic c2VjcmV0==", "x-team": "b"}
    path = f"/base{OTLP_PATH}"
    with Receiver(standard_path=path, required_headers=wanted, tls=authority) as collector:
        env = {ENDPOINT: f"{collector.url}/base/", **RESOURCE, **HEADERS}
        env["OTEL_EXPORTER_OTLP_CERTIFICATE"] = authority.ca_file
        result = run(harness, *OTLP, "--tag", "zone=eu", "--header", "X-Team: b", env=env)
    assert collector.total() == result.total > 0
    resource = {"service.name": "shop", "service.version": "1,2", "team": "a+b", "zone": "eu"}
    assert all(push.labels == resource for push in collector.pushes)


@slow
def test_a_preloaded_program_and_its_children_have_one_name(harness, collector):
    env = {ENDPOINT: collector.url, "RINGPROF_PROTOCOL": "otlp", **RESOURCE, **preload(LIBRARY)}
    harness.run(["sh", "-c", f"{BURN[0]} 100; true"], env=env)
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    assert any("burn_cpu" in sample.stack for sample in collector.samples)
    assert {(s.labels["service.name"], s.labels["zone"]) for s in collector.samples} == {
        ("shop", "us")
    }


@pytest.mark.parametrize(
    "path", [OTLP_PATH, "/v1/profiles/", f"{OTLP_PATH}/a", f"/a{OTLP_PATH}/", "/"]
)
def test_the_profiles_endpoint_is_used_as_a_complete_url(harness, path):
    with Receiver(standard_path=path) as collector, Receiver() as traces:
        env = {PROFILES_ENDPOINT: collector.url + path, ENDPOINT: traces.url, **HEADERS}
        env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
        result = run(harness, *OTLP, env=env)
    assert (collector.total(), traces.requests) == (result.total, [])
    assert "Authorization" not in collector.requests[0].headers


@pytest.mark.parametrize("flags", [[], OTLP])
def test_a_server_url_may_have_the_path(harness, receiver, flags):
    result = run(harness, "--server", f"{receiver.url}{OTLP_PATH}/", *flags)
    assert receiver.total() == result.total > 0


@pytest.mark.parametrize(("flags", "disabled"), [([], "false"), (OTLP, "TRUE")])
def test_otel_variables_send_nothing_unless_otlp_is_chosen_and_enabled(
    harness, collector, flags, disabled
):
    env = {ENDPOINT: collector.url, PROFILES_ENDPOINT: collector.url, **RESOURCE}
    run(harness, *flags, env=env | {"OTEL_SDK_DISABLED": disabled})
    samples = pprof.read(harness.folder / "run.pb.gz").samples
    assert ({s.labels["service_name"] for s in samples}, collector.requests) == ({"burn"}, [])


@pytest.mark.parametrize("protocol", ["pyroscope", "otlp"])
def test_otel_variables_change_nothing_for_a_user_of_pyroscope(
    harness, receiver, collector, protocol
):
    env = {ENDPOINT: collector.url, "RINGPROF_PROTOCOL": protocol, **RESOURCE, **HEADERS}
    result = run(harness, "--server", receiver.url, env=env)
    assert (receiver.total(), collector.requests, result.stderr) == (result.total, [], "")
    labels = {"__name__": "process_cpu", "__delta__": "false", "service_name": "burn"}
    assert all(sample.labels == labels for sample in receiver.samples)
    assert not {"authorization", "x-team"} & set(map(str.lower, receiver.requests[0].headers))


@pytest.mark.parametrize("owner", ["this server", "another", "the traces' server", "unknown"])
def test_headers_go_only_to_the_server_that_they_were_set_for(harness, collector, owner):
    with Receiver() as other:
        env = {
            "this server": {ENDPOINT: collector.url},
            "another": {ENDPOINT: other.url, "OTEL_EXPORTER_OTLP_PROFILES_HEADERS": "x-team=c"},
            "the traces' server": {
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": other.url,
                PROFILES_ENDPOINT: collector.url,
            },
            "unknown": {},
        }[owner]
        run(harness, *STANDARD, "--server", collector.url, env=env | HEADERS)
    assert collector.requests[0].headers["x-team"] == ("a" if owner == "this server" else None)


def test_commands_that_send_nothing_ignore_a_grpc_endpoint(harness, collector, folder):
    env = {ENDPOINT: collector.url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", **RESOURCE}
    env["RINGPROF_PROTOCOL"] = "otlp"
    folder.serve("-o", "a.pb.gz")
    result = harness.ringprof("run", "--sidecar", folder.path, "--", *BURN, env=env)
    folder.finish()
    harness.ringprof("diff", "a.pb.gz", "a.pb.gz", env=env)
    samples = pprof.read(harness.folder / "a.pb.gz").samples
    assert {sample.labels["service_name"] for sample in samples} == {"shop"}
    assert (result.stderr, collector.requests) == ("", [])


def test_otel_variables_do_not_make_replay_push(harness, collector):
    run(harness, "-o", "run.rcap")
    env = {ENDPOINT: collector.url, "RINGPROF_PROTOCOL": "otlp"}
    harness.ringprof("replay", "run.rcap", "-o", "again.folded", env=env)
    assert collector.requests == []


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "not gRPC"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "hunter2", "key=value"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2%0D%0AHost: other", "line break"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "soon", "a time"),
        (ENDPOINT, "ftp://ann:hunter2@localhost", "scheme"),
    ],
)
def test_a_bad_variable_is_named(harness, collector, variable, value, words):
    env = {ENDPOINT: collector.url, variable: value}
    result = harness.ringprof("run", *OTLP, "--", "true", env=env, check=False)
    assert result.returncode == 2 and "hunter2" not in result.stderr
    assert variable in result.stderr and words in result.stderr


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (protobuf(400, b"\x08\x03" + field(2, b"bad index") + field(3, b"\0")), "400: bad index;"),
        (protobuf(500, b"\x08\x0d" + field(2, b"no exporter")), "500: no exporter;"),
        (protobuf(200, field(1, b"\x08\x01" + field(2, b"too old"))), "the profile: too old;"),
        (Answer(400, headers={"Content-Type": "text/plain"}, body=b"hi"), "400: hi;"),
    ],
    ids=["400", "500", "partial success", "text"],
)
def test_a_refusal_is_readable_counted_and_final(harness, answer, words):
    with Receiver(otherwise=answer) as receiver:
        result = run(harness, *OTLP, "--server", receiver.url)
    assert len(receiver.requests) == len({request.body for request in receiver.requests})
    assert words in result.stderr and "did not reach" in result.stderr


def test_statuses_that_the_specification_calls_retryable_are_retried(harness):
    script = [protobuf(status, b"\x08\x0e" + field(2, b"busy")) for status in (429, 503)]
    with Receiver(script, standard_path=OTLP_PATH) as collector:
        result = run(harness, *STANDARD, "--server", collector.url)
    assert collector.total() == result.total and "503: busy" in result.stderr


def test_pyroscopes_own_500_is_retried(harness):
    with Receiver([Answer(500, headers={"Content-Type": "text/plain"}, body=b"down")]) as receiver:
        result = run(harness, *OTLP, "--server", receiver.url)
    assert receiver.total() == result.total > 0


@pytest.mark.parametrize(
    ("body", "flags", "words"),
    [
        (field(1, field(2, b"use less")), [], "with a warning: use less"),
        (field(1, b""), [], "Set otlp-dialect"),
        (field(1, b""), ["--otlp-dialect", "pyroscope"], None),
    ],
    ids=["warning", "dialect unsaid", "dialect chosen"],
)
def test_a_servers_warning_is_logged_once_and_loses_nothing(harness, body, flags, words):
    with Receiver(otherwise=protobuf(200, body)) as receiver:
        flags = [*OTLP, *flags, "--server", receiver.url]
        result = run(harness, *flags, "--interval", "10ms", command=[BURN[0], "100"])
        assert len(result.stderr.splitlines()) == bool(words)
        if words:
            assert words in result.stderr
            assert words in harness.ringprof("doctor", *flags, check=False).stdout

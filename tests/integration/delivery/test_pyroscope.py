"""Round trips through the real Pyroscope whose URL is in RINGPROF_TEST_PYROSCOPE."""

import uuid

import pprof
import processes
import pytest
from exact_heaps import hoarder
from exporting import Folder
from harness import workload
from heap_profiles import allocator_environment, profile_heap
from memory_reports import KEEPER, needs_own_allocator
from processes import free_port
from real_pyroscope import PROFILE_TYPE, SERVER, flame_graph, needs_server, query, selector

pytestmark = needs_server


@pytest.fixture(autouse=True, params=["pyroscope", "otlp"])
def protocol(request, harness):
    harness.env["RINGPROF_PROTOCOL"] = request.param


@pytest.fixture
def app():
    return f"ringprof-test-{uuid.uuid4().hex}"


def names_once_stored(app, profile):
    """Waits for the server's total to equal the file's, and returns the server's names."""
    # A new server with its default storage says "none" for up to five minutes.
    processes.wait_until(lambda: flame_graph(app)[0] >= profile.total(), "the whole profile", 360)
    total, names = flame_graph(app)
    assert total == profile.total() > 0
    return names


def memory_period(harness):
    return "memory" if harness.env["RINGPROF_PROTOCOL"] == "otlp" else "space"


def expect_memory(harness, app, profile):
    """Checks each sample type's total against the file, and returns the names of what is in use."""
    for name, unit in profile.sample_types:
        kind, total = f"memory:{name}:{unit}:{memory_period(harness)}:bytes", profile.total(name)
        processes.wait_until(lambda k=kind, t=total: flame_graph(app, k)[0] >= t, kind, 240)
        stored, names = flame_graph(app, kind)
        assert stored == total > 0
    return names


def test_redis_under_load_matches_the_file_of_the_same_run(harness, app):
    port = free_port()
    flags = ["--server", SERVER, "--app", app, "--tag", "zone=eu", "--interval", "1s", "--quiet"]
    redis = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    server = harness.start_ringprof("run", *flags, "-o", "redis.pb.gz", "--", *redis)
    assert any("Ready to accept" in line for line in server.stdout)
    harness.run(["redis-benchmark", "-p", port, "-n", 200_000, "-P", 4, "-t", "set,get", "-q"])
    harness.run(["redis-cli", "-p", port, "shutdown", "nosave"])
    _, errors = server.communicate()
    assert (server.returncode, errors) == (0, "")

    profile = pprof.read(harness.folder / "redis.pb.gz")
    names = names_once_stored(app, profile)
    assert {"main", "aeMain", "processCommand"} <= profile.function_names() <= names
    assert flame_graph(app, zone="eu")[0] == profile.total()
    assert flame_graph(app, zone="us")[0] == 0
    assert query("LabelValues", name="zone", matchers=[selector(app)])["names"] == ["eu"]


def push_shape(harness, app, shape):
    command = [workload("push-shapes"), shape, app, "shape.pb.gz"]
    harness.run(command, env={"RINGPROF_SERVER": SERVER})
    return names_once_stored(app, pprof.read(harness.folder / "shape.pb.gz"))


def test_the_parts_of_a_split_profile_all_count(harness, app):
    assert {"root_0", "leaf_0", "leaf_16999"} <= push_shape(harness, app, "wide")


def test_many_stacks_through_many_modules_pass_the_rate_limit(harness, app):
    assert "step_4" in push_shape(harness, app, "modules")


def test_dotted_names_can_be_queried_as_given(harness, app):
    flags = ["--server", SERVER, "--app", app, "--tag", "k8s.pod.name=web-1", "--tag", "a-b=c"]
    if harness.env["RINGPROF_PROTOCOL"] == "pyroscope":
        flags += ["--label-names", "as-given"]
    harness.ringprof("run", *flags, "-o", "p.pb.gz", "--", workload("burn"), 100)
    profile = pprof.read(harness.folder / "p.pb.gz")
    names_once_stored(app, profile)
    assert flame_graph(app, **{"k8s.pod.name": "web-1", "a-b": "c"})[0] == profile.total()
    assert flame_graph(app, k8s_pod_name="web-1")[0] == 0


def test_opentelemetrys_dialect_is_exact_under_a_type_of_its_own(harness, app):
    flags = ["--server", SERVER, "--protocol", "otlp", "--otlp-dialect", "opentelemetry"]
    flags += ["--app", app, "--labels", "pid,thread_id", "-o", "p.pb.gz"]
    several = f"for i in $(seq 20); do {workload('burn')} 10; done"
    harness.ringprof("run", *flags, "--", "sh", "-c", several)
    kind = "cpu:cpu:nanoseconds:cpu:nanoseconds"
    total = pprof.read(harness.folder / "p.pb.gz").total()
    processes.wait_until(lambda: flame_graph(app, kind)[0] >= total, kind, 240)
    assert flame_graph(app, kind)[0] == total > 0


def test_a_deep_stack_keeps_its_leaf(harness, app):
    assert {"level_0", "[truncated]"} <= push_shape(harness, app, "deep")


def test_odd_labels_can_be_queried(harness, app):
    harness.env["RINGPROF_LABEL_NAMES"] = "sanitized"
    push_shape(harness, app, "labels")
    for labels in (
        {"http_route_2": '/a "b"\n'},
        {"tag___name__": "memory", "tag_profile_id": "42"},
        {"long": "v" * 2048},
        {"key24": "v"},
    ):
        assert flame_graph(app, **labels)[0] == 10**7, labels
    answer = query(
        "SelectMergeSpanProfile",
        profileTypeID=PROFILE_TYPE,
        labelSelector=selector(app),
        spanSelector=["00112233445566ff"],
    )
    assert int(answer["flamegraph"]["total"]) == 10**7


def test_the_doctors_probe_is_accepted(harness):
    assert SERVER in harness.ringprof("doctor", "--server", SERVER).stdout


def test_wall_time_and_memory_arrive_under_their_own_types(harness, app):
    folder = Folder(harness)
    folder.serve("--server", SERVER, "--interval", "20m", "-o", "p.pb.gz")
    host = hoarder(folder, "heap,wall", app)
    for order in ("keep 5", "churn 70", "churn 7", "release 2", "nap 100"):
        host.do(order)
        assert folder.ask() == ""
    host.end()
    assert folder.finish() == ""

    period = memory_period(harness)
    expected = {
        "wall:wall:nanoseconds:wall:nanoseconds": pprof.read(harness.folder / "p.pb.gz").total(
            "wall"
        ),
        f"memory:alloc_objects:count:{period}:bytes": 82,
        f"memory:alloc_space:bytes:{period}:bytes": 82_000,
        f"memory:inuse_objects:count:{period}:bytes": 3,
        f"memory:inuse_space:bytes:{period}:bytes": 3000,
    }

    def totals():
        return {name: flame_graph(app, name)[0] for name in expected}

    processes.wait_until(
        lambda: all(total >= expected[name] for name, total in totals().items()), "every type", 240
    )
    assert totals() == expected
    assert "keep_blocks" in flame_graph(app, f"memory:inuse_space:bytes:{period}:bytes")[1]


def test_the_parts_of_a_split_memory_profile_all_count(harness, app):
    command = [workload("push-shapes"), "memory", app, "shape.pb.gz"]
    harness.run(command, env={"RINGPROF_SERVER": SERVER})
    assert "leaf_16999" in expect_memory(harness, app, pprof.read(harness.folder / "shape.pb.gz"))


@needs_own_allocator
def test_jemallocs_profile_matches_the_file_of_the_same_run(harness, app):
    flags = ["--heap-backend", "jemalloc", "--server", SERVER, "--app", app, "--interval", "20m"]
    env = {**allocator_environment("jemalloc"), "MALLOC_CONF": "prof_accum:true"}
    orders = "keep 30 4096\nringprof_flush\nchurn 70 1024\n"
    result = profile_heap(harness, [KEEPER], flags=flags, input=orders, env=env)
    assert "kept_block" in expect_memory(harness, app, result.profile)

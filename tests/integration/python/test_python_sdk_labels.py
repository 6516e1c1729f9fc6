"""Queries that were written for pyroscope-io find the same labels."""

import uuid

import processes
import pythons
import real_pyroscope
import sdk_labels
from pythons import interpreter, labels_in
from receiver import Receiver
from sdk_labels import POD

pytestmark = pythons.unsanitized
PROGRAM = f"""
import platform, sys, ringprof, work
assert ringprof.configure(tags={{"{POD}": "web-1"}}, settings={{"label_names": sys.argv[1]}})
work.spin(70)
print(platform.python_version(), ringprof.__version__)
ringprof.shutdown()
"""
PLAIN = "import ringprof, work; assert ringprof.configure(); work.spin(50); ringprof.shutdown()"


def push(harness, command, **variables):
    with Receiver() as server:
        env = {**pythons.environment(), "RINGPROF_SERVER": server.url, **variables}
        result = harness.run(command, env=env)
        assert result.stderr == ""
        return server, result.stdout.split()


@sdk_labels.each_choice
def test_label_names_are_sent_as_given_by_default(harness, variable, option, name):
    command = [interpreter(), "-c", PROGRAM, option]
    server, (python, own) = push(harness, command, RINGPROF_LABEL_NAMES=variable)
    added = {
        "process.runtime.name": "cpython",
        "process.runtime.version": python,
        "otel.scope.name": "com.grafana.pyroscope/python",
        "otel.scope.version": own,
    }
    sdk_labels.check(server.samples, name, added)


def test_the_users_tags_win_and_a_spawned_worker_has_the_same(harness):
    code = """if True:
        import multiprocessing, ringprof, work
        ringprof.configure(tags={"otel.scope.name": "mine"})
        worker = multiprocessing.get_context("spawn").Process(target=work.spin, args=[70])
        worker.start(), worker.join(), ringprof.shutdown()
    """
    server, _ = push(harness, [interpreter(), "-c", code], RINGPROF_TAGS="otel.scope.version=7")
    assert labels_in(server, "spin", "otel.scope.name") == {"mine"}
    assert labels_in(server, "spin", "otel.scope.version") == {"7"}
    assert labels_in(server, "spin", "process.runtime.name") == {"cpython"}


@sdk_labels.each_full_set
def test_the_added_labels_take_no_room_from_the_users(harness, tags):
    sdk_labels.check_room(harness, [interpreter(), "-c", PLAIN], pythons.environment(), tags)


@sdk_labels.each_destination
def test_the_default_server_is_used_only_without_another_destination(harness, given):
    command = [interpreter(), "-c", PLAIN]
    sdk_labels.check_default_server(harness, command, pythons.environment(), given)


def test_under_ringprof_run_label_names_are_sanitized_by_default(harness):
    with Receiver() as server:
        command = ["run", "--server", server.url, "--", interpreter(), "-c", PROGRAM, ""]
        harness.ringprof(*command, env=pythons.environment(has_package=False))
    assert labels_in(server, "spin", "k8s_pod_name") == {"web-1"}


@real_pyroscope.needs_server
def test_a_dotted_name_reaches_a_real_pyroscope(harness):
    app = f"ringprof-test-{uuid.uuid4().hex}"
    env = {**pythons.environment(), "RINGPROF_SERVER": real_pyroscope.SERVER, "RINGPROF_APP": app}
    assert harness.run([interpreter(), "-c", PROGRAM, ""], env=env).stderr == ""
    query = {POD: "web-1", "process.runtime.name": "cpython"}
    processes.wait_until(
        lambda: "spin" in real_pyroscope.flame_graph(app, **query)[1], "the profile", 240
    )

"""Checks of labels and destinations that the Python, Ruby and Rust SDK calls must all pass."""

import pytest
from receiver import OTLP_PATH, PUSH_PATH, Receiver

POD = "k8s.pod.name"

# The variable RINGPROF_LABEL_NAMES, the option, and the name under which the tag arrives.
each_choice = pytest.mark.parametrize(
    ("variable", "option", "name"),
    [
        (None, "", POD),
        (' "" ', "", POD),
        ("sanitized", "", "k8s_pod_name"),
        (None, "sanitized", "k8s_pod_name"),
        ("sanitized", "as-given", POD),
    ],
)


def check(samples, name, added):
    """Checks that every sample has the pod's tag under `name`, and the SDK's labels to match."""
    wanted = {POD: "web-1", **added}
    if name != POD:
        wanted = {key.replace(".", "_"): value for key, value in wanted.items()}
    assert samples
    for sample in samples:
        assert wanted.items() <= sample.labels.items()


# Tag sets that already reach a limit before the SDK adds its labels: labels a sample, total bytes,
# and the length of the tag list.
each_full_set = pytest.mark.parametrize(
    "tags",
    [
        {f"t{number:02}": "v" for number in range(27)},
        {f"t{number}": "v" * 500 for number in range(4)},
        {f"t{number:02}": "v" for number in range(64)},
        {"parent.process.runtime.name": "x"},
    ],
    ids=["27", "long", "64", "a longer name"],
)


def check_room(harness, command, env, tags):
    """Checks that the SDK adds its labels only where the user's tags leave room."""
    with Receiver() as server:
        variable = ",".join(f"{key}={value}" for key, value in tags.items())
        harness.run(command, env={**env, "RINGPROF_SERVER": server.url, "RINGPROF_TAGS": variable})
    assert server.samples
    for sample in server.samples:
        assert dict(list(tags.items())[:27]).items() <= sample.labels.items()
        assert ("process.runtime.name" in sample.labels) == (len(tags) == 1)


each_destination = pytest.mark.parametrize("given", ["none", "output", "pyroscope", "otel"])


def check_default_server(harness, command, env, given):
    """Checks that the default server is used only when no destination is given.

    A mock proxy receives requests for localhost, so nothing goes to a real port.
    """
    with Receiver() as proxy, Receiver(standard_path=OTLP_PATH if given == "otel" else None) as own:
        variables = {
            "none": {},
            "output": {"RINGPROF_OUTPUT": "a.pb.gz"},
            "pyroscope": {"PYROSCOPE_SERVER_ADDRESS": own.url},
            "otel": {"RINGPROF_PROTOCOL": "otlp", "OTEL_EXPORTER_OTLP_ENDPOINT": own.url},
        }[given]
        routes = {"http_proxy": proxy.url, "no_proxy": "127.0.0.1"}
        harness.run(command, env=env | routes | variables)
    default = {f"http://localhost:4040{PUSH_PATH}"} if given == "none" else set()
    assert {request.path for request in proxy.requests} == default
    assert (own.total() > 0) == (given in ("pyroscope", "otel"))

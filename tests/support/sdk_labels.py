"""How tags are named through the bindings' SDK calls, which all three must do alike."""

import pytest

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
    """Every sample has the pod's tag under that name, and the SDK's own labels named likewise."""
    wanted = {POD: "web-1", **added}
    if name != POD:
        wanted = {key.replace(".", "_"): value for key, value in wanted.items()}
    assert samples
    for sample in samples:
        assert wanted.items() <= sample.labels.items()

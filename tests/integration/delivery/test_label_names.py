"""`label-names`: what a tag is called when it reaches the server."""

import pytest
from harness import workload
from receiver import Receiver

SPAN = "00112233445566ff"
SANITIZED = {
    "k8s.pod.name": "k8s_pod_name",
    "team-name": "team_name",
    "2xx": "tag_2xx",
    "région": "r_gion",
    "zone": "zone",
}
RESERVED = {"__name__": "tag___name__", "profile_id": "tag_profile_id", "span_id": "tag_span_id"}


def labels_of_a_run(harness, tags, flags):
    with Receiver() as receiver:
        flags = [*flags, *(f"--tag={key}={value}" for key, value in tags.items())]
        flags += ["--server", receiver.url, "--app", "shop", "--stop-timeout", "50s"]
        harness.ringprof("run", *flags, "--", workload("burn"), "20")
    [labels] = {frozenset(sample.labels.items()) for sample in receiver.samples}
    labels = dict(labels)
    own = [labels.pop(name) for name in ("__name__", "__delta__", "service_name")]
    assert own == ["process_cpu", "false", "shop"]
    return labels


@pytest.mark.parametrize(
    ("protocol", "form", "is_kept"),
    [
        ("pyroscope", None, False),
        ("pyroscope", "as-given", True),
        ("otlp", None, True),
        ("otlp", "sanitized", False),
    ],
)
def test_names_follow_the_setting_and_reserved_ones_never_arrive(harness, protocol, form, is_kept):
    tags = {key: f"of {key}" for key in [*SANITIZED, *RESERVED, "service.name"]}
    flags = ["--protocol", protocol, *(["--label-names", form] if form else [])]
    renamed = RESERVED | ({} if is_kept else SANITIZED)
    if protocol == "otlp" or not is_kept:
        renamed["service.name"] = "tag_service_name"
    expected = {renamed.get(key, key): value for key, value in tags.items()}
    assert labels_of_a_run(harness, tags, flags) == expected


def test_with_as_given_names_profile_id_becomes_span_id(harness):
    flags = ["--label-names", "as-given"]
    assert labels_of_a_run(harness, {"profile_id": SPAN}, flags) == {"span_id": SPAN}

"""What can be checked of docs/deploy without a container engine or a running systemd."""

import re
import shutil
from typing import Any

import processes
import pytest
import sidecars
import yaml
from exporting import Folder
from harness import EXPORTER, LIBRARY, SOURCE, Harness, preload, workload
from receiver import Receiver

DEPLOY = SOURCE / "docs/deploy"


def assert_serves(harness, arguments, places):
    """Checks that the exporter serves with these arguments.

    The folders in `places` are moved under the test's folder, and the server is a local mock.
    """
    with Receiver() as receiver:
        for place in places:
            (harness.folder / place[1:]).mkdir(parents=True)
            arguments = [word.replace(place, f"{harness.folder}{place}") for word in arguments]
        arguments = [re.sub(r"http://\S+", receiver.url, word) for word in arguments]
        exporter = harness.start([EXPORTER, *arguments], env={"RINGPROF_SERVER": receiver.url})
        path = harness.folder / places[0][1:] / "hosts.sock"
        processes.wait_until(lambda: sidecars.listens(path), "the exporter to listen")
        exporter.terminate()
        assert exporter.communicate()[1] == "" and exporter.returncode == 0


def test_the_manifest_fits_the_image_and_the_exporter(harness):
    pod = yaml.safe_load((DEPLOY / "kubernetes.yaml").read_text())["spec"]["template"]["spec"]
    volumes = {volume["name"] for volume in pod["volumes"]}
    for container in pod["initContainers"] + pod["containers"]:
        assert {mount["name"] for mount in container["volumeMounts"]} <= volumes
    entry = yaml.safe_load(re.search(r"ENTRYPOINT (.*)", (DEPLOY / "Dockerfile").read_text())[1])
    assert {"name": "RINGPROF_SIDECAR", "value": entry[-1]} in pod["containers"][0]["env"]
    assert_serves(harness, entry[1:] + pod["initContainers"][1]["args"], ["/rings", "/spool"])


def test_the_manifest_puts_the_rings_in_a_folder_of_the_exporters_user(harness):
    pod = yaml.safe_load((DEPLOY / "kubernetes.yaml").read_text())["spec"]["template"]["spec"]
    prepare, exporter = pod["initContainers"]
    assert prepare["image"] == exporter["image"]
    *shell, script = prepare["command"]
    for mount in prepare["volumeMounts"]:
        (harness.folder / mount["name"]).mkdir()
        script = script.replace(f" {mount['mountPath']}/", f" {mount['name']}/")
    harness.run([*shell, script.replace("/usr/local/lib/", f"{LIBRARY.parent}/")])
    for container in [exporter, *pod["containers"]]:
        [mount] = [mount for mount in container["volumeMounts"] if mount["name"] == "rings"]
        assert (harness.folder / "rings" / mount["subPath"]).stat().st_mode & 0o7777 == 0o3777


def test_the_unit_is_valid_and_its_command_runs(harness):
    text = (DEPLOY / "ringprof-exporter.service").read_text()
    program, *arguments = re.search(r"ExecStart=(.*)", text)[1].split()
    assert_serves(harness, arguments, ["/run/ringprof", "/var/lib/ringprof"])
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    unit = harness.folder / "ringprof-exporter.service"
    unit.write_text(text.replace(f"ExecStart={program}", f"ExecStart={EXPORTER}"))
    result = harness.run(["systemd-analyze", "verify", unit])
    assert unit.name not in result.stdout + result.stderr


def test_the_unit_preloads_a_name_that_the_loader_finds_in_any_library_folder(
    harness: Harness, folder: Folder
) -> None:
    text = (DEPLOY / "ringprof-exporter.service").read_text()
    [name] = re.findall(r"LD_PRELOAD=(\S+)", text)
    assert "/" not in name, "each way of installing has its own folder"
    env = {**preload(name), "LD_LIBRARY_PATH": LIBRARY.parent, "RINGPROF_SIDECAR": folder.path}
    assert harness.run([workload("burn"), "1"], env=env).stderr == ""
    assert len(folder.rings()) == 1


def manifest_pod() -> dict[str, Any]:
    return yaml.safe_load((DEPLOY / "kubernetes.yaml").read_text())["spec"]["template"]["spec"]


def test_the_manifest_pins_its_images_and_ours_is_the_one_that_the_dockerfile_builds(
    harness: Harness,
) -> None:
    pod = manifest_pod()
    ours = "ringprof:" + harness.run([EXPORTER, "--version"]).stdout.split()[-1]
    assert f" -t {ours} " in (DEPLOY / "Dockerfile").read_text()
    assert {container["image"] for container in pod["initContainers"]} == {ours}
    for container in pod["containers"]:
        assert container["image"].partition(":")[2] not in ("", "latest")


def test_the_manifest_meets_the_restricted_pod_security_standard() -> None:
    """Uses allow-lists of fields, so that any new field must be checked against the standard."""
    pod = manifest_pod()
    assert set(pod) <= {"securityContext", "volumes", "initContainers", "containers"}
    assert all(set(volume) == {"name", "emptyDir"} for volume in pod["volumes"])
    free = {"name", "image", "command", "args", "env", "resources", "restartPolicy", "volumeMounts"}
    for container in pod["initContainers"] + pod["containers"]:
        assert set(container) - free == {"securityContext"}, container["name"]
        rights = pod["securityContext"] | container["securityContext"]
        assert rights.pop("runAsUser", None) != 0
        for name in ("fsGroup", "readOnlyRootFilesystem"):
            rights.pop(name, None)
        assert rights == {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }, container["name"]

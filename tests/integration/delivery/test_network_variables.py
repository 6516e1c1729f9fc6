"""The variables for certificates and proxies that the SDKs obey."""

import os
import shutil

import pytest
from harness import LIBRARY, preload, workload
from proxy import Proxy
from receiver import Authority, Receiver


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def other_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"))


def push(harness, receiver, env, *flags):
    flags = ["-q", "--server", receiver.url, "--stop-timeout", "50s", *flags]
    result = harness.ringprof("run", *flags, "--", workload("burn"), 10, env=env)
    assert receiver.total() > 0
    return result.stderr


def doctor(harness, receiver, env, *flags):
    result = harness.ringprof("doctor", "--server", receiver.url, *flags, env=env, check=False)
    return result.stdout + result.stderr


@pytest.mark.parametrize("place", ["file", "folder", "file beside a folder", "second folder"])
def test_a_private_authority_is_trusted(harness, authority, other_authority, place):
    # The certificate has a plain name, not a hash, and sits among files that are not certificates.
    folder = shutil.copytree(authority.ca_file.parent, harness.folder / "certificates")
    (folder / "cut.pem").write_text(other_authority.ca_file.read_text()[:200])
    os.mkfifo(folder / "pipe")
    other = other_authority.ca_file.parent
    env = {
        "file": {"SSL_CERT_FILE": authority.ca_file},
        "folder": {"SSL_CERT_DIR": folder, "SSL_CERT_FILE": other_authority.ca_file},
        "file beside a folder": {"SSL_CERT_FILE": authority.ca_file, "SSL_CERT_DIR": other},
        "second folder": {"SSL_CERT_DIR": f"{other}::{folder.name}", "SSL_CERT_FILE": ""},
    }[place]
    with Receiver(tls=authority) as receiver:
        assert push(harness, receiver, env) == ""


def test_a_relative_certificate_path_works_for_a_sidecar_and_an_embedded_exporter(
    harness, folder, authority
):
    shutil.copy(authority.ca_file, harness.folder / "ca.pem")
    env = {"SSL_CERT_FILE": "ca.pem"}
    with Receiver(tls=authority) as receiver:
        folder.host().do("write 1")
        folder.serve("--server", receiver.url, env=env)
        assert folder.finish() == "" and receiver.total() > 0
    with Receiver(tls=authority) as receiver:
        env |= {"RINGPROF_SERVER": receiver.url, "RINGPROF_INTERVAL": "50ms", **preload(LIBRARY)}
        harness.start([workload("burn"), 60_000], env=env)
        receiver.wait_for(lambda: receiver.pushes)


def test_doctor_trusts_the_same_certificates_and_ca_file_wins(harness, authority, other_authority):
    env = {"SSL_CERT_FILE": authority.ca_file, "SSL_CERT_DIR": authority.ca_file.parent}
    with Receiver(tls=authority) as receiver:
        assert "not trusted" in doctor(harness, receiver, env, "--ca-file", other_authority.ca_file)
        assert "not trusted" in doctor(
            harness, receiver, {"SSL_CERT_DIR": other_authority.ca_file.parent}
        )
        assert not receiver.requests
        assert "accepts our requests" in doctor(harness, receiver, env)


def test_a_missing_path_is_named_and_the_other_paths_are_still_used(harness, authority):
    env = {"SSL_CERT_FILE": "gone.pem", "SSL_CERT_DIR": f"lost:{authority.ca_file.parent}"}
    with Receiver(tls=authority) as receiver:
        said = push(harness, receiver, env)
    assert (
        f"SSL_CERT_FILE: can't read {harness.folder}/gone.pem" in said
        and "lost in SSL_CERT_DIR" in said
    )


@pytest.mark.parametrize("name", ["/dev/null", ".", "ca.key"])
def test_a_file_without_certificates_is_named_and_skipped(harness, authority, name):
    folder = authority.ca_file.parent
    with Receiver(tls=authority) as receiver:
        said = push(harness, receiver, {"SSL_CERT_FILE": folder / name, "SSL_CERT_DIR": folder})
        assert f"ignoring SSL_CERT_FILE: {folder / name} is not a file of PEM" in said
        # The system's certificates are used, which don't have this authority.
        assert "not trusted" in doctor(harness, receiver, {"SSL_CERT_FILE": folder / name})


@pytest.mark.parametrize(
    ("variable", "others", "is_tls", "is_proxied"),
    [
        ("HTTP_PROXY", {}, False, True),
        ("HTTP_PROXY", {"NO_PROXY": "example.invalid, 127.0.0.1"}, False, False),
        ("HTTP_PROXY", {"REQUEST_METHOD": "GET"}, False, False),
        ("HTTP_PROXY", {}, True, False),
        ("HTTPS_PROXY", {}, True, True),
        ("HTTPS_PROXY", {"NO_PROXY": "*"}, True, False),
    ],
)
def test_a_proxy_variable_applies_only_to_its_own_scheme(
    harness, authority, variable, others, is_tls, is_proxied
):
    with Receiver(tls=authority if is_tls else None) as receiver, Proxy(receiver.port) as proxy:
        env = {variable: proxy.address, "SSL_CERT_FILE": authority.ca_file, **others}
        push(harness, receiver, env)
    assert bool(proxy.heads) == is_proxied


def test_the_flag_and_the_lowercase_variable_win(harness, receiver):
    with Proxy(receiver.port) as chosen, Proxy(receiver.port) as other:
        doctor(harness, receiver, {"HTTP_PROXY": other.address, "http_proxy": chosen.address})
        doctor(harness, receiver, {"HTTP_PROXY": other.address}, "--proxy", chosen.address)
    assert (len(chosen.heads), other.heads) == (2, [])


def test_a_failure_names_the_variable_but_not_its_password(harness, receiver):
    said = doctor(harness, receiver, {"HTTP_PROXY": "http://bob:hunter2@127.0.0.1:bad"})
    assert "HTTP_PROXY is set" in said and "hunter2" not in said

"""A sidecar works across namespaces and users, and never uses its own rights for a host."""

import os
import shutil
import socket

import processes
import pytest
import sidecars
from harness import needs_root, unshare, workload
from sidecars import (
    ALICE,
    BOB,
    EXPORTER_USER,
    as_user,
    connect,
    functions,
    message,
    sidecar_fixture,  # noqa: F401 (a fixture)
)
from symbols import build_id

OLD, NEW = (workload(f"exporter/plugin-host-{release}-sha1") for release in ("old", "new"))


def send_files(sidecar, ring, *files):
    """Sends each descriptor to the sidecar as the ring's first module, which is the program."""
    with connect(sidecar.path / "hosts.sock") as peer:
        for fd in files:
            socket.send_fds(peer, [message(sidecars.FILES, 1, ring, [1])], [fd])
            os.close(fd)


def ring_left_by(sidecar, program, prefix=(), **settings):
    """Runs a host to its end and returns its ring. With no exporter running, it sends no files."""
    before = set(sidecar.rings())
    host = sidecar.host([program], prefix, **settings)
    host.do("burn")
    host.end()
    (ring,) = set(sidecar.rings()) - before
    return ring


def running_host_that_sends_no_files(sidecar, program):
    host = sidecar.host([program], helper_thread="off")
    return host, sidecar.rings()[0]


def test_two_hosts_that_are_both_pid_1_with_different_programs_at_one_path(sidecar):
    is_root = os.geteuid() == 0
    place = sidecar.public / "root"
    place.mkdir()
    script = 'mount -t tmpfs tmpfs "$0"; cp "$1" "$0/app"; shift; exec "$@"'
    hosts = []
    for app, program, user in (("one", OLD, ALICE), ("two", NEW, BOB)):
        prefix = [*unshare("--pid", "--fork", "--mount-proc"), "sh", "-ec", script, place, program]
        prefix += as_user(user) if is_root else []
        hosts.append(sidecar.host([place / "app"], prefix, app=app, labels="pid", tags=f"n={app}"))
        hosts[-1].do("burn")

    # Later than the hosts, unprivileged, and in namespaces of its own.
    own = ["--pid", "--fork", "--mount-proc"]
    sidecar.serve(prefix=[*unshare(*own), *(as_user(EXPORTER_USER) if is_root else [])])
    sidecar.flush()
    for host in hosts:
        host.end()
    sidecar.flush()
    assert sidecar.rings() == [] and not (place / "app").exists()
    profile = sidecars.pprof.read(sidecar.output)
    assert {"burn_in_old", "burn_in_new"} & functions(profile, "one") == {"burn_in_old"}
    assert {"burn_in_old", "burn_in_new"} & functions(profile, "two") == {"burn_in_new"}
    labels = {(s.labels["service_name"], s.labels["n"], s.labels["pid"]) for s in profile.samples}
    assert labels == {("one", "one", "1"), ("two", "two", "1")}


def test_an_exporter_in_a_user_namespace_of_its_own(harness, sidecar):
    prefix = [*(as_user(EXPORTER_USER) if os.geteuid() == 0 else []), "unshare", "--map-root-user"]
    if harness.run([*prefix, "true"], check=False, cwd="/").returncode:
        pytest.skip("this machine does not allow user namespaces")
    sidecar.serve(prefix=prefix)
    host = sidecar.host([OLD])
    host.do("burn")
    host.end()
    assert "burn_in_old" in functions(sidecar.finish())


@needs_root
def test_users_outside_the_group_get_nothing(harness, sidecar):
    sidecar.path.chmod(0o3777)
    sidecar.serve(prefix=as_user(EXPORTER_USER))
    host = sidecar.host([sidecar.publish(OLD)], as_user(ALICE, group=ALICE))
    host.do("burn")
    (ring,) = sidecar.rings()
    for path in (ring, ring.with_suffix(".sock")):
        check = ["sh", "-c", 'test -r "$0" || test -w "$0"', path]
        assert harness.run([*as_user(BOB, group=BOB), *check], check=False, cwd="/").returncode == 1
    host.end()
    assert "burn_in_old" in functions(sidecar.finish())
    assert sidecar.rings() == []


@needs_root
def test_a_sticky_folder_is_reported_once(sidecar):
    os.chown(sidecar.path, 0, -1)
    sidecar.path.chmod(0o3770)
    for _ in range(2):
        ring_left_by(sidecar, sidecar.publish(OLD), as_user(ALICE))
    sidecar.serve(prefix=as_user(EXPORTER_USER))
    sidecar.flush()
    assert sidecar.finish().total() == pytest.approx(400e6, rel=0.25)
    assert sidecar.messages.count("sticky") == 1


def test_a_path_in_a_ring_is_not_opened(sidecar):
    ring_left_by(sidecar, sidecar.publish(OLD, "app"))
    sidecar.serve()
    names = functions(sidecar.finish())
    assert "burn_in_old" not in names and any(name.startswith("app+0x") for name in names)


@pytest.mark.parametrize("mode", [0o644, 0o600])
def test_a_claimed_build_id_finds_only_debug_files_that_anyone_may_read(sidecar, mode):
    digits = build_id(OLD)
    folder = sidecar.public / "debug/.build-id" / digits[:2]
    folder.mkdir(parents=True)
    for step in (folder, *folder.parents[:2]):
        step.chmod(0o755)
    shutil.copy(OLD, folder / f"{digits[2:]}.debug")
    (folder / f"{digits[2:]}.debug").chmod(mode)
    ring_left_by(sidecar, OLD)
    sidecar.serve("--debug-path", sidecar.public / "debug")
    assert ("burn_in_old" in functions(sidecar.finish())) == (mode == 0o644)


def test_a_forged_build_id_does_not_poison_another_hosts_names(sidecar):
    forged = sidecar.publish(NEW, "forged")
    true_id, forged_id = (bytes.fromhex(build_id(path)) for path in (NEW, OLD))
    forged.write_bytes(forged.read_bytes().replace(true_id, forged_id))
    sidecar.serve()
    for app, program in (("forger", forged), ("honest", OLD)):
        sidecar.host([program], app=app).do("burn")
        sidecar.flush()
    profile = sidecar.finish()
    assert "burn_in_new" in functions(profile, "forger")
    assert {"burn_in_old", "burn_in_new"} & functions(profile, "honest") == {"burn_in_old"}


@needs_root
def test_names_and_sent_files_do_not_cross_users(sidecar):
    program = sidecar.publish(OLD)
    bobs = sidecar.host([program], as_user(BOB), app="bob", helper_thread="off")
    (bobs_ring,) = sidecar.rings()
    sidecar.serve()
    sidecar.host([program], as_user(ALICE), app="alice").do("burn")
    send_files(sidecar, bobs_ring, os.open(program, os.O_RDONLY))
    sidecar.flush()
    bobs.do("burn")
    profile = sidecar.finish()
    assert "burn_in_old" in functions(profile, "alice") - functions(profile, "bob")


def test_only_readable_regular_files_are_taken(sidecar):
    program = sidecar.publish(OLD)
    host, ring = running_host_that_sends_no_files(sidecar, program)
    sidecar.serve()
    reading, writing = os.pipe()
    unfit = [(program, os.O_PATH), ("/dev/zero", 0), ("/proc/self/maps", 0), (sidecar.public, 0)]
    send_files(sidecar, ring, reading, *(os.open(path, flags) for path, flags in unfit))
    host.do("burn")
    sidecar.flush()
    os.close(writing)
    assert "burn_in_old" not in functions(sidecars.pprof.read(sidecar.output))
    send_files(sidecar, ring, os.open(program, os.O_RDONLY))
    host.do("burn")
    assert "burn_in_old" in functions(sidecar.finish())


def test_a_link_in_place_of_a_hosts_socket_is_not_followed(sidecar):
    host, ring = running_host_that_sends_no_files(sidecar, OLD)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as bystander:
        bystander.bind(str(sidecar.public / "bystander"))
        bystander.listen()
        bystander.setblocking(False)
        ring.with_suffix(".sock").symlink_to(sidecar.public / "bystander")
        host.do("burn")
        sidecar.serve("--log-level", "debug")
        sidecar.flush()
        sidecar.finish()
        assert "can't ask" in sidecar.messages
        with pytest.raises(BlockingIOError):
            bystander.accept()


def test_bad_files_are_set_aside_and_the_others_go_on(sidecar):
    whole = ring_left_by(sidecar, OLD, app="victim")
    image = whole.read_bytes()
    (sidecar.path / "cut.ring").write_bytes(image[:5000])
    (sidecar.path / "noise.ring").write_bytes(image[:64] + os.urandom(100_000))
    with (sidecar.path / "huge.ring").open("wb") as huge:
        huge.write(image[:5000])
        huge.truncate(1 << 40)
    os.mkfifo(sidecar.path / "fifo.ring")
    (sidecar.path / "device.ring").symlink_to("/dev/zero")
    (sidecar.path / "link.ring").symlink_to(shutil.move(whole, sidecar.public / "elsewhere"))
    (sidecar.path / "folder.ring").mkdir()
    sidecar.serve()
    sidecar.flush()
    for number in range(5000):
        (sidecar.path / f"flood-{number}.ring").touch()
    host = sidecar.host([NEW], app="good")
    host.do("burn")
    host.end()
    processes.wait_until(lambda: len(sidecar.rings()) < 4200, "the flood to be cut down")
    profile = sidecar.finish()
    assert {sample.labels["service_name"] for sample in profile.samples} == {"good"}
    assert "burn_in_new" in functions(profile) and "[lost]" not in functions(profile)
    for name in ("cut", "noise", "huge", "fifo", "device", "link", "folder"):
        assert f"/{name}.ring: " in sidecar.messages
    assert sidecar.messages.count("\n") < 30

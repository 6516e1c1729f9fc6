"""Near a resource limit, a host gets as much as when unprofiled. The profiler yields and warns."""

import errno
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import pprof
import pytest
from harness import ASAN_RUNTIME, EXPORTER, needs_root, workload
from hosts import MS, about_ms, reported
from processes import wait_until
from sidecars import RESUME, SET_RATE, call, connect, listens, sidecar_fixture  # noqa: F401 (a fixture)

KIB = 1 << 10
MIB = 1 << 20
HOST = workload("limits/near_limits")
REMEDIES = ["ulimit -v", "ulimit -d", "ulimit -l", "ulimit -i", "vm.max_map_count"]

pytestmark = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="the sanitizer's own mappings exceed these limits"
)


@dataclass
class Run:
    values: dict
    cpu_ns: int
    messages: str = ""
    samples: tuple = ()

    @property
    def remedies(self):
        return [remedy for remedy in REMEDIES if remedy in self.messages]

    def inclusive_ns(self, function):
        return sum(sample.cpu for sample in self.samples if function in sample.stack)

    def assert_adds_up(self):
        total_ns = sum(sample.cpu for sample in self.samples)
        # The host reads its clock before the kernel takes its threads and mappings down.
        assert 0.95 * self.cpu_ns <= total_ns <= 1.5 * self.cpu_ns + 50 * MS


def run_of(stdout, **rest):
    values = reported(stdout)
    return Run(values, values.pop("cpu_ns"), **rest)


@pytest.fixture
def unprofiled(harness):
    return lambda *arguments: run_of(harness.run([HOST, *arguments]).stdout)


@pytest.fixture(params=["cpu", "cpu,heap,wall", "sidecar"])
def mode(request):
    return request.param


@pytest.fixture
def profiled(harness, mode):
    output = harness.folder / "out.pb.gz"

    def alone(command):
        result = harness.ringprof("run", "-q", "--profile", mode, "-o", output, "--", *command)
        return result.stdout, result.stderr

    def with_sidecar(command):
        rings = harness.runtime_dir / "rings"
        rings.mkdir(0o700)
        exporter = harness.start([EXPORTER, "--dir", rings, "-o", output])
        wait_until(lambda: listens(rings / "hosts.sock"), "the exporter to listen")
        result = harness.ringprof("run", "-q", "--sidecar", rings, "--", *command)
        exporter.send_signal(signal.SIGTERM)
        return result.stdout, result.stderr + exporter.communicate()[1]

    def run(*arguments, prefix=()):
        start = with_sidecar if mode == "sidecar" else alone
        stdout, messages = start([*prefix, HOST, *arguments])
        samples = pprof.read(output).samples if output.exists() else ()
        return run_of(stdout, messages=messages, samples=samples)

    return run


def test_memory_and_mappings_added_to_a_process_and_each_thread_are_bounded(
    unprofiled, profiled, mode
):
    without, run = unprofiled("sizes").values, profiled("sizes")
    extra = {name: value - without[name] for name, value in run.values.items()}
    assert run.values["threads"] == 1000 and run.remedies == []
    assert extra["bytes_alone"] <= (8 if "heap" in mode else 4) * MIB
    assert extra["bytes_in_crowd"] - extra["bytes_alone"] <= 1000 * 128 * KIB
    assert extra["mappings_in_crowd"] - extra["mappings_alone"] <= 4


@pytest.mark.parametrize(("limit", "remedy"), [("space", "ulimit -v"), ("data", "ulimit -d")])
def test_a_thousand_threads_under_a_limit_that_comes_later(unprofiled, profiled, limit, remedy):
    run = profiled("crowd_under_limit", limit)
    assert run.values == unprofiled("crowd_under_limit", limit).values
    assert run.values == {"threads": 1000, "allocated": 1}
    assert run.remedies == [remedy] and run.messages.count(remedy) == 1
    assert run.inclusive_ns("[unsampled]") >= 280 * MS
    run.assert_adds_up()


def test_the_last_free_address_space_is_left_to_the_host(unprofiled, profiled):
    run = profiled("last_address_space")
    assert run.values == unprofiled("last_address_space").values == {"threads": 100}
    assert run.remedies == ["ulimit -v"]
    assert run.inclusive_ns("work") == about_ms(200)


def test_a_host_with_no_room_for_a_ring_runs_unprofiled(unprofiled, profiled):
    run = profiled("old_timers", prefix=["prlimit", f"--as={5 * MIB}"])
    assert run.values == unprofiled("old_timers").values
    assert run.remedies == ["ulimit -v"]


def test_threads_take_none_of_the_last_mappings(unprofiled, profiled):
    if int(Path("/proc/sys/vm/max_map_count").read_text()) > 2 * MIB:
        pytest.skip("vm.max_map_count is too large to reach")
    run = profiled("last_mappings")
    assert run.values == unprofiled("last_mappings").values == {"began": 1, "threads": 100}
    assert run.remedies == []
    assert run.inclusive_ns("work") == about_ms(300)


def assert_locks_as_unprofiled(unprofiled, profiled, *arguments):
    expected, run = (
        unprofiled("lock_memory", *arguments).values,
        profiled("lock_memory", *arguments),
    )
    # Memory that libc maps for us, and the heap hooks' library, is locked with the host's.
    assert run.values.pop("locked_kib") == pytest.approx(expected.pop("locked_kib"), abs=512)
    assert run.values == expected and run.remedies == []
    assert run.values["threads_before"] == run.values["threads_after"] == 10
    assert run.inclusive_ns("work") == about_ms(300)
    return run.values


@pytest.mark.parametrize("flags", ["current,future", "current", "future", "current,future,onfault"])
def test_an_ordinary_user_locks_memory(unprofiled, profiled, flags):
    values = assert_locks_as_unprofiled(unprofiled, profiled, flags, 2)
    assert values["error"] == 0
    assert values["earlier_is_locked"] == values["stack_is_locked"] == ("current" in flags)
    assert values["later_is_locked"] == ("future" in flags)
    assert values["earlier_is_resident"] == ("current" in flags and "onfault" not in flags)


@pytest.mark.parametrize(("flags", "error"), [("current", errno.ENOMEM), ("none", errno.EINVAL)])
def test_locking_fails_where_it_fails_unprofiled(unprofiled, profiled, flags, error):
    values = assert_locks_as_unprofiled(unprofiled, profiled, flags, 16)
    assert values["error"] == error and not values["stack_is_locked"]


@needs_root
def test_root_locks_none_of_our_memory(unprofiled, profiled):
    assert_locks_as_unprofiled(unprofiled, profiled, "current,future", 2, "root")


@needs_root
@pytest.mark.parametrize("call", ["timer_create", "sigqueue", "pthread_sigqueue"])
def test_our_timers_are_released_when_the_host_needs_the_signal_quota(unprofiled, profiled, call):
    run = profiled("last_timers", call)
    assert (
        run.values == unprofiled("last_timers", call).values == {"error": errno.EAGAIN, "taken": 64}
    )
    assert run.remedies == ["ulimit -i"]
    run.assert_adds_up()


@pytest.fixture(params=["own table", "shared table"])
def refilling(request, harness, sidecar):
    """A host that fills its signal queue on request. Socket clients signal its helper thread."""
    prefix = [workload("deny_call"), "refuse", "close_range"] if "shared" in request.param else []
    command = sidecar.command([HOST, "refills_queue"], prefix, profile="wall")
    running = harness.start(command, stdin=-1)
    assert running.stdout.readline() == "ready 1\n"
    (running.ring,) = sidecar.rings()
    running.socket = running.ring.with_suffix(".sock")

    def refill(meanwhile=lambda: None):
        print(file=running.stdin, flush=True)
        meanwhile()
        return reported(running.stdout.readline() + running.stdout.readline())["taken"]

    running.refill = refill
    return running


def stop_and_call(host):
    host.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, host.pid, os.WSTOPPED)
    for _ in range(10):
        connect(host.socket).close()


def resume_with_command(host, order):
    print(order, end="", file=host.stdin, flush=True)
    host.send_signal(signal.SIGCONT)
    return host.stdout.readline()


def helper_file(host, name):
    (helper,) = set(os.listdir(f"/proc/{host.pid}/task")) - {str(host.pid)}
    return Path(f"/proc/{host.pid}/task/{helper}/{name}").read_text()


def wait_for_closing(socket):
    wait_until(lambda: socket.name not in Path("/proc/net/unix").read_text(), "the socket to close")


def wait_for_no_signal_on_helper(host):
    wait_until(lambda: f"SigPnd:\t{0:016}" in helper_file(host, "status"), "its signals to go")


@needs_root
def test_signals_pending_on_the_helper_thread_do_not_use_the_hosts_quota(refilling):
    stop_and_call(refilling)
    assert refilling.refill(lambda: refilling.send_signal(signal.SIGCONT)) == 64


@needs_root
@pytest.mark.parametrize("at_limit", [False, True])
def test_socket_signals_are_drained_when_a_seccomp_filter_cuts_off_clients(refilling, at_limit):
    if at_limit:
        assert refilling.refill() == 64
    stop_and_call(refilling)
    assert resume_with_command(refilling, "f") == "filtered 1\n"
    wait_for_closing(refilling.socket)
    wait_for_no_signal_on_helper(refilling)
    assert refilling.refill() == 64


@needs_root
def test_socket_signals_are_drained_when_the_host_closes_our_socket(refilling):
    assert refilling.refill() == 64
    stop_and_call(refilling)
    assert resume_with_command(refilling, "c") == "closed 1\n"
    wait_for_no_signal_on_helper(refilling)
    assert refilling.refill() == 64


@needs_root
def test_no_timer_signal_stays_pending_on_a_helper_thread_that_has_used_cpu(refilling):
    def helper_ns():
        user, system = helper_file(refilling, "stat").split()[13:15]
        return (int(user) + int(system)) * 1000 * MS // os.sysconf("SC_CLK_TCK")

    def has_worked():
        # A change of rate also keeps the polls of this idle host from backing off.
        assert call(refilling.ring, SET_RATE, 1000) == 0
        time.sleep(0.1)
        return helper_ns() > 50 * MS

    wait_until(has_worked, "the helper thread to use many intervals")
    assert refilling.refill() == 64


@needs_root
@pytest.mark.parametrize("own_sigio", [0, 1])
def test_a_call_at_the_limit_is_served_and_leaves_no_signal(refilling, own_sigio):
    if own_sigio:
        refilling.send_signal(signal.SIGIO)
    assert refilling.refill() == 64 - own_sigio
    assert call(refilling.ring, RESUME) == 0
    assert refilling.refill() == 64 - own_sigio
    assert reported(refilling.communicate()[0])["has_sigio"] == own_sigio


@needs_root
def test_clients_cannot_queue_signals_once_a_filter_forbids_accept(harness, sidecar):
    running = harness.start(sidecar.command([HOST, "forbids_accepting"], profile="wall"), stdin=-1)
    assert running.stdout.readline() == "ready 1\n"
    socket = sidecar.rings()[0].with_suffix(".sock")
    assert listens(socket)
    print(file=running.stdin, flush=True)
    assert running.stdout.readline() == "filtered 1\n"
    wait_for_closing(socket)
    assert not listens(socket) and running.poll() is None


@needs_root
def test_threads_take_none_of_the_last_timers(unprofiled, profiled):
    run = profiled("threads_after_timers")
    assert (
        run.values
        == unprofiled("threads_after_timers").values
        == {"error": errno.EAGAIN, "taken": 4}
    )
    assert run.remedies == ["ulimit -i"]
    assert run.inclusive_ns("[unsampled]") >= 280 * MS
    run.assert_adds_up()


@needs_root
def test_sampling_resumes_when_timers_can_be_spared_again(profiled):
    run = profiled("shortage_passes")
    assert run.remedies == ["ulimit -i"] and run.inclusive_ns("work") > 0
    run.assert_adds_up()


def test_the_oldest_version_of_timer_create_is_unaffected(unprofiled, profiled):
    assert profiled("old_timers").values == unprofiled("old_timers").values

"""Threads that block SIGPROF are sampled, and see the same signal masks as when unprofiled."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import processes
import pytest
from folded import Folded
from harness import ASAN_RUNTIME, LIBRARY, preload
from heap_profiles import needs_hooks
from hosts import MS, about_ms, assert_adds_up, host, is_complete, reported, stacks_through

WORK_MS = 200
WAYS = [
    "pthread_sigmask",
    "sigprocmask",
    "sighold",
    "sigset",
    "sigblock",
    "syscall",
    "longjmp",
    "signalfd",
    "reset",
]
needs_plain_frames = pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer reshapes frames")


def masks_in(output):
    return [line for line in output.splitlines() if line.startswith("thread ")]


def assert_sampled_and_unchanged(harness, command, flags=()):
    unprofiled = harness.start(command)
    result = harness.profile(command, flags)
    expected = masks_in(unprofiled.communicate()[0])
    assert masks_in(result.stdout) == expected and expected[0].startswith("thread 1 ")
    assert result.folded.inclusive_ns("work") == about_ms(WORK_MS)
    assert all(map(is_complete, stacks_through(result.folded, "work")))
    return result


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("thread", ["first", "other"])
def test_a_thread_is_sampled_however_it_blocks_sigprof(harness, way, thread):
    assert_sampled_and_unchanged(harness, host("masks", "blocks", way, thread))


@pytest.mark.parametrize("way", ["thread", "fork", "exec", "spawn"])
def test_a_thread_that_inherited_a_blocking_mask_is_sampled(harness, way):
    assert_sampled_and_unchanged(harness, host("masks", "hands_down", way))


def test_a_timer_thread_that_libc_starts_is_sampled(harness):
    result = assert_sampled_and_unchanged(harness, host("masks", "timer_thread"))
    assert all("on_timer" in stack for stack in stacks_through(result.folded, "work"))


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(["--profile", "cpu,heap,wall"], marks=needs_hooks),
        ["--unwinder", "libunwind", "--rate", 1000],
    ],
    ids=["every-type", "libunwind"],
)
def test_a_blocking_thread_is_sampled_with_other_settings(harness, flags):
    assert_sampled_and_unchanged(harness, host("masks", "blocks", WAYS[0], "other"), flags)


def test_cancellation_and_changes_of_id_work_and_sampling_goes_on(harness):
    folded = harness.profile(host("masks", "libc_needs_its_signals")).folded
    assert folded.inclusive_ns("work") == about_ms(5 * WORK_MS / 2)


@pytest.mark.parametrize(
    ("unseen", "helper"),
    [("start", "off"), ("start", "on"), ("instant", "on"), ("mask", "off"), ("mask", "on")],
)
def test_a_thread_that_bypasses_the_interposers_is_found_by_its_cpu_time(harness, unseen, helper):
    result = harness.profile(host("masks", "unheard_of", unseen), ["--helper-thread", helper])
    assert result.folded.inclusive_ns("work") == about_ms(WORK_MS)
    assert_adds_up(result)


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer takes the calls that set masks")
def test_blocking_threads_are_sampled_when_the_library_is_loaded_late(harness):
    path = harness.folder / "late.folded"
    env = {"RINGPROF_OUTPUT": path, **preload()}
    assert masks_in(harness.run(host("masks", "loads_late", LIBRARY), env=env).stdout)
    assert Folded(path).inclusive_ns("work") == about_ms(WORK_MS)
    assert Folded(path).inclusive_ns("other_work") == about_ms(WORK_MS)


@pytest.mark.skipif(not Path("/proc/self/timers").exists(), reason="the kernel lists no timers")
def test_a_reset_sigprof_action_is_reported_unless_an_exec_follows(harness):
    env = {"RINGPROF_OUTPUT": "late.folded", **preload()}
    assert harness.run(host("masks", "resets_late", LIBRARY, "exec"), env=env).stderr == ""
    stays = harness.start(host("masks", "resets_late", LIBRARY, "stay"), env=env, stdin=-1)
    assert "sampling has ended" in stays.stderr.readline()
    stays.communicate("")


@needs_plain_frames
def test_no_sample_interrupts_a_handler_on_a_small_stack(harness):
    command = host("masks", "small_signal_stack")
    unprofiled = reported(harness.run(command).stdout)["used"]
    result = harness.profile(command)
    # Our relay handler adds one stack frame. A nested signal's frame would take 1 KiB or more.
    assert reported(result.stdout)["used"] < unprofiled + 1024
    assert result.folded.self_ns("[unsampled]") > 0.9 * WORK_MS * MS


@needs_plain_frames
@pytest.mark.parametrize("how", ["before", "after", "pending", "sigsuspend", "unseen"])
def test_no_sample_interrupts_a_handler_that_blocks_every_signal_on_its_own_stack(harness, how):
    result = harness.profile(host("masks", "handler_switches_stacks", how))
    assert "intact" in result.stdout
    assert result.folded.inclusive_ns("other_work") > 0.8 * WORK_MS * MS


@pytest.mark.parametrize("scenario", ["profiles_itself", "unblocks_by_syscall"])
def test_host_time_is_not_charged_to_ringprof_after_we_unblock_a_signal(harness, scenario):
    folded = harness.profile(host("masks", scenario)).folded
    assert folded.total_ns > WORK_MS * MS and folded.share("[ringprof]") < 0.3


@pytest.mark.parametrize("helper", ["off", "on"])
def test_a_thread_that_libc_did_not_start_gets_no_signal_that_it_has_blocked(harness, helper):
    assert_adds_up(harness.profile(host("masks", "clones_thread"), ["--helper-thread", helper]))


OWN_MASK_CALL = """
#include <errno.h>
#include <signal.h>
int pthread_sigmask(int how, const sigset_t *set, sigset_t *earlier)
{
    return sigprocmask(how, set, earlier) < 0 ? errno : 0;
}
"""


def test_a_later_library_may_implement_pthread_sigmask_with_sigprocmask(harness):
    harness.run(["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", "own.so"], input=OWN_MASK_CALL)
    script = 'LD_PRELOAD="$LD_PRELOAD:$PWD/own.so" exec "$@"'
    command = ["sh", "-c", script, "sh", *host("masks", "blocks", WAYS[0], "first")]
    assert harness.profile(command).folded.inclusive_ns("work") == about_ms(WORK_MS)


APPLICATION = """
import time

def view():
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        sum(range(20_000))

def application(environ, start_response):
    view()
    start_response("200 OK", [])
    return [b"done"]
"""


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitized build has no Python binding")
def test_uwsgi_with_eight_threads(harness):
    (harness.folder / "app.py").write_text(APPLICATION)
    port = processes.free_port()
    command = ["uwsgi", "--plugin", "python3", "--http-socket", f"127.0.0.1:{port}", "--master"]
    command += ["--threads", 8, "--wsgi-file", "app.py", "--die-on-term", "--disable-logging"]
    run = harness.start_ringprof("run", "-o", "p.folded", "--", *command)
    processes.wait_until(lambda: processes.is_listening(port), "uWSGI")
    with ThreadPoolExecutor(8) as clients:
        answers = clients.map(lambda _: urlopen(f"http://127.0.0.1:{port}").read(), range(64))
        assert set(answers) == {b"done"}
    run.terminate()
    run.communicate()
    folded = Folded(harness.folder / "p.folded")
    assert folded.share("[unsampled]") < 0.05
    assert folded.inclusive_ns("view") == about_ms(64 * 50)

"""When the helper thread exists, and what still works when it exits or is never started.

same_as_unprofiled/test_same_corners.py checks that these hosts behave as they do unprofiled.
"""

import json
import os
import shlex
import shutil
import signal
from pathlib import Path

import pprof
import processes
import pytest
import pythons
from harness import ASAN_RUNTIME, EXPORTER, LIBRARY, needs_root, preload, unshare, workload
from hosts import MS, about_ms, host, reported
from rights import CHANGES_OF_USER, FILTERS, LONE_USER
from sidecars import ALICE, as_user, functions, sidecar_fixture  # noqa: F401 (a fixture)

pytestmark = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="the sanitizer makes system calls of its own"
)

OLD, NEW = (workload(f"exporter/plugin-host-{release}-sha1") for release in ("old", "new"))
JEMALLOC = "libjemalloc.so.2"
WALL = ["--quiet", "--profile", "wall"]


def thread_count(pid):
    return len(os.listdir(f"/proc/{pid}/task"))


def loaded_late(harness, *arguments):
    variables = {
        "LOAD_COLLECTOR": LIBRARY,
        "RINGPROF_EXPORTER": EXPORTER,
        "RINGPROF_OUTPUT": harness.folder / "late.folded",
    }
    return harness.run(host("rights", *arguments), env=variables).stdout


@pytest.fixture
def own_sidecar(sidecar):
    """A sidecar whose folder is private to its user, as when ringprof creates the folder."""
    os.chown(sidecar.path, os.geteuid(), os.getegid())
    sidecar.path.chmod(0o700)
    return sidecar


def command(harness, sidecar, *words):
    return harness.ringprof(*words, "--dir", sidecar.path).stdout


def described_host(harness, sidecar):
    def listed():
        return json.loads(command(harness, sidecar, "status", "--json"))["hosts"]

    return processes.wait_until(listed, "the host to be listed")[0]


@needs_root
@pytest.mark.parametrize("arguments", CHANGES_OF_USER + FILTERS, ids="-".join)
def test_a_collector_loaded_by_dlopen_keeps_no_privilege_that_the_host_drops(harness, arguments):
    assert set(loaded_late(harness, *arguments).splitlines()[:-1]) == {"greater right: none"}


@needs_root
def test_a_collector_loaded_by_dlopen_ends_its_thread_at_the_process_limit(harness):
    # The exporter and its parent keep the user that started them.
    assert "started 39\n" in loaded_late(harness, "fills_limit", "forks", LONE_USER)


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_python_forks_and_enters_namespaces_with_the_package_imported(harness, version):
    unshare("--user")
    script = """
import os, ringprof, threading, warnings
def warnings_at_fork():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        os.waitpid(os.fork() or os._exit(0), 0)
    return len(caught)
ringprof.configure()
print(len(os.listdir("/proc/self/task")), warnings_at_fork())
os.unshare(os.CLONE_NEWUSER)
threading.Thread(target=threading.Event().wait, daemon=True).start()
print(len(os.listdir("/proc/self/task")), warnings_at_fork())
"""
    result = pythons.run_embedded(harness, [pythons.interpreter(version), "-c", script])
    assert result.stdout == "2 0\n3 1\n"


def test_wall_stacks_go_on_inside_new_namespaces(harness):
    unshare("--user", "--map-root-user", "--mount")
    result = harness.profile(host("rights", "enters_namespaces"), WALL)
    assert result.folded.inclusive_ns("wait_inside") > 300 * MS and result.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["filters", "seccomp", "ptrace"], None),
        (["filters", "seccomp", "clone"], "seccomp filter"),
        (["filters", "unseen", "ptrace"], "given up rights"),
        pytest.param(["keeps_capabilities", "seen"], None, marks=needs_root),
        pytest.param(["switches_users", "unseen", "other"], None, marks=needs_root),
        pytest.param(["fills_limit", "threads", LONE_USER], "ulimit -u", marks=needs_root),
        pytest.param(["fills_limit", "forks", LONE_USER], "ulimit -u", marks=needs_root),
    ],
)
def test_the_thread_exits_only_when_it_must_and_that_is_reported_once(harness, arguments, reason):
    messages = harness.profile(host("rights", *arguments), WALL).stderr.splitlines()
    absences = [line for line in messages if "has no helper thread" in line]
    assert len(absences) == bool(reason) and all(reason in line for line in absences)


@needs_root
def test_helper_threads_exit_before_calls_that_cannot_be_retried(harness, sidecar):
    """The shell starts each command by vfork, which can't be retried. Each runs the next."""
    script = sidecar.public / "nest"
    script.write_text(
        'if [ "$1" -lt 28 ]; then sleep 0.05; sh "$0" $(($1 + 1)); else echo deep; fi'
    )
    script.chmod(0o644)
    sidecar.path.chmod(0o1777)
    prefix = ["prlimit", "--nproc=40", "setpriv", f"--reuid={LONE_USER}"]
    result = harness.run(sidecar.command(["sh", script, "1"], prefix, profile="wall"), cwd="/")
    assert (result.stdout, result.stderr) == ("deep\n", "")


def test_a_sidecar_that_sees_the_host_needs_no_thread(harness, own_sidecar):
    own_sidecar.serve()
    running = own_sidecar.host([OLD])
    running.do("burn")
    assert thread_count(running.pid) == 1 and not list(own_sidecar.path.glob("*[0-9a-f].sock"))
    (report,) = json.loads(command(harness, own_sidecar, "memory", "--json"))["hosts"]
    assert report["smaps"]["rss_bytes"] > 0 and "memory-telemetry" in " ".join(report["notes"])
    assert "burn_in_old" in functions(own_sidecar.finish())


@pytest.mark.parametrize(
    "setting", [{"helper_thread": "on"}, {"memory_telemetry": "on"}, {"profile": "wall"}]
)
def test_the_thread_stays_when_a_setting_needs_it(harness, own_sidecar, setting):
    own_sidecar.serve()
    running = own_sidecar.host([OLD], **setting)
    running.do("burn")
    own_sidecar.flush()
    assert thread_count(running.pid) == 2


def test_the_hosts_samples_and_signals_do_not_wake_the_thread(harness):
    script = """
import os, re, signal
def turns():
    (other,) = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
    status = open(f"/proc/self/task/{other}/status").read()
    return int(re.search("\\nvoluntary_ctxt_switches:(.*)", status)[1])
signal.signal(signal.SIGUSR1, lambda *_: sum(range(20_000)))
before = turns()
for _ in range(2000):
    signal.raise_signal(signal.SIGUSR1)
print(turns() - before)
"""
    result = harness.profile([pythons.DEBIAN, "-c", script], ["--helper-thread", "on"])
    assert int(result.stdout) < 400


@pytest.mark.parametrize("has_socket", [True, False])
def test_a_wake_up_just_before_the_thread_sleeps_is_not_lost(harness, has_socket):
    folder = harness.runtime_dir / "rings"
    if has_socket:
        folder.mkdir()
    harness.run(host("hastens", folder))
    assert bool(list(folder.glob("*.sock"))) == has_socket


def test_the_thread_stays_to_read_jemallocs_statistics(harness, own_sidecar):
    own_sidecar.serve()
    variables = {**own_sidecar.variables(), **preload(own_sidecar.library, JEMALLOC)}
    harness.start([OLD], env=variables, stdin=-1)
    described_host(harness, own_sidecar)
    (report,) = json.loads(command(harness, own_sidecar, "memory", "--json"))["hosts"]
    assert report["allocator"]["kind"] == "jemalloc"


def test_the_thread_holds_the_files_until_a_late_sidecar_has_them(own_sidecar):
    program = own_sidecar.publish(OLD, "app")
    plugin = own_sidecar.publish(workload("exporter/libplugin-new-sha1.so"), "plugin.so")
    running = own_sidecar.host([program])
    running.do("burn")
    running.do(f"load {plugin}")
    running.do("burn")

    def is_held():
        links = Path(f"/proc/{running.pid}/task").glob("*/fd/*")
        return str(plugin) in map(os.path.realpath, links)

    processes.wait_until(is_held, "the host to hold its plugin open")
    own_sidecar.publish(NEW, "app")
    own_sidecar.publish(workload("exporter/libplugin-old-sha1.so"), "plugin.so")
    own_sidecar.serve()
    processes.wait_until(lambda: thread_count(running.pid) == 1, "the thread to end")
    running.process.kill()
    assert {"burn_in_old", "burn_in_new"} <= functions(own_sidecar.finish())


def test_a_restarted_sidecar_symbolizes_a_host_without_the_thread(own_sidecar):
    own_sidecar.serve()
    running = own_sidecar.host([OLD])
    own_sidecar.finish()
    running.do("burn")
    own_sidecar.serve()
    assert "burn_in_old" in functions(own_sidecar.finish()) and thread_count(running.pid) == 1


def test_a_library_that_was_replaced_keeps_its_names_through_restarts(harness, own_sidecar):
    user = as_user(ALICE) if os.geteuid() == 0 else []  # root could open the old file by itself
    os.chown(own_sidecar.path, ALICE if user else os.geteuid(), -1)
    plugin = own_sidecar.publish(workload("exporter/libplugin-new-sha1.so"), "plugin.so")
    own_sidecar.serve(prefix=user)
    running = own_sidecar.host([own_sidecar.publish(OLD)], user)
    running.do(f"load {plugin}")
    running.do("burn")
    own_sidecar.flush()
    own_sidecar.publish(workload("exporter/libplugin-old-sha1.so"), "plugin.so")
    own_sidecar.finish()
    for is_last in (False, True):
        assert len(list(own_sidecar.path.glob("kept-*"))) == 1
        own_sidecar.serve(prefix=user)
        running.do("burn")
        assert thread_count(running.pid) == 1
        if is_last:
            running.end()
        assert "burn_in_new" in functions(own_sidecar.finish())
    assert not list(own_sidecar.path.glob("kept-*"))


def test_set_reaches_an_idle_host_without_the_thread(harness, own_sidecar):
    own_sidecar.serve()
    running = own_sidecar.host([OLD])
    running.do("burn")
    described_host(harness, own_sidecar)

    assert "paused" in command(harness, own_sidecar, "set", "pause")
    assert "at 250 Hz" in command(harness, own_sidecar, "set", "rate", "250")
    for line in ("nothing", "burn", "burn"):
        running.do(line)
        described = described_host(harness, own_sidecar)
        assert (described["state"], described["rate_hz"]) == ("paused", 250)
    command(harness, own_sidecar, "set", "resume")
    assert described_host(harness, own_sidecar)["state"] == "running"
    running.do("burn")
    assert thread_count(running.pid) == 1
    running.end()
    assert own_sidecar.finish().total() == about_ms(400)


def python_host(harness, sidecar, profile, script):
    """Starts the sidecar and a Python host. The result's `do` sends the script a line to run."""
    sidecar.serve()
    flags = ["--profile", profile, "--sidecar", sidecar.path]
    running = harness.start_ringprof("run", *flags, pythons.DEBIAN, "-c", script, stdin=-1)

    def do(line):
        print(line, file=running.stdin, flush=True)
        assert running.stdout.readline() == "ok\n"

    running.do = do
    do("pass")
    described_host(harness, sidecar)
    return running


def heap_functions(running, sidecar):
    """Stops the host and the sidecar, and returns the functions in the heap profile."""
    assert thread_count(running.pid) == 1
    running.communicate()
    sidecar.exporter.send_signal(signal.SIGTERM)
    sidecar.exporter.communicate()
    return functions(pprof.read(next(sidecar.path.glob("profile*.pb.gz"))))


def test_set_reaches_a_heap_profile_and_a_forked_child_without_the_thread(harness, own_sidecar):
    script = """
import os, sys
def paused(): return [bytes(1 << 20) for _ in range(50)]
def resumed(): return [bytes(1 << 20) for _ in range(50)]
for line in sys.stdin:
    sum(range(5_000_000))
    exec(line)
    print("ok", flush=True)
"""
    running = python_host(harness, own_sidecar, "heap", script)
    command(harness, own_sidecar, "set", "pause")
    running.do("paused(); os.waitpid(os.fork() or os._exit(not paused()), 0)")
    command(harness, own_sidecar, "set", "resume", "--pid", running.pid)
    running.do("resumed()")
    names = heap_functions(running, own_sidecar)
    assert "resumed" in names and "paused" not in names


BLOCKS_EVERY_SIGNAL = """
import signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
def paused(): return [bytes(1 << 20) for _ in range(50)]
def resumed(): return [bytes(1 << 20) for _ in range(50)]
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
for line in sys.stdin:
    exec(line)
    print("ok", flush=True)
"""


def test_set_reaches_the_heap_profile_of_a_host_that_blocks_every_signal(harness, own_sidecar):
    running = python_host(harness, own_sidecar, "heap", BLOCKS_EVERY_SIGNAL)
    command(harness, own_sidecar, "set", "pause")
    running.do("paused()")
    command(harness, own_sidecar, "set", "resume")
    running.do("resumed()")
    names = heap_functions(running, own_sidecar)
    assert "resumed" in names and "paused" not in names


# A thread that blocks every signal is not sampled while its alternate stack is small.
HAS_SMALL_STACK = """
import ctypes
stack = ctypes.create_string_buffer(32768)
given = (ctypes.c_size_t * 3)(ctypes.addressof(stack), 0, len(stack))
assert ctypes.CDLL(None).sigaltstack(given, None) == 0
"""


def test_a_set_request_that_the_host_has_not_applied_is_not_shown_as_done(harness, own_sidecar):
    running = python_host(harness, own_sidecar, "cpu", HAS_SMALL_STACK + BLOCKS_EVERY_SIGNAL)
    command(harness, own_sidecar, "set", "pause")

    def is_shown_running():
        running.do("burn(0.1)")
        return described_host(harness, own_sidecar)["state"] == "running"

    processes.wait_until(is_shown_running, "the true state")
    own_sidecar.finish()
    assert own_sidecar.messages.count("has yet to hear of `ringprof set`") == 1


@pytest.mark.parametrize("how", ["fork", "daemon"])
@pytest.mark.parametrize("profile", ["cpu", "wall"])
def test_a_child_starts_the_thread_without_a_locked_allocator(harness, own_sidecar, how, profile):
    """With `cpu` the parent has no helper thread; the child needs one since the sidecar is gone."""
    own_sidecar.serve()
    program = own_sidecar.command(host("own_malloc", "forks", how), profile=profile)
    running = harness.start(program, stdin=-1)
    assert running.stdout.readline() == "ready\n"
    own_sidecar.finish()
    assert reported(running.communicate("\n")[0])["child"] == 1


@needs_root
def test_a_host_thread_that_reuses_the_ended_helper_threads_id_is_sampled(harness, own_sidecar):
    sidecar = [EXPORTER, "--dir", own_sidecar.path, "-o", own_sidecar.output]
    program = own_sidecar.command(host("rights", "reuses_thread_id"))
    script = f"{{ {shlex.join(map(str, program))}; echo status $?; }} | "
    script += f'{{ read line; echo "$line"; {shlex.join(map(str, sidecar))} >&2 & cat; }}'
    result = harness.run([*unshare("--pid", "--fork", "--mount-proc"), "sh", "-c", script])
    assert reported(result.stdout).items() >= {("threads", 2), ("status", 0)}
    assert reported(result.stdout)["threads_without_timer"] == 0


@needs_root
def test_fork_at_the_process_limit_returns_eagain_when_the_fsuid_differs(harness, sidecar):
    sidecar.path.chmod(0o777)
    harness.run(sidecar.command(host("rights", "forks_as_file_user", LONE_USER)))


@needs_root
def test_a_change_of_user_waits_for_a_thread_that_is_slow_to_start(harness):
    if harness.run(["strace", "-o", "/dev/null", "true"], check=False).returncode:
        pytest.skip("needs strace, and leave to use it")
    delay = ["-e", "trace=close_range", "-e", "inject=close_range:delay_enter=300000"]
    setpriv = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "id", "-u"]
    result = harness.profile(["strace", "-f", "-o", "/dev/null", *delay, *setpriv], WALL)
    assert result.stdout == "65534\n"


@needs_root
def test_a_notice_after_the_ring_was_truncated_does_not_kill_the_host(harness, own_sidecar):
    program = host("observant", "notice_after_truncation", own_sidecar.path / "*.ring")
    harness.run(own_sidecar.command(program, helper_thread="off"))


@needs_root
def test_the_sidecar_warns_once_of_a_change_to_a_user_without_access_to_the_folder(
    harness, own_sidecar
):
    own_sidecar.serve()
    program = [shutil.which("setpriv"), "--reuid=65534", "sh", "-c", "/bin/true; /bin/true"]
    assert harness.run(own_sidecar.command(program), cwd="/").stderr == ""
    own_sidecar.finish()
    assert own_sidecar.messages.count("runs unprofiled") == 1


@needs_root
def test_a_stalled_sidecar_leaves_the_host_room_to_pass_descriptors(harness, sidecar):
    sidecar.path.chmod(0o3777)
    sidecar.serve()
    sidecar.exporter.send_signal(signal.SIGSTOP)
    prefix = ["prlimit", "--nofile=1024", "setpriv", f"--reuid={LONE_USER}", "--inh-caps=-all"]
    many_libraries = ["sh", "-c", "exec curl --version >/dev/null"]
    program = [sidecar.publish(workload("hosts/observant")), "passes_descriptors", *many_libraries]
    harness.run(sidecar.command(program, prefix), cwd="/")


def test_every_library_is_named_under_a_low_limit_on_descriptors(sidecar):
    """Only a few descriptors may be in flight at once, so a late sidecar gets them in batches."""
    running = sidecar.host([OLD], ["prlimit", "--nofile=128"])
    running.do(f"load {workload('exporter/libplugin-new-sha1.so')}")
    running.do("burn")
    sidecar.serve()
    sidecar.flush()
    assert {"burn_in_new", "__libc_start_main"} <= functions(sidecar.finish())

"""The collector on glibc 2.28, on musl and on aarch64. One file, so that each is built once."""

import os
import platform
import re
import shutil
import signal
from pathlib import Path

import pprof
import pytest
from folded import Folded
from harness import EXPORTER, LIBRARY, RINGPROF
from heap_profiles import assert_sites_are_exact
from hosts import (
    MS,
    about_ms,
    assert_adds_up,
    contains_in_order,
    host,
    is_complete,
    needs_no_filter,
    reported,
    stacks_through,
)
from platforms import built_for
from processes import wait_until


@pytest.fixture(params=["glibc-2.28", "musl", "aarch64"])
def target(request):
    return built_for(request.param)


@pytest.fixture(params=["glibc-2.28", "musl"])
def native(request):
    """The platforms that need no emulator. qemu-user can't exec or show a process's real /proc."""
    return built_for(request.param)


def test_threads_keep_their_shares_and_have_one_root(harness, target):
    result = target.profile(harness, "shares", "uneven_threads", 2)
    folded = result.folded
    assert folded.inclusive_ns("seventy_thread") == about_ms(700)
    assert folded.inclusive_ns("thirty_thread") == about_ms(300)
    roots = {s[: s.index("seventy_thread")] for s in stacks_through(folded, "seventy_thread")}
    assert len(roots) == 1 and is_complete(roots.pop()), folded
    if not target.is_emulated:
        assert_adds_up(result)


def test_short_lived_threads_have_one_root_whichever_kind_starts_first(harness, native):
    folded = native.profile(harness, "shares", "brief_threads", 50).folded
    roots = {s[: s.index("brief_thread")] for s in stacks_through(folded, "brief_thread")}
    assert len(roots) == 1 and roots != {()}


@pytest.mark.parametrize("_run", range(6))
def test_a_cpu_profile_has_no_helper_thread_at_any_load_address(harness, native, _run):
    """The host checks that it is left with one timer. ASLR gives each run other addresses."""
    assert "ended_ns" in native.profile(harness, "shares", "brief_threads", 2).stdout


def test_time_in_libc_and_the_vdso_goes_to_its_callers(harness, target):
    # musl has no unwind tables, and about 0.5% of its samples are incomplete. It takes some 900
    # samples to tell that from 2% in all but one run in a million.
    turn_ms = 300 if target.name == "musl" else 60
    folded = target.profile(harness, "libc_calls", "on_two_threads", turn_ms).folded
    assert folded.share("[incomplete]") < 0.02, folded
    for caller in ("copying", "formatting", "allocating", "sorting", "matching", "timing"):
        assert folded.inclusive_ns(caller) > turn_ms * MS, folded
        assert all(
            contains_in_order(s, "take_turns", caller) for s in stacks_through(folded, caller)
        )
    assert all("sorting" in stack for stack in stacks_through(folded, "compare"))


@pytest.mark.parametrize(
    ("scenario", "callers"),
    [
        ("inside_a_handler", ["inside_a_handler", "working_handler", "work"]),
        ("realigned", ["realigned", "realigned_frame", "work"]),
    ],
)
def test_unusual_frames_are_crossed(harness, target, scenario, callers):
    folded = target.profile(harness, "stacks", scenario).folded
    for stack in stacks_through(folded, callers[-1]):
        assert target.is_main_thread_stack(stack) and contains_in_order(stack, *callers), folded


def test_a_nearly_full_minimum_size_stack(harness, target):
    assert target.profile(harness, "stacks", "smallest_thread").folded.share("bare_work") > 0.5


@pytest.mark.parametrize("suffix", ["", "-no-id"])
def test_libraries_that_are_loaded_alternately_keep_their_names_and_rules(harness, target, suffix):
    libraries = [target.workload(f"lib{name}{suffix}.so") for name in ("alpha", "omega")]
    result = target.profile(harness, "plugins", "take_turns", *libraries)
    if target.name == "glibc-2.28":  # musl never unloads one, and qemu picks new addresses
        assert reported(result.stdout)["turns_at_one_address"] > 10
    for name in ("alpha", "omega"):
        assert result.folded.share(f"{name}_work") > 0.15, result.folded
        for stack in stacks_through(result.folded, f"{name}_work"):
            assert target.is_main_thread_stack(stack)
            assert contains_in_order(stack, f"visit_{name}", "plugin_entry")


def test_a_library_loaded_over_unmapped_generated_code_is_named(harness, native):
    plugin = native.workload("libalpha.so")
    folded = native.profile(harness, "libc_calls", "after_generated_code", plugin).folded
    assert folded.share("alpha_work") > 0.35 and folded.share("[unknown]") > 0.05, folded


def test_forked_workers_are_profiled(harness, target):
    folded = target.profile(harness, "family", "prefork").folded
    assert folded.inclusive_ns("worker_work") == about_ms(600)


def test_an_exec_chain_adds_up(harness, native):
    assert_adds_up(native.profile(harness, "family", "exec_chain", 3, 100))


@needs_no_filter
@pytest.mark.parametrize("scenario", ["empty_pipe", "running_child"])
def test_a_tick_never_undoes_the_hosts_own_interruption_of_a_call(harness, native, scenario):
    assert reported(native.profile(harness, "interrupts", scenario).stdout)["repeated"] == 0


def test_sampling_goes_on_whatever_actions_the_host_sets(harness, native):
    folded = native.profile(harness, "signals", "reset_every_action").folded
    assert folded.inclusive_ns("work") == about_ms(300)


@pytest.mark.parametrize(
    ("scenario", "work_ms"),
    [
        (("blocks", "pthread_sigmask", "first"), 200),
        (("blocks", "longjmp", "other"), 200),
        (("hands_down", "exec"), 200),
        (("timer_thread",), 200),
        (("libc_needs_its_signals",), 500),
    ],
)
def test_threads_that_block_every_signal_are_sampled(harness, native, scenario, work_ms):
    result = native.profile(harness, "masks", *scenario)
    assert result.folded.inclusive_ns("work") == about_ms(work_ms)


def test_a_sidecar_gets_the_samples_of_a_killed_host(harness, native):
    command = ("family", "sudden_end", "kill")
    result = native.profile(harness, *command, folder_as="RINGPROF_SIDECAR", check=False)
    assert result.returncode == -signal.SIGKILL
    assert result.folded.inclusive_ns("parent_work") == about_ms(300)


def test_the_collector_may_be_loaded_late_and_start_its_exporter(harness, native):
    output = harness.folder / "late.folded"
    variables = {"RINGPROF_OUTPUT": output, "RINGPROF_EXPORTER": EXPORTER}
    native.run(harness, "late_loader", "load_late", native.library, env=variables)
    wait_until(lambda: not harness.pids(), "the exporter to end")
    for function in ("old_thread_work", "new_thread_work"):
        assert Folded(output).inclusive_ns(function) == about_ms(300)
        assert all(map(is_complete, stacks_through(Folded(output), function)))


def test_the_collector_may_be_linked_statically(harness, native):
    output = harness.folder / "static.folded"
    variables = {"RINGPROF_OUTPUT": output, "RINGPROF_EXPORTER": EXPORTER}
    native.run(harness, "embedded", "from_environment", env=variables)
    assert Folded(output).inclusive_ns("work") == about_ms(200)
    assert all(map(native.is_main_thread_stack, stacks_through(Folded(output), "work")))


def test_every_allocation_is_counted_once_under_its_caller(harness, target):
    variables = {
        "LD_PRELOAD": target.heap_hooks,
        "RINGPROF_PROFILE": "heap",
        "RINGPROF_HEAP_INTERVAL": 1,
    }
    result = target.record(harness, "heap.pb.gz", "entry_points", "known", 20, 64, env=variables)
    result.profile = pprof.read(harness.folder / "heap.pb.gz")
    assert_sites_are_exact(result)
    for sample in result.profile.samples:
        assert "by_malloc" not in sample.stack or target.is_main_thread_stack(sample.stack[::-1])


@pytest.mark.skipif(not os.path.exists("/proc/self/syscall"), reason="this kernel hides waits")
def test_a_blocked_threads_time_goes_to_its_callers(harness, native):
    if native.name == "musl" and platform.machine() == "aarch64":
        pytest.skip("the link register can't be recovered without unwind tables")
    variables = {"RINGPROF_PROFILE": "wall", "RINGPROF_RATE": 500}
    result = native.profile(harness, "waits", "split", 2, env=variables)
    for way in ("in_work", "in_sleep", "in_mutex", "in_condition", "in_read", "in_poll"):
        true_ns = reported(result.stdout)[way]
        assert result.folded.inclusive_ns(way) == pytest.approx(true_ns, abs=60 * MS, rel=0.1)
    assert result.folded.share("[incomplete]") < 0.02, result.folded


def test_the_host_sees_no_dlerror_of_ours(harness, native):
    assert native.profile(harness, "libc_calls", "no_loader_error").stderr == ""


@pytest.mark.skipif(not os.path.exists("/proc/self/timers"), reason="the kernel lists no timers")
def test_nothing_hangs_or_crashes_under_stress(harness, native):
    plugins = [native.workload(name) for name in ("libalpha.so", "libomega.so")]
    result = native.profile(harness, "stress", 0, 6000, *plugins, timeout=240)
    assert reported(result.stdout)["records"] >= 6000
    assert {"alpha_work", "omega_work"} <= result.folded.functions


def test_the_build_for_old_glibc_also_serves_this_machines(harness):
    old = built_for("glibc-2.28")
    listed = harness.run(["readelf", "--version-info", "--wide", old.library]).stdout
    versions = re.findall(r"GLIBC_2\.(\d+)", listed.partition("Version needs section")[2])
    assert max(map(int, versions)) <= 28
    plugins = [old.workload(name) for name in ("libalpha.so", "libomega.so")]
    folded = old.profile(harness, *host("plugins", "take_turns", *plugins)).folded
    assert folded.share("alpha_work") + folded.share("omega_work") > 0.7


def test_the_hosts_for_aarch64_do_sign_their_return_addresses():
    paciasp = (0xD503233F).to_bytes(4, "little")
    assert paciasp in built_for("aarch64").workload("stacks").read_bytes()


@pytest.fixture
def ringprof_with_both(harness):
    """The command, installed with a collector for each libc."""
    prefix = harness.folder / "installed"
    for folder, built in {"": LIBRARY.parent, "ringprof-musl": built_for("musl").collector}.items():
        (prefix / folder).mkdir(parents=True)
        for library in filter(Path.is_file, built.glob("libringprof*.so*")):
            shutil.copy(library, prefix / folder, follow_symlinks=False)
    harness.env["RINGPROF_EXPORTER"] = EXPORTER
    return shutil.copy(RINGPROF, prefix)


@pytest.mark.parametrize("first", ["glibc", "musl"])
def test_run_gives_each_process_the_collector_for_its_libc(harness, ringprof_with_both, first):
    musl = built_for("musl")
    starts = [musl.workload("libc_calls"), "starts"] if first == "musl" else []
    script = '"$0" exec_chain 1 100 && "$1" split 100'
    command = [*starts, "/bin/sh", "-c", script, musl.workload("family"), *host("shares")]
    flags = ["-q", "-o", "a.folded", "--profile", "cpu,heap"]
    assert harness.run([ringprof_with_both, "run", *flags, "--", *command]).stderr == ""
    assert {"link_work", "sixty"} <= Folded(harness.folder / "a.folded").functions
    assert not harness.sessions() and (harness.folder / "installed/libringprof.so").exists()


def test_run_picks_the_collector_for_a_sidecars_host(harness, ringprof_with_both):
    command = [built_for("musl").workload("shares"), "split", 10]
    result = harness.run([ringprof_with_both, "run", "--sidecar", harness.runtime_dir, *command])
    assert result.stderr == "" and len(harness.rings()) == 1


def test_run_says_where_the_missing_collector_belongs(harness):
    result = harness.ringprof("run", built_for("musl").workload("shares"), "split", 10)
    assert "uses musl" in result.stderr and "ringprof-musl/libringprof.so" in result.stderr
    assert "cpu_ns" in result.stdout


@pytest.mark.parametrize("scenario", [("shares", "brief_threads", 2), ("family", "spawn_loop", 1)])
def test_a_musl_program_that_inherits_the_glibc_collector_still_runs(harness, scenario):
    hooks = built_for("glibc-2.28").heap_hooks
    result = built_for("musl").run(harness, *scenario, env={"LD_PRELOAD": hooks})
    assert "uses musl" in result.stderr and "cpu_ns" in result.stdout

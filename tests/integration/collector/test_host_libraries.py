"""Libraries that are loaded and unloaded at run time, including the collector itself."""

import pytest
from folded import Folded
from harness import LIBRARY, preload, workload
from hosts import about_ms, contains_in_order, host, reported, stacks_through
from processes import wait_until


@pytest.mark.parametrize("unwinder", ["eh-frame", "libunwind"])
@pytest.mark.parametrize("suffix", ["", "-no-id"])
def test_two_libraries_at_one_address_keep_their_names_and_rules(harness, unwinder, suffix):
    libraries = [workload("hosts") / f"lib{name}{suffix}.so" for name in ("alpha", "omega")]
    flags = ["--rate", 1000, "--unwinder", unwinder]
    result = harness.profile(host("plugins", "take_turns", *libraries), flags)
    assert reported(result.stdout)["turns_at_one_address"] > 10
    for name in ("alpha", "omega"):
        assert result.folded.share(f"{name}_work") > 0.2
        for stack in stacks_through(result.folded, f"{name}_work"):
            assert stack[0] == "_start" and contains_in_order(
                stack, f"visit_{name}", "plugin_entry"
            )


def test_dlopen_still_searches_the_callers_origin(harness):
    command = host("plugins", "take_turns", "libalpha.so", "libomega.so")
    assert (
        "alpha_work"
        in harness.profile(
            command, env={"LD_LIBRARY_PATH": workload("hosts")} if preload() else {}
        ).folded.functions
    )


def test_a_library_loaded_by_a_relative_path_is_named(harness):
    command = host("plugins", "take_turns", "./libalpha.so", "../hosts/libomega.so")
    folded = harness.profile(command, cwd=workload("hosts")).folded
    assert {"alpha_work", "omega_work"} <= folded.functions


def load_late(harness, scenario, *arguments, program="late_loader"):
    output = harness.folder / "late.folded"
    variables = {**preload(), "RINGPROF_OUTPUT": output}
    result = harness.run(host(program, scenario, LIBRARY, *arguments), env=variables)
    wait_until(lambda: not harness.pids(), "the exporter to end")
    result.folded = Folded(output)
    return result


def test_a_filter_that_a_late_collector_cannot_see_kills_nobody_at_an_interruption(harness):
    result = load_late(harness, "secretive_late", program="interrupts")
    assert "interrupt_often" in result.folded.functions


def test_the_collector_may_be_loaded_late_and_closed(harness):
    folded = load_late(harness, "load_late").folded
    for function in ("old_thread_work", "new_thread_work"):
        assert folded.inclusive_ns(function) == about_ms(300)
        assert all("start_thread" in s or "libc" in s[0] for s in stacks_through(folded, function))


def test_a_collector_loaded_late_stops_sampling_when_the_host_takes_sigprof(harness):
    result = load_late(harness, "takes_the_signal")
    assert "SIGPROF" in result.stderr
    assert result.folded.share("[unsampled]") > 0.8


def test_the_host_may_save_and_restore_the_handler_of_a_collector_loaded_late(harness):
    assert load_late(harness, "saves_and_restores").folded.total_ns == about_ms(200)


@pytest.mark.parametrize("loader", ["first", "other"])
def test_the_helper_thread_neither_keeps_a_finished_host_alive_nor_loses_its_output(
    harness, loader
):
    assert reported(load_late(harness, "first_thread_leaves", loader).stdout) == {"buffered": 1}

"""Our own hosts, each of which tries one way to detect the collector."""

import shutil
import signal

from comparison import (  # noqa: F401 (fixtures)
    Program,
    Varies,
    comparison_fixture,
    in_each_mode,
    public_build_fixture,
)
from harness import unshare, workload
from rights import CHANGES_OF_USER, FILTERS, LONE_USER
from test_same_tools import needs_user_namespaces

CPU_TIME = Varies(r"^cpu_ns \d+\n", "it is the time that the run took")
NO_GREATER_RIGHT = r"greater right: none\n\[stderr"


def scenario(host, *arguments, shows=r"\[status\] 0", also_prepare=None, **row):
    def prepare(trial, port):
        shutil.copy(workload("hosts") / host, trial.scratch)
        return also_prepare and also_prepare(trial, port)

    name = "-".join(word for word in arguments if word.isidentifier())
    argv = [f"{{scratch}}/{host}", *arguments]
    return Program(name, argv, shows, prepare=prepare, varies=(CPU_TIME,), **row)


def gives_up_rights(*arguments, user="root", **row):
    return scenario("rights", *arguments, shows=NO_GREATER_RIGHT, user=user, **row)


def copy_plugin(trial, _port):
    shutil.copy(workload("hosts/libwaiting_plugin.so"), trial.scratch / "plugin")


def in_own_mounts(_trial, _port):
    return unshare("--mount")


PROGRAMS = [
    *(gives_up_rights(*arguments) for arguments in CHANGES_OF_USER),
    *(gives_up_rights(*arguments, user="any") for arguments in FILTERS),
    gives_up_rights("enters_namespaces", user="unprivileged", also_prepare=needs_user_namespaces),
    *(
        scenario("rights", "fills_limit", how, str(LONE_USER), shows="started 39\n", user="root")
        for how in ("threads", "forks", "spawns")
    ),
    scenario("rights", "unmounts_proc", user="root", also_prepare=in_own_mounts),
    scenario("observant", "loads", "{scratch}/plugin", shows="child 0", also_prepare=copy_plugin),
    scenario("masks", "blocks", "longjmp", "other", shows="thread 1"),
    scenario("masks", "blocks", "syscall", "first", shows="thread 1"),
    scenario("masks", "hands_down", "spawn", shows="thread 1", process_count=2),
    scenario("masks", "handler_switches_stacks", "after", shows="intact"),
    scenario("masks", "timer_thread", shows="thread 1"),
    scenario("masks", "libc_needs_its_signals"),
    scenario("observant", "spawns_text", shows="new 8"),
    scenario("observant", "catches_overflow", shows="caught 1"),
    scenario("observant", "reads_actions_back", shows="signal 10: ignored"),
    scenario("observant", "resets_by_syscall", shows="reset, signal 7"),
    scenario("observant", "asks_what_is_pending"),
    scenario("observant", "has_deep_handlers"),
    scenario("observant", "forbids_time_stamps", shows="child 0", process_count=2),
    scenario("observant", "makes_spans", shows="blocked 2\npending 2"),
    scenario("observant", "bus_error", "sent", shows="status", status=-signal.SIGBUS),
    scenario("observant", "bus_error", "real", shows="status", status=-signal.SIGBUS),
    scenario("observant", "bus_error", "handled", shows="fault 1", status=-signal.SIGBUS),
    scenario("observant", "bus_error", "chained", shows="fault 1", status=-signal.SIGBUS),
]


@in_each_mode(PROGRAMS)
def test_same_as_unprofiled(comparison, program, mode):
    comparison.check(program, mode)

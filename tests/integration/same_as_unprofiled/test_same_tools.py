"""Programs that change their user or their namespaces, fork, or check that they have one thread."""

import subprocess

import pytest
import pythons
from browser import FLAGS as CHROMIUM_FLAGS
from comparison import (  # noqa: F401 (fixtures)
    Program,
    Varies,
    comparison_fixture,
    in_each_mode,
    public_build_fixture,
)
from modes import MODES, NOBODY

BECOME_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
# Prints the shell's credentials. Then, over all its threads: each uid and gid, the largest
# capability set of each kind, and whether any may still gain privileges. A thread with fewer rights
# than the others therefore changes nothing.
SHOW_RIGHTS = """
grep -E '^(Uid|Gid|Cap|NoNewPrivs)' /proc/$$/status
grep -hE '^(Uid|Gid|Cap)' /proc/$$/task/*/status | sort -ru | awk '!/^Cap/ || !seen[$1]++'
grep -h ^NoNewPrivs /proc/$$/task/*/status | sort | head -n 1
"""
BWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--bind", "/dev/shm", "/dev/shm"]

FORKS = """
import os, time
kept = bytes(2_000_000)  # so that the heap profile is sure to have a sample here
while time.process_time() < 0.2:
    pass
for status in range(3):
    if (child := os.fork()) == 0:
        os._exit(status)
    print("child", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
PAGE = """<p id="sum"></p><script>
let sum = 0;
for (let i = 0; i < 3e7; i++) sum += i % 7;
document.getElementById("sum").textContent = "sum " + sum;
</script>"""


def allows(trial, command):
    return trial.harness.run([*trial.as_user, *command], check=False).returncode == 0


def needs_namespaces(*flags):
    def prepare(trial, _port):
        if not allows(trial, ["unshare", *flags, "true"]):
            pytest.skip(f"this machine does not allow unshare {' '.join(flags)}")

    return prepare


needs_user_namespaces = needs_namespaces("--map-root-user", "--mount-proc", "--pid", "--fork")


def make_mount_namespace(trial, port):
    """Keeps a new mount namespace alive with a process that exits once hidden/file is read."""
    needs_namespaces("--mount")(trial, port)
    script = "mount -t tmpfs none hidden && mkfifo hidden/file && echo && echo inside >hidden/file"
    (trial.scratch / "hidden").mkdir()
    command = ["unshare", "--mount", "sh", "-c", script]
    holder = trial.harness.start(command, cwd=trial.scratch, stderr=subprocess.STDOUT)
    assert holder.stdout.readline() == "\n"
    (trial.scratch / "namespace").symlink_to(f"/proc/{holder.pid}/ns/mnt")


def write_page(trial, _port):
    (trial.scratch / "page.html").write_text(PAGE)


def write_page_for_sandbox(trial, port):
    needs_user_namespaces(trial, port)
    write_page(trial, port)


def chromium(name, flags, **row):
    flags = [*CHROMIUM_FLAGS, *flags, "--user-data-dir={scratch}/profile", "--log-level=3"]
    return Program(
        name,
        ["chromium", *flags, "--dump-dom", "file://{scratch}/page.html"],
        shows=">sum 89999995<",
        env={"DBUS_SESSION_BUS_ADDRESS": "disabled:", "DBUS_SYSTEM_BUS_ADDRESS": "disabled:"},
        process_count=3,
        busy_in="chromium",
        has_own_malloc=True,
        varies=(Varies(r"(?<=\[: )\d+", "Debian's start script may print the free memory"),),
        **row,
    )


def python_forks(version, *flags):
    def prepare(trial, _port):
        (trial.scratch / "python").symlink_to(pythons.interpreter(version))

    return Program(
        "".join([f"python{version}-fork", *flags]),
        # CPython swallows the fork warning if it is an error, so have it printed instead.
        ["{scratch}/python", *flags, "-Werror", "-Walways::DeprecationWarning", "-c", FORKS],
        shows="child 0\nchild 1\nchild 2\n",
        prepare=prepare,
        busy_in="python" if flags else "<module>",
    )


PROGRAMS = [
    Program("setpriv", [*BECOME_NOBODY, "id"], shows=f"uid={NOBODY}", user="root"),
    Program(
        "setpriv-keeps-a-capability",
        [*BECOME_NOBODY, "--inh-caps=+kill", "--ambient-caps=+kill", "sh", "-c", SHOW_RIGHTS],
        shows=r"CapEff:\t0+20\n",
        user="root",
    ),
    Program(
        "setpriv-no-new-privs",
        ["setpriv", "--no-new-privs", "sh", "-c", SHOW_RIGHTS],
        shows=r"NoNewPrivs:\t1",
        user="unprivileged",
    ),
    Program(
        "nsenter",
        ["nsenter", "--mount={scratch}/namespace", "cat", "{scratch}/hidden/file"],
        shows="inside",
        user="root",
        prepare=make_mount_namespace,
    ),
    Program(
        "unshare-user",
        ["unshare", "--map-root-user", "sh", "-c", "id -u | tee id"],
        shows="^0\n",
        user="unprivileged",
        prepare=needs_user_namespaces,
    ),
    Program(
        "unshare-pid",
        ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", "echo $$"],
        shows="^1\n",
        user="unprivileged",
        prepare=needs_user_namespaces,
    ),
    Program(
        "bubblewrap",
        [*BWRAP, "--bind", "{folder}", "{folder}", "--proc", "/proc", "--hostname", "box"]
        + ["sh", "-c", f"uname -n | tee name; {SHOW_RIGHTS}"],
        shows=r"box\n.*CapEff:\t0+\n",
        user="unprivileged",
        prepare=needs_user_namespaces,
    ),
    chromium(
        "chromium",
        [],
        user="unprivileged",
        prepare=write_page_for_sandbox,
        modes=("cpu", "all", "sidecar"),
    ),
    # Chromium refuses to use its sandbox as root.
    chromium("chromium-as-root", ["--no-sandbox"], user="root", prepare=write_page, modes=("all",)),
    *(python_forks(version) for version in ("3.12", "3.13", "3.14")),
    *(python_forks(version, "-I") for version in ("3.12", "3.14")),
]


@in_each_mode(PROGRAMS)
def test_same_as_unprofiled(comparison, program, mode):
    comparison.check(program, mode)


@pytest.mark.parametrize(
    "script",
    [
        'echo "$LD_PRELOAD"',
        'echo "$LD_PRELOAD" >&2',
        'echo "$LD_PRELOAD" >file',
        '[ -z "$LD_PRELOAD" ]',
    ],
    ids=["stdout", "stderr", "file", "status"],
)
def test_a_difference_is_noticed(comparison, script):
    program = Program(script, ["sh", "-c", f"echo ran; {script}"], shows="ran")
    with pytest.raises(AssertionError, match="it differs from unprofiled"):
        comparison.check(program, MODES["cpu"])


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_a_run_that_was_not_profiled_is_noticed(comparison, mode):
    program = Program("off", ["echo", "ran"], shows="ran", env={"RINGPROF_ENABLED": 0})
    with pytest.raises(AssertionError, match="no cpu profile|has the processes"):
        comparison.check(program, mode)

"""Compares a program's status, output and files between an unprofiled and a profiled run."""

import difflib
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass, field

import processes
import pytest
from harness import ASAN_RUNTIME, Harness
from modes import IS_ROOT, MODES, UNPROFILED, Trial, assert_profiled, copy_build, public_folder

TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Varies:
    """Text that is left out of the comparison, and why it can't be the same."""

    pattern: str
    reason: str
    modes: tuple[str, ...] = (UNPROFILED.name, *MODES)


@dataclass(frozen=True)
class Program:
    """One program to compare. In `argv`, {port}, {folder} and {scratch} are filled in each run."""

    name: str
    argv: list
    shows: str  # a regex that the unprofiled run's output must match, to prove that it worked
    status: int = 0
    user: str = "any"  # or "root", or "unprivileged"
    # Called with the trial and the port before the program starts. It may return a command prefix,
    # which is not profiled, and it may skip the test.
    prepare: Callable | None = None
    # For a server: gets the trial and the port, and returns the answers. Then SIGTERM is sent.
    client: Callable | None = None
    choose_port: Callable = processes.free_port
    env: dict = field(default_factory=dict)
    process_count: int = 1  # at least this many must be in the profile
    busy_in: str | None = None  # see assert_profiled
    # A heap profile can't see a malloc that is linked into the program.
    has_own_malloc: bool = False
    varies: tuple[Varies, ...] = ()
    modes: tuple[str, ...] = tuple(MODES)


@dataclass
class Observation:
    status: int
    stdout: str
    stderr: str
    answers: str
    files: dict[str, str]

    def __str__(self):
        parts = {"stdout": self.stdout, "stderr": self.stderr, "answers": self.answers}
        parts |= {f"file {name}": text for name, text in self.files.items()}
        sections = (f"[{name}]\n{text}" for name, text in parts.items())
        return f"[status] {self.status}\n" + "".join(sections)

    def difference_from(self, unprofiled):
        lines = [str(each).splitlines() for each in (unprofiled, self)]
        return "\n".join(difflib.unified_diff(*lines, "unprofiled", "profiled", lineterm=""))


def in_each_mode(programs):
    """Parametrizes a test by `program` and `mode`."""
    pairs = [(program, MODES[name]) for program in programs for name in program.modes]
    ids = [f"{program.name}-{mode.name}" for program, mode in pairs]
    return pytest.mark.parametrize(("program", "mode"), pairs, ids=ids)


def describe_file(path):
    found = path.lstat()
    content = path.read_text(errors="backslashreplace") if stat.S_ISREG(found.st_mode) else ""
    return f"{stat.filemode(found.st_mode)} {found.st_uid}:{found.st_gid}\n{content}"


def observe(program, trial):
    port = program.choose_port()
    places = {"port": port, "folder": trial.folder, "scratch": trial.scratch}
    argv = [re.sub(r"\{(\w+)\}", lambda m: str(places[m[1]]), str(word)) for word in program.argv]
    prefix = (program.prepare and program.prepare(trial, port)) or []
    process = trial.start(argv, prefix, program.env, timeout=TIMEOUT_SECONDS)
    answers = ""
    if program.client:
        answers = serve(program, trial, process, port)
    stdout, stderr = process.communicate()

    def comparable(text):
        text = re.sub(rf"\b{port}\b", "PORT", text.replace(str(trial.root), "ROOT"))
        for varies in program.varies:
            if trial.mode.name in varies.modes:
                text = re.sub(varies.pattern, "", text, flags=re.MULTILINE)
        return text

    paths = sorted(trial.folder.rglob("*"))
    files = {str(path.relative_to(trial.folder)): comparable(describe_file(path)) for path in paths}
    return Observation(process.returncode, *map(comparable, (stdout, stderr, answers)), files)


def serve(program, trial, process, port):
    def has_ended():
        return process.poll() is not None

    processes.wait_until(lambda: has_ended() or processes.is_listening(port), "it to listen")
    if has_ended():
        return "(it ended before it listened)"
    answers = program.client(trial, port)
    process.terminate()
    return answers


class Comparison:
    """Runs each program unprofiled once, and compares every mode with that run."""

    def __init__(self, build):
        self._build = build
        self._unprofiled = {}

    def check(self, program, mode):
        if program.user == "root" and not IS_ROOT:
            pytest.skip("needs root")
        if program.name not in self._unprofiled:
            self._unprofiled[program.name] = self._run(program, UNPROFILED)
        self._run(program, mode)

    def _run(self, program, mode):
        with public_folder() as root, public_folder("/dev/shm") as runtime_dir:
            (root / "reports").mkdir()
            harness = Harness(root, runtime_dir, root / "reports")
            try:
                trial = Trial(harness, mode, self._build, root, program.user == "unprivileged")
                seen = observe(program, trial)
                if mode == UNPROFILED:
                    has_worked = re.search(program.shows, str(seen), re.DOTALL | re.MULTILINE)
                    assert has_worked and seen.status == program.status, (
                        f"it failed unprofiled:\n{seen}"
                    )
                else:
                    unprofiled = self._unprofiled[program.name]
                    assert seen == unprofiled, (
                        f"it differs from unprofiled:\n{seen.difference_from(unprofiled)}"
                    )
                profiles = trial.finish()
                if program.has_own_malloc:
                    profiles.pop("heap", None)
                assert_profiled(profiles, program.process_count, program.busy_in)
                return seen
            finally:
                harness.close()


@pytest.fixture(name="public_build", scope="session")
def public_build_fixture():
    if ASAN_RUNTIME:
        pytest.skip("a sanitized library needs a sanitized program")
    with public_folder() as folder:
        copy_build(folder)
        yield folder


@pytest.fixture(name="comparison", scope="session")
def comparison_fixture(public_build):
    return Comparison(public_build)

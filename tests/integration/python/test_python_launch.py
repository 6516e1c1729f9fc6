"""`ringprof run` loads its binding into unmodified Python programs, or says why it can't."""

import shutil

import pytest
import pythons
from harness import BUILD
from hosts import MS
from pythons import interpreter

pytestmark = pythons.unsanitized
# Runs for a fixed CPU time, so that it spans several samples however fast the machine is.
BURN = """
import time
def burn():
    end = time.thread_time() + 0.06
    while time.thread_time() < end: sum(range(10_000))
burn()
"""


def test_a_venv_in_a_subprocess_whose_pythonpath_was_replaced(harness):
    harness.run([interpreter(), "-m", "venv", "--without-pip", "venv"])
    script = 'PYTHONPATH=/nowhere venv/bin/python -c "$0"; true'
    result = harness.profile(["sh", "-c", script, BURN], ["-q"])
    assert result.folded.inclusive_ns("burn") > 0
    assert result.stderr == ""


@pytest.mark.parametrize("version", [None, "3.14"])
@pytest.mark.parametrize("source", [None, "MARK = 1", "import not_there", "1 / 0"])
def test_sys_path_and_the_users_sitecustomize_are_as_when_unprofiled(harness, version, source):
    if source:
        (harness.folder / "sitecustomize.py").write_text(f"print('ran')\n{source}")
    code = "import sys; print(sys.path, getattr(sys.modules.get('sitecustomize'), 'MARK', 0))"
    command, env = [interpreter(version), "-B", "-c", code], {"PYTHONPATH": harness.folder}
    plain, profiled = harness.run(command, env=env), harness.profile(command, ["-q"], env=env)
    assert (profiled.stdout, profiled.stderr) == (plain.stdout, plain.stderr)


def test_the_package_can_be_imported_and_configure_adds_its_tags(harness):
    code = f"import ringprof; assert ringprof.configure(tags={{'zone': 'eu'}})\n{BURN}"
    harness.ringprof("run", "-o", "out.pb.gz", "--", interpreter(), "-B", "-c", code)
    assert pythons.labels_in(pythons.read_after_exporter_ends(harness), "burn", "zone") == {"eu"}


@pytest.mark.parametrize("flags", [["-I"], ["-uE"], ["-X", "utf8", "-S"]])
def test_an_interpreter_flag_that_prevents_loading_the_binding_is_named(harness, flags):
    result = harness.profile([interpreter(), *flags, "-c", BURN], ["-q"])
    assert "native frames only" in result.stderr
    assert f"-{flags[-1][-1]}" in result.stderr
    assert result.folded.total_ns > 10 * MS
    assert "burn" not in result.folded.functions


@pytest.mark.parametrize("flags", [[], ["-I"], ["-S"]])
def test_a_program_that_embeds_python_has_frames_or_gets_a_warning(harness, flags):
    (harness.folder / "editor").symlink_to(interpreter())
    result = harness.profile(["./editor", *flags, "-c", BURN], ["-q"])
    assert result.stderr.count("native frames only for editor") == len(flags)
    assert ("burn" in result.folded.functions) == (not flags)


def test_script_arguments_and_option_values_are_not_taken_for_interpreter_flags(harness):
    command = [interpreter(), "-W", "ignore::ImportWarning", "-Wignore::SyntaxWarning", "-c", BURN]
    assert harness.profile([*command, "-I"], ["-q"]).stderr == ""


@pytest.mark.parametrize(
    ("disguise", "reason"),
    [
        ("sys.version_info = (3, 9, 0)", "CPython 3.10 to 3.14"),
        ("sys.version_info = (3, 15, 0)", "CPython 3.10 to 3.14"),
        ("sys.abiflags = 't'", "with the GIL"),
        ("import _imp; _imp.extension_suffixes = lambda: ['.other.so']", "not built for it"),
    ],
)
def test_an_unsupported_interpreter_gets_a_warning(harness, disguise, reason):
    harness.run([interpreter(), "-m", "venv", "--without-pip", "venv"])
    (packages,) = harness.folder.glob("venv/lib/*/site-packages")
    (packages / "disguise.pth").write_text(f"import sys; {disguise}\n")
    result = harness.profile(["venv/bin/python", "-c", BURN], ["-q"])
    assert result.stderr.count("native frames only") == 1
    assert reason in result.stderr
    assert result.folded.total_ns > 10 * MS


def test_an_installed_and_moved_tree(harness):
    python = interpreter()
    harness.run(
        ["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", harness.folder / "a"]
    )
    shutil.move(harness.folder / "a", harness.folder / "b")
    (command,) = harness.folder.glob("b/**/bin/ringprof")
    code = f"import ringprof; print(ringprof.__file__)\n{BURN}"
    result = harness.run([command, "run", "-q", "-o", "out.pb.gz", "--", python, "-c", code])
    assert result.stdout.startswith(str(harness.folder / "b"))
    assert pythons.read_after_exporter_ends(harness).cpu_under("burn") > 0


@pytest.mark.parametrize("folder", ["with a blank", "with:colon and $sign"])
def test_a_tree_in_a_folder_that_the_variables_cannot_quote(harness, folder):
    root = harness.folder / folder
    harness.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root])
    (command,) = root.glob("**/bin/ringprof")
    code = f"import ringprof, sys; print(ringprof.__file__); print(sys.path)\n{BURN}"
    script = ["sh", "-c", 'PYTHONPATH= "$0" -c "$1"', interpreter(), code]
    result = harness.run([command, "run", "-q", "-o", "out.pb.gz", "--", *script])
    file, path = result.stdout.splitlines()
    assert file.startswith(str(root)) and result.stderr == ""
    assert path + "\n" == harness.run([interpreter(), "-c", "import sys; print(sys.path)"]).stdout
    assert pythons.read_after_exporter_ends(harness).cpu_under("burn") > 0
    assert not harness.sessions()

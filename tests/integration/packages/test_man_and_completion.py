"""The man pages and the shells' completion, as `meson install` leaves them."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import subprocess
import tty

import pytest
from harness import ASAN_RUNTIME, BUILD, EXPORTER, SOURCE

pytestmark = pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the same files as without a sanitizer")

# What is typed, and the only word that completes it.
CASES = {
    "ringprof snap": "snapshot",
    "ringprof run --ring-m": "--ring-max",
    "ringprof run --no-subp": "--no-subprocesses",
    "ringprof run --unwinder fr": "frame-pointer",
    "ringprof run --app shop --protocol o": "otlp",
    "ringprof run -o day": "day.rcap",
    "ringprof run --rate 50 sha512s": "sha512sum",
    "ringprof run -- sha512s": "sha512sum",
    "ringprof run -- sha512sum day": "day.rcap",
    "ringprof replay day": "day.rcap",
    "ringprof replay day.rcap --sh": "--shift-to-now",
    "ringprof diff --rules-f": "--rules-file",
    "ringprof top --type inuse_o": "inuse_objects",
    "ringprof set pa": "pause",
    "ringprof status --dir d": "data",
    "ringprof-exporter --summ": "--summary",
    "ringprof-exporter --log-level de": "debug",
}


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    root = tmp_path_factory.mktemp("installed")
    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--tags=man", "--destdir", root]
    subprocess.run(install, check=True, timeout=300)
    return next(root.rglob("man")).parent


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def render(harness, page):
    result = harness.run([need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=999n", page])
    assert result.stderr == ""
    return result.stdout


def words(text):
    return re.findall(r"[\w-]+", text.replace("Usage:", "").replace("Options:", ""))


def test_the_man_pages_say_all_that_help_does(harness, share):
    page = render(harness, share / "man/man1/ringprof.1")
    sections = dict(re.findall(r"(?ms)^   (\w+)\n(.*?)(?=^ {0,3}\w)", page))
    names = re.findall(r"(?m)^  (\w+)", harness.ringprof("--help").stdout)
    assert list(sections) == names and "run" in names
    for name in names:
        text = harness.ringprof(name, "--help").stdout
        if "the options of run" in sections[name]:
            text = text.partition("Options:")[0] + "It takes the options of run"
        assert words(sections[name]) == words(text)
    assert "RINGPROF_SERVER, or else PYROSCOPE_SERVER_ADDRESS" in page

    page = " ".join(words(render(harness, share / "man/man1/ringprof-exporter.1")))
    for line in harness.run([EXPORTER, "--help"]).stdout.splitlines():
        assert " ".join(words(line)) in page


def test_the_librarys_page_declares_each_public_function(harness, share):
    page = render(harness, share / "man/man3/ringprof.3")
    header = SOURCE / "collector/ringprof.h"
    declared = re.findall(r"(?m)^RINGPROF_API (.*?\()", header.read_text())
    assert len(declared) > 20
    assert [start for start in declared if start not in page] == []
    assert "-EALREADY if already started" in page


def type_into(harness, shell, setup):
    """Presses Tab after each case in a real terminal, and returns the lines that it gave."""
    lines = harness.folder / "lines"
    script = f'note() {{ echo "$*" >>{lines}; }}; {setup}\n'
    # Control-A goes to the start of the line.
    script += "".join(f"{typed}\t\x01note \n" for typed in CASES) + "exit\n"
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        # Raw from the start, or the terminal would itself act on what is typed ahead.
        tty.setraw(theirs)
        process = harness.start(
            shell, stdin=theirs, stdout=theirs, stderr=theirs, env={"TERM": "xterm"}
        )
        os.close(theirs)
        terminal.write(script.encode())
        with contextlib.suppress(OSError):
            while terminal.read(4096):
                pass
        process.wait()
    return lines.read_text().splitlines()


def in_bash(harness, share):
    script = share / "bash-completion/completions/ringprof-exporter.bash"
    return type_into(harness, ["bash", "--norc", "-i"], f"source {script}")


def in_bash_with_its_completion_package(harness, share):
    script = "/usr/share/bash-completion/bash_completion"
    if not os.path.exists(script):
        pytest.skip("bash-completion is not installed")
    return type_into(harness, ["bash", "--norc", "-i"], f"XDG_DATA_DIRS={share}; source {script}")


def in_zsh(harness, share):
    setup = f"fpath+=({share}/zsh/site-functions); bindkey -e; autoload compinit; compinit -uD"
    return type_into(harness, [need("zsh"), "-fi"], setup)


def in_fish(harness, share):
    script = f"set fish_complete_path {share}/fish/vendor_completions.d\n"
    script += "".join(f"echo (complete -C {shlex.quote(typed)} | cut -f 1)\n" for typed in CASES)
    # It completes only commands that exist.
    path = f"{BUILD}/tools:{EXPORTER.parent}:/usr/bin:/bin"
    found = harness.run([need("fish"), "--no-config", "-c", script], env={"PATH": path}).stdout
    pairs = zip(CASES, found.splitlines(), strict=True)
    return [f"{typed.rpartition(' ')[0]} {offers.partition(' ')[0]}" for typed, offers in pairs]


@pytest.mark.parametrize("shell", [in_bash, in_bash_with_its_completion_package, in_zsh, in_fish])
def test_tab_completes(harness, share, shell):
    (harness.folder / "day.rcap").touch()
    (harness.folder / "data").mkdir()
    expected = [f"{typed.rpartition(' ')[0]} {word}" for typed, word in CASES.items()]
    assert [line.rstrip("/") for line in shell(harness, share)] == expected

"""Runs each example in README.md and docs/*.md against an installation, as it is written.

Only the server's address, ports and absolute paths are replaced. An example must succeed, say
nothing of a problem, and reach the server if it names one. One that can't be run says so in the
line before it: `<!-- Not run: REASON -->`.
"""

import importlib.util
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import pythons
import rubies
from harness import ASAN_RUNTIME, BUILD, SOURCE
from manual import BLOCKS, blocks
from receiver import Receiver

pytestmark = pytest.mark.skipif(
    bool(ASAN_RUNTIME), reason="a sanitized library needs sanitized programs"
)

# All that is on PATH beside ringprof, so that an unmarked example installs nothing.
TOOLS = "as cat cc curl ld ldd make objcopy pkg-config sh sleep strip"
STAND_INS = "api job program server shop"
ROUTINE = re.compile(r"ringprof: (wrote |.* gives only inuse_space)")

# Whoever types the next command has waited for the one in the background to come up.
SHELL_START = """
set -euo pipefail
await() { until "$@" 2>/dev/null; do sleep 0.05; done; }
has_exporter() { ringprof status >/dev/null; }
has_samples() { [[ $(ringprof status --json) =~ \\"samples\\":\\ [1-9] ]]; }
"""

# What the examples take for granted. In Python, an entry applies if the example holds its key.
C_FRAME = """
#include <ringprof.h>
#include <stdio.h>
const char *tenant = "acme";
const uint8_t span_id[8] = {1}, trace_id[16] = {2};
int request;
void handle(int number) { (void)number; }
int main(void) {
%s
return *ringprof_last_error() != 0;
}
"""
PYTHON_GIVENS = {
    "find_nearest": "def find_nearest(count): return sum(range(count))",
    "app.wsgi_app": "import flask; app = flask.Flask('shop')",
    "app.add_middleware": "import starlette.applications as s; app = s.Starlette()",
    "_application()": "import django.conf; django.conf.settings.configure(); "
    "from django.core.asgi import get_asgi_application; "
    "from django.core.wsgi import get_wsgi_application",
}
RUBY_FRAME = """
require 'ringprof'
def tenant = Struct.new(:id).new(7)
def work = 300_000.times.sum
alias checkout work
def use(kind, &) = kind.new(->(_) { [200, {}, []] }, &).call('PATH_INFO' => '/')
%s
Thread.list.each { |thread| thread.join unless thread == Thread.current }
"""
RUST_FRAME = "fn main() -> Result<(), Box<dyn std::error::Error>> {\n%s\nOk(())\n}"


def examples(language):
    def marks(block):
        reason = block.reason_not_run
        return [pytest.mark.skip(reason=f"{block}: {reason}")] if reason else []

    found = [block for block in BLOCKS if block.language == language]
    assert found
    return pytest.mark.parametrize(
        "block", [pytest.param(block, id=str(block), marks=marks(block)) for block in found]
    )


@dataclass
class Installation:
    root: Path
    programs: Path
    libraries: Path


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("installed")
    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", root]
    subprocess.run(install, check=True, timeout=300)
    programs = next(root.glob("**/bin/ringprof-exporter")).parent
    for name in TOOLS.split():
        if found := shutil.which(name, path="/usr/bin:/bin") or shutil.which(name):
            (programs / name).symlink_to(found)
    source = SOURCE / "tests/workloads/manual/stand_in.c"
    subprocess.run(["cc", "-g", source, "-o", root / "stand_in"], check=True, timeout=300)
    return Installation(root, programs, next(root.rglob("libringprof.so")).parent)


@pytest.fixture
def receiver(harness, installed):
    harness.env |= {
        "PATH": installed.programs,
        "LD_LIBRARY_PATH": installed.libraries,
        "PKG_CONFIG_PATH": installed.libraries / "pkgconfig",
        "PKG_CONFIG_SYSROOT_DIR": installed.root,
    }
    with Receiver() as listening:
        yield listening


def localized(block, harness, receiver):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    text = re.sub(r"\b9100\b", str(port), block.text)
    text = text.replace("localhost:4040", f"127.0.0.1:{receiver.port}")
    hosts = re.findall(r"(?:://|--server[ =](?!\w+://))([^\s/'\"]+)", text)
    assert set(hosts) <= {f"127.0.0.1:{port}", f"127.0.0.1:{receiver.port}"}
    return re.sub(r"(?<=[ =])/(?:run|srv|tmp|var/spool)/", f"{harness.folder}/", text)


def check(block, harness, receiver, command, env=None):
    said = harness.run(command, env=env).stderr
    if "--log-level" not in block.text:
        notes = [line for line in said.splitlines() if re.match(r"ringprof\b|.*Warning", line)]
        assert [line for line in notes if not ROUTINE.match(line)] == []
    if "localhost:4040" in block.text:
        receiver.wait_for(lambda: receiver.pushes)


def furnish(harness, installed, block):
    folder = harness.folder
    for name in STAND_INS.split():
        shutil.copy(installed.root / "stand_in", folder / name)
    shutil.copy(SOURCE / "docs/examples/embedded.c", folder / "shop.c")
    (folder / "debug").mkdir()
    (folder / "Makefile").write_text("all:\n\t./job\n")
    (folder / "app.py").write_text("sum(range(1_000_000))\n")
    (folder / "app.rb").write_text("300_000.times.sum\n")
    for other in blocks(block.page):
        if name := re.match(r"# (\w+\.\w+)\n", other.text):
            (folder / name[1]).write_text(other.text)

    interpreters = {"python3": pythons.interpreter, "ruby": lambda: first_ruby().path}
    for name, find in interpreters.items():
        if f" {name} " in block.text and not (installed.programs / name).exists():
            (installed.programs / name).symlink_to(find())


def first_ruby():
    return next(iter(rubies.built().values()), None) or pytest.skip("-Drubies names no Ruby")


def as_typed(line):
    command = re.sub(r"\s+#.*", "", line)
    if not command.endswith("&"):
        return line
    condition = "has_exporter" if command.startswith("ringprof-exporter") else "has_samples"
    return f"STAND_IN_SERVES=1 {command}\nawait {condition}"


@examples("sh")
def test_shell(harness, installed, receiver, block):
    furnish(harness, installed, block)
    lines = [as_typed(line) for line in localized(block, harness, receiver).splitlines()]
    end = "for job in $(jobs -p); do kill $job; done; wait"
    script = "\n".join([SHELL_START, "{", *lines, "}", end])
    check(block, harness, receiver, [shutil.which("bash"), "-c", script])
    for name in re.findall(r" -o (\S+)", "\n".join(lines)):
        assert (harness.folder / name).stat().st_size > 0


@examples("c")
def test_c(harness, installed, receiver, block):
    (harness.folder / "a.c").write_text(C_FRAME % localized(block, harness, receiver))
    build = "cc -Wall -Werror a.c $(pkg-config --cflags --libs ringprof)"
    harness.run([shutil.which("sh"), "-c", build])
    check(block, harness, receiver, ["./a.out"])


@examples("python")
def test_python(harness, installed, receiver, block):
    givens = [code for key, code in PYTHON_GIVENS.items() if key in block.text]
    for package in re.findall(r"(?m)^import (\w+)", "\n".join(givens)):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{block}: {package} is not installed")
    script = "\n".join([*givens, localized(block, harness, receiver)])
    env = {"PYTHONPATH": installed.libraries / "ringprof/python"}
    check(block, harness, receiver, [pythons.interpreter(), "-c", script], env)


@examples("ruby")
def test_ruby(harness, receiver, block):
    script = RUBY_FRAME % localized(block, harness, receiver)
    check(block, harness, receiver, first_ruby().command("-w", "-e", script))


@pytest.fixture(scope="module")
def rustc(installed):
    """Without cargo, whose lock the crate's own tests hold for long."""
    program = shutil.which("rustc") or pytest.skip("there is no rustc: tools/dev/install-rust")
    command = [program, "--edition=2021", "-L", installed.root, "-L", installed.libraries]
    crate = ["--crate-type=rlib", "--crate-name=ringprof", "-lstatic=ringprof"]
    source = SOURCE / "collector/bindings/rust/src/lib.rs"
    prefix = ["env", f"RINGPROF_CHECKOUT={installed.root}"]
    subprocess.run([*prefix, *command, *crate, source, "--out-dir", installed.root], check=True)
    return [*command, "--extern=ringprof"]


@examples("rust")
def test_rust(harness, receiver, rustc, block):
    source = harness.folder / "example.rs"
    source.write_text(RUST_FRAME % localized(block, harness, receiver))
    subprocess.run([*rustc, "-Dwarnings", source, "--out-dir", harness.folder], check=True)
    check(block, harness, receiver, ["./example"])

"""Builds the programs in tests/workloads/symbols, and asks the symbolizer about them."""

import functools
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections import namedtuple
from pathlib import Path

import processes
import pytest
from harness import BUILD, SOURCE

DRIVER = BUILD / "tests/unit/symbolize/symbols-driver"
SOURCES = SOURCE / "tests/workloads/symbols"
CHAIN = ["innermost", "middle", "outermost"]

Frame = namedtuple("Frame", "function system_name file line start_line")
Symbol = namedtuple("Symbol", "address size")

_programs = tempfile.TemporaryDirectory(prefix="ringprof-symbols-")


def tool(*argv, cwd=None, input=None):
    """The output of a compiler or the like. Skips the test if it is not installed."""
    if not shutil.which(argv[0]):
        pytest.skip(f"{argv[0]} is not installed")
    # Debian's binutils would ask the machine's debuginfod servers.
    env = {name: value for name, value in os.environ.items() if "DEBUGINFOD" not in name}
    result = subprocess.run(
        argv, cwd=cwd, env=env, input=input, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, f"{argv}: {result.stderr}"
    return result.stdout


def c_flags():
    return ["-O2", "-g", "-D_GNU_SOURCE", f"-I{SOURCE}"]


@functools.cache
def mark_object():
    path = Path(_programs.name, "mark.o")
    tool("gcc", *c_flags(), "-fPIC", "-c", SOURCES / "mark.c", "-o", path)
    return path


@functools.cache
def build(source, command="gcc"):
    """Compiles a program once and returns its path. Tests share the file and must not change it."""
    folder = Path(tempfile.mkdtemp(dir=_programs.name))
    compiler, *flags = command.split()
    if compiler == "rustc":
        flags = ["-O", "-g", f"-Clink-arg={mark_object()}", "-Clink-arg=-lc", *flags]
    else:
        flags = [*c_flags(), f"-I{SOURCE}", "-Wl,--build-id", mark_object(), *flags]
    tool(compiler, SOURCES / source, *flags, "-o", folder / "program", cwd=folder)
    return folder / "program"


def marks(program):
    """Runs the program, and returns the addresses that it printed for each label, in call order."""
    found = {}
    for label, address in map(str.split, tool(program).splitlines()):
        found.setdefault(label, []).append(int(address, 16))
    return found


def line_of(source, text):
    lines = (SOURCES / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def build_id(path):
    found = re.search(r"Build ID: (\w+)", tool("readelf", "-n", "-wN", path))
    return found[1] if found else None


def symbols_of(path, *flags):
    rows = map(str.split, tool("nm", "-P", "--defined-only", *flags, path).splitlines())
    return {
        name: Symbol(int(address, 16), int(size[0], 16) if size else 0)
        for name, kind, address, *size in rows
        if kind in "tTW"
    }


def library_of(folder, functions):
    """A library with a function of 4 bytes for each name, and their addresses."""
    text = "".join(
        f'.type "{name}", %function\n"{name}": .fill 4\n.size "{name}", 4\n' for name in functions
    )
    library = folder / "library.so"
    tool("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", library, input=text)
    table = symbols_of(library)
    return library, [table[name].address for name in functions]


def sections_of(path):
    """Maps each section's name to its address, file offset and size."""
    rows = re.findall(r"\] (\.\S+) +\S+ +(\w{16}) (\w+) (\w+)", tool("readelf", "-SW", "-wN", path))
    return {name: tuple(int(number, 16) for number in numbers) for name, *numbers in rows}


def split_debug(program, stripped, debug, link=False):
    debug.parent.mkdir(parents=True, exist_ok=True)
    stripped.parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", program, debug)
    tool("objcopy", "-S", *([f"--add-gnu-debuglink={debug}"] if link else []), program, stripped)
    return stripped


def path_by_build_id(folder, path):
    identity = build_id(path)
    return folder / ".build-id" / identity[:2] / f"{identity[2:]}.debug"


def own_libc():
    return Path(re.search(r"/\S+/libc\.so\.6", Path("/proc/self/maps").read_text())[0])


def names(frames):
    return [frame.function for frame in frames]


def silent_server():
    """A loopback socket that accepts connections and never answers, and its URL."""
    server = socket.create_server(("127.0.0.1", 0))
    server.settimeout(processes.DEADLINE_SECONDS)
    return server, f"http://127.0.0.1:{server.getsockname()[1]}"


class Symbolizer:
    """Drives one symbolizer through tests/unit/symbolize/driver.c.

    A function without a name has no frames, unless `offsets` asks for its `module+0xSTART`.
    """

    def __init__(
        self, harness, debug_path=(), cache_bytes=16 << 20, env=None, prefix=(), offsets=False
    ):
        self.offsets = offsets
        argv = [*prefix, DRIVER, cache_bytes, *debug_path]
        if "ASAN_OPTIONS" in harness.env:
            # A corrupt file can cause a huge allocation. Let malloc fail, as it would without ASan.
            options = harness.env["ASAN_OPTIONS"] + ":detect_leaks=1:allocator_may_return_null=1"
            env = {"ASAN_OPTIONS": options, **(env or {})}
        self.process = harness.start(argv, env=env, stdin=subprocess.PIPE)

    def send(self, *fields):
        print(*fields, sep="\t", file=self.process.stdin, flush=True)

    def receive(self):
        lines = []
        while (line := self.process.stdout.readline()) != ".\n":
            assert line, f"the driver ended: {self.process.stderr.read()}"
            lines.append(line[:-1])
        return lines

    def command(self, *fields):
        self.send(*fields)
        return self.receive()

    def module(self, path, kind="file", identity=build_id, reach=True):
        identity = identity(path) if callable(identity) else identity
        [number] = self.command("module", kind, identity or "-", path)
        if reach:
            self.command("reach", number, path)
        return number

    def answers(self, count):
        """The frames of each address of the `resolve` that was just sent."""
        rows = sorted((line.split("\t") for line in self.receive()), key=lambda row: int(row[0]))
        assert [int(row[0]) for row in rows] == list(range(count)), "each is answered once"
        return [
            [
                Frame(*row[at : at + 3], *map(int, row[at + 3 : at + 5]))
                for at in range(1, len(row), 5)
                if self.offsets or not re.search(r"\+0x[0-9a-f]+$", row[at])
            ]
            for row in rows
        ]

    def resolve(self, module, addresses):
        self.send("resolve", module, *addresses)
        return self.answers(len(addresses))

    def names(self, module, address):
        return names(self.resolve(module, [address])[0])

    def cache_bytes(self):
        return int(self.command("bytes")[0])

    def children(self):
        return list(filter(processes.is_running, processes.descendants(self.process.pid)))

    def finish(self):
        """Ends the driver, and returns the lines that it has logged."""
        _, log = self.process.communicate()
        assert self.process.returncode == 0, log
        return log.splitlines()


def look_up(harness, path, addresses, **options):
    """The frames of each address, from a new symbolizer. Fails if the symbolizer logs anything."""
    symbolizer = Symbolizer(harness, **options)
    answers = symbolizer.resolve(symbolizer.module(path), addresses)
    assert symbolizer.finish() == []
    return answers

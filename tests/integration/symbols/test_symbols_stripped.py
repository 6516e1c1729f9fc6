"""Code without a symbol: stripped functions, and the signal trampoline."""

import platform
import random
import re
from pathlib import Path

import captures
import pprof
import pytest
from harness import Harness
from symbols import (
    Symbolizer,
    build,
    look_up,
    names,
    own_libc,
    path_by_build_id,
    split_debug,
    symbols_of,
    tool,
)

ON_X86 = platform.machine() == "x86_64"


def unwind_entries(path: Path | str) -> list[range]:
    listing = tool("readelf", "-wN", "--debug-dump=frames", path)
    found = re.findall(r"FDE .* pc=(\w+)\.\.(\w+)", listing)
    return [range(int(start, 16), int(end, 16)) for start, end in found]


@pytest.mark.parametrize(
    "command",
    [
        "gcc",
        "gcc -no-pie -fno-pie",
        "gcc -no-pie -fno-pie -mcmodel=large",
        "gcc -no-pie -fno-pie -fno-dwarf2-cfi-asm",
        "clang -no-pie -fno-pie -mcmodel=large",
    ],
)
def test_each_byte_of_a_stripped_function_is_named_by_its_start(
    harness: Harness, tmp_path: Path, command: str
) -> None:
    program = build("chain.c", command)
    tool("objcopy", "--strip-all", program, tmp_path / "app")
    table = symbols_of(program)
    expected = {
        address: [f"app+{start:#x}"]
        for start, size in (table["main"], table["outermost"], table["mark"])
        for address in range(start, start + size)
    }
    expected[table["sized"].address] = []  # it has no unwind entry

    answers = look_up(harness, tmp_path / "app", list(expected), offsets=True)

    assert dict(zip(expected, map(names, answers), strict=True)) == expected


def test_a_stripped_function_is_one_row_live_and_in_replay(
    harness: Harness, tmp_path: Path
) -> None:
    program, debug = build("spin.c"), tmp_path / "debug"
    app = split_debug(program, tmp_path / "app", path_by_build_id(debug, program))
    tool("objcopy", "--strip-debug", program, tmp_path / "symbols-only")
    start, size = next(at for name, at in symbols_of(program).items() if name.startswith("spin"))
    live, capture, replayed = (tmp_path / name for name in ("p.pb.gz", "p.rcap", "again.pb.gz"))

    harness.ringprof("run", "--rate", "1000", "-o", live, "-o", capture, "--", app, 300)
    app.unlink()
    harness.ringprof("replay", "-o", replayed, capture)

    for profile in map(pprof.read, (live, replayed)):
        leaves = [sample.frames[0] for sample in profile.samples]
        inside = [leaf for leaf in leaves if leaf.mapping and leaf.mapping.path == str(app)]
        inside = [leaf for leaf in inside if start <= leaf.address < start + size]
        assert {leaf.function for leaf in inside} == {f"app+{start:#x}"}
        assert start not in {leaf.address for leaf in inside}, "the exact address stays"
        assert profile.cpu_under(f"app+{start:#x}") > profile.total() / 2
    [module] = [m for m in captures.inspect(harness, capture)["modules"] if m["path"] == str(app)]
    assert module["addresses"] > module["named"] == module["named_in_file"] == 0
    assert captures.replay(harness, "--debug-path", debug, capture).share("inlined_loop") > 0.5
    by_symbols = captures.replay(harness, "--debug-path", tmp_path / "symbols-only", capture)
    assert by_symbols.share("spin") > 0.5


def test_xz_has_a_row_for_each_function(harness: Harness, tmp_path: Path) -> None:
    rng = random.Random(1)
    (tmp_path / "text").write_text(" ".join(f"{rng.paretovariate(1):.2f}" for _ in range(150_000)))
    path = tmp_path / "p.pb.gz"

    harness.ringprof("run", "--rate", "1000", "-o", path, "--", "xz", "-k", tmp_path / "text")

    frames = {frame for sample in pprof.read(path).samples for frame in sample.frames}
    unnamed = [frame for frame in frames if re.match(r"liblzma.*\+0x", frame.function)]
    if not unnamed:
        pytest.skip("liblzma has its debug file here")
    entries = unwind_entries(unnamed[0].mapping.path)
    for frame in unnamed:
        starts = [entry.start for entry in entries if frame.address in entry]
        assert frame.function.endswith(f"+{(starts or [frame.address])[0]:#x}")
    assert len({frame.address for frame in unnamed}) > len({frame.function for frame in unnamed})


TRAMPOLINE = "__restore_rt" if ON_X86 else "__kernel_rt_sigreturn"


def test_a_handler_is_called_by_the_signal_trampoline(harness: Harness) -> None:
    folded = harness.profile([build("handler.c")]).folded

    callers = {s[s.index("on_signal") - 1] for s in folded.stacks if "on_signal" in s}
    assert callers == {TRAMPOLINE}


@pytest.mark.skipif(not ON_X86, reason="only x86-64 has its trampoline in the C library")
def test_the_trampoline_is_named_in_a_stripped_libc(harness: Harness, tmp_path: Path) -> None:
    libc = tmp_path / "libc.so.6"
    removed = ["-R", ".gnu_debuglink", "-R", ".note.gnu.build-id"]
    tool("objcopy", "--strip-all", *removed, own_libc(), libc)

    folded = harness.profile(["env", f"LD_LIBRARY_PATH={tmp_path}", build("handler.c")]).folded

    assert any(name.startswith("libc.so.6+0x") for name in folded.functions)
    callers = {s[s.index("on_signal") - 1] for s in folded.stacks if "on_signal" in s}
    assert callers == {"__restore_rt"}


def test_the_trampoline_is_named_in_arms_vdso(harness: Harness, tmp_path: Path) -> None:
    """As the kernel has it: a label with no size, a nop before it, and no unwind entry."""
    text = (
        "nop\nnop\n.globl __kernel_rt_sigreturn\n__kernel_rt_sigreturn: mov x8, #139\nsvc #0\nnop\n"
    )
    compiler = "aarch64-linux-gnu-gcc" if ON_X86 else "gcc"
    vdso = tmp_path / "vdso"
    tool(compiler, "-shared", "-nostdlib", "-xassembler", "-", "-o", vdso, input=text)
    start = symbols_of(vdso)["__kernel_rt_sigreturn"].address
    symbolizer = Symbolizer(harness)

    answers = symbolizer.resolve(symbolizer.module(vdso, "vdso"), range(start - 2, start + 9))

    assert list(map(names, answers)) == [[], *[["__kernel_rt_sigreturn"]] * 9, []]

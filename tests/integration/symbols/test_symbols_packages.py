"""Split DWARF in a .dwp package gives what the same program's .dwo files gave."""

import random
import shutil
from pathlib import Path

import pytest
from harness import Harness
from symbols import (
    CHAIN,
    SOURCES,
    Symbolizer,
    c_flags,
    line_of,
    look_up,
    marks,
    names,
    path_by_build_id,
    sections_of,
    split_debug,
    tool,
)

GCC_5 = "gcc -gdwarf-5"
# With a single code section, range lists are relative to the unit's start. The inlined calls
# interleave, so they need range lists.
SCATTERED = """
static inline int twice(volatile int *at) { return *at ? at[1] * at[2] : at[3] / at[4]; }
static inline int both(volatile int *at) { return twice(at) + twice(at + 9); }
int first(volatile int *at) { return at[5]; }
int scattered(volatile int *at, int n) { int sum = 0; while (n--) sum += both(at + n); return sum; }
"""


def build_split(folder: Path, command: str, source: str = "chain.c") -> Path:
    """Builds from several units, so that some have a nonzero offset in the package."""
    compiler, *flags = command.split()
    (folder / "scattered.c").write_text(SCATTERED)
    sources = [SOURCES / "mark.c", folder / "scattered.c", SOURCES / source]
    if command == GCC_5:
        del sources[1]  # llvm-dwp hangs on some of gcc's abbreviation tables, such as this one
    tool(compiler, *c_flags(), "-gsplit-dwarf", *flags, "-c", *sources, cwd=folder)
    objects = [f"{path.stem}.o" for path in sources]
    tool(compiler, *flags, "-Wl,--build-id", *objects, "-o", "app", cwd=folder)
    return folder / "app"


def pack(program: Path, packer: str = "llvm-dwp") -> Path:
    package = program.with_suffix(".dwp")
    tool(packer, "-e", program, "-o", package, cwd=program.parent)
    for dwo in program.parent.glob("*.dwo"):
        dwo.unlink()
    return package


def all_code(program: Path) -> range:
    start, _, size = sections_of(program)[".text"]
    return range(start, start + size)


@pytest.mark.parametrize(
    ("command", "packer", "source"),
    [
        ("gcc -gdwarf-4", "dwp", "chain.c"),
        (GCC_5, "llvm-dwp", "chain.c"),
        ("clang -gdwarf-4", "llvm-dwp", "chain.c"),
        ("clang -gdwarf-5", "llvm-dwp", "chain.c"),
        ("clang -gdwarf-5 -ffunction-sections", "llvm-dwp", "chain.c"),
        ("gcc -gdwarf-4 -fdebug-types-section", "dwp", "scopes.cpp"),
        (GCC_5, "llvm-dwp", "scopes.cpp"),
        ("clang -gdwarf-5 -fdebug-types-section", "llvm-dwp", "scopes.cpp"),
    ],
)
def test_every_address_has_the_same_frames(
    harness: Harness, tmp_path: Path, command: str, packer: str, source: str
) -> None:
    program = build_split(tmp_path, command, source)
    code = all_code(program)
    expected = look_up(harness, program, code)
    assert max(map(len, expected)) > 1
    assert command == GCC_5 or ["twice", "both", "scattered"] in map(names, expected)

    pack(program, packer)
    answers = look_up(harness, program, code)

    assert answers == expected
    if source == "chain.c":
        chain = answers[marks(program)["chain"][0] - code.start]
        assert names(chain) == CHAIN
        assert [frame.line for frame in chain[1:]] == [
            line_of("chain.c", call) for call in ("innermost();", "middle();")
        ]


def test_where_a_package_is_found(harness: Harness, tmp_path: Path) -> None:
    (tmp_path / "build").mkdir()
    program = build_split(tmp_path / "build", "clang")
    package = pack(program)
    tool("objcopy", "--compress-debug-sections=zlib", package, tmp_path / "packed")
    debug = tmp_path / "debug"
    split_debug(program, tmp_path / "bin/app-1.2", path_by_build_id(debug, program))
    app = tmp_path / "bin/app"
    app.symlink_to("app-1.2")
    [address] = marks(program)["chain"]

    def found() -> list[str]:
        return names(look_up(harness, app, [address], debug_path=[debug])[0])

    assert found() == ["outermost"]
    for place in (
        tmp_path / "bin/app.dwp",
        tmp_path / "bin/app-1.2.dwp",
        debug / "app.dwp",
        path_by_build_id(debug, program).with_suffix(".dwp"),
    ):
        shutil.copy(tmp_path / "packed", place)
        assert found() == CHAIN, place
        place.unlink()


def test_a_stale_unit_is_not_used(harness: Harness, tmp_path: Path) -> None:
    program = build_split(tmp_path, "clang")
    pack(program)
    tool(
        "clang",
        *c_flags(),
        "-gsplit-dwarf",
        "-Dmiddle=renamed",
        "-c",
        SOURCES / "chain.c",
        cwd=tmp_path,
    )
    tool("clang", "mark.o", "scattered.o", "chain.o", "-o", program, cwd=tmp_path)
    at = marks(program)["chain"]

    assert names(look_up(harness, program, at)[0]) == ["innermost", "renamed", "outermost"]
    (tmp_path / "chain.dwo").unlink()
    assert names(look_up(harness, program, at)[0]) == ["outermost"]


def test_a_damaged_index_loses_only_inlined_frames(harness: Harness, tmp_path: Path) -> None:
    program = build_split(tmp_path, "clang")
    package = pack(program)
    original = package.read_bytes()
    _, offset, size = sections_of(package)[".debug_cu_index"]
    [address] = marks(program)["chain"]
    symbolizer = Symbolizer(harness)
    outcomes = set()

    for number, at in enumerate(range(offset, offset + size, 2)):
        damaged = bytearray(original)
        damaged[at] = random.Random(at).randrange(256)
        copy = shutil.copy(program, tmp_path / f"copy-{number}")
        Path(f"{copy}.dwp").write_bytes(damaged)
        outcomes.add(tuple(symbolizer.names(symbolizer.module(copy, identity=None), address)))

    assert {found[-1] for found in outcomes} == {"outermost"}
    assert {tuple(CHAIN), ("outermost",)} <= outcomes
    assert symbolizer.finish() == []

"""Names, files and lines, for each language and way of building."""

import ctypes
import json
import platform
import random
import re
from pathlib import Path

import pytest
from symbols import (
    CHAIN,
    SOURCES,
    Symbolizer,
    build,
    build_id,
    library_of,
    line_of,
    look_up,
    marks,
    names,
    own_libc,
    path_by_build_id,
    sections_of,
    symbols_of,
    tool,
)

C_BUILDS = [
    "gcc",
    "gcc -gdwarf-4",
    "gcc -no-pie -fno-pie",
    "gcc -static",
    "gcc -flto",
    "gcc -gz=zlib",
    "gcc -gz=zlib-gnu",
    "gcc -Wl,--compress-debug-sections=zstd",
    "gcc -gsplit-dwarf",
    "gcc -gsplit-dwarf -gdwarf-4",
    "gcc -ffunction-sections -Wl,--gc-sections",
    "clang",
    "clang -gdwarf-4",
    "clang -ffunction-sections",
    "clang -gsplit-dwarf",
]


@pytest.mark.parametrize("command", C_BUILDS)
def test_inlined_calls_have_their_files_and_lines(harness, command):
    program = build("chain.c", command)
    at = marks(program)

    chain, cold, clone = look_up(harness, program, at["chain"] + at["cold"] + at["clone"])

    def frame(function, source, call):
        start_line = line_of(source, f"void {function}(")
        return (function, function, str(SOURCES / source), line_of(source, call), start_line)

    assert chain == [
        frame("innermost", "inlined.h", 'mark("chain")'),
        frame("middle", "chain.c", "innermost();"),
        frame("outermost", "chain.c", "middle();"),
    ]
    assert cold[:1] == [frame("partly_cold", "chain.c", 'mark("cold")')]
    assert clone == [frame("cloned", "chain.c", "mark(label)")]


def test_symbols_alone_give_the_same_outer_names(harness, tmp_path):
    program = build("chain.c")
    assert any(name.startswith("cloned.") for name in symbols_of(program))
    tool("objcopy", "--strip-debug", program, tmp_path / "plain")
    at = marks(program)

    answers = look_up(harness, tmp_path / "plain", at["chain"] + at["cold"] + at["clone"])

    assert answers == [[(name, name, "", 0, 0)] for name in ("outermost", "partly_cold", "cloned")]


def test_no_address_gets_a_neighbours_name(harness, tmp_path):
    program = build("chain.c")
    table = symbols_of(program)
    expected = ["sized"] * 8 + [None] * 8 + ["unwindable"] * 8 + [None] * 24
    start = table["sized"].address

    answers = look_up(harness, program, [*range(start, start + len(expected)), 0, 2**64 - 1])

    assert [frames[0].function if frames else None for frames in answers] == [*expected, None, None]
    tool("objcopy", "--strip-debug", "--strip-symbol=outermost", program, tmp_path / "gap")
    assert look_up(harness, tmp_path / "gap", marks(program)["chain"]) == [[]]


def test_lines_of_a_function_that_the_linker_dropped_are_not_used(harness, tmp_path):
    text = "volatile int n;\nint main(void) { return n * n + n; }\nvoid dropped(void) {\n"
    (tmp_path / "a.c").write_text(text + "n++;\n" * 2000 + "}\n")
    tool("gcc", "-g", "-ffunction-sections", "-Wl,--gc-sections", "a.c", cwd=tmp_path)
    address, size = symbols_of(tmp_path / "a.out")["main"]

    answers = look_up(harness, tmp_path / "a.out", range(address, address + size))

    assert {(frame.function, frame.line) for [frame] in answers} <= {("main", 0), ("main", 2)}


def test_the_init_section_bounds_its_sizeless_symbol(harness):
    program = build("chain.c")
    [frames] = look_up(harness, program, [sections_of(program)[".init"][0]])
    assert names(frames) == ["_init"]


SPELLINGS = {
    "work.cold": "work",
    "work.cold.12": "work",
    "work.part.0.isra.1.cold": "work",
    "work.constprop.0": "work",
    "work.lto_priv.3": "work",
    "work.llvm.8841957351278": "work",
    "work.__uniq.1234.llvm.5": "work",
    "work.17": "work",
    "main._omp_fn.0": "main._omp_fn.0",
    "main.init.0": "main.init.0",
    "net/http.(*conn).serve": "net/http.(*conn).serve",
    "_ZN4shop4Cart3addEi.isra.0": "shop::Cart::add",
    "_ZN4shop4CartD2Ev": "shop::Cart::~Cart",
    "_Z3maxIiET_S0_S0_": "max<int>",
    "_ZN4shop3pay17h0123456789abcdefE.llvm.77": "shop::pay",
    "_ZN4shop3pay28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE": "shop::pay::{{closure}}",
    "_RNvCs15kBYyAo9fc_4shop3pay.llvm.77": "shop::pay",
    "_Znonsense": "_Znonsense",
    "i": "i",
}


def test_suffixes_and_hashes_are_dropped(harness, tmp_path):
    library, addresses = library_of(tmp_path, SPELLINGS)
    answers = look_up(harness, library, addresses)
    assert (
        dict(zip(SPELLINGS, (frames[0].function for frames in answers), strict=True)) == SPELLINGS
    )


def test_huge_names_are_cut(harness, tmp_path):
    # Each template argument repeats the one before it twice: 2**30 copies in all.
    doubling = "".join(f"S0_IS{digit}_S{digit}_E" for digit in "123456789ABCDEFGHIJKLMNOPQRSTU")
    library, addresses = library_of(tmp_path, [f"_Z1fI1pIiiE{doubling}Evv", "x" * 100_000])

    [exploding], [long] = look_up(harness, library, addresses)

    assert exploding.function.startswith("f<p<int, int>, p<p<int, int>, p<int, int> >")
    assert len(exploding.function) == len(long.function) == 2048


def assert_one_name(answers, name, outer):
    inlined, called = answers
    assert names(inlined) == [name, outer]
    assert names(called) == [name]
    assert inlined[0] == called[0]


@pytest.mark.parametrize("command", ["g++", "g++ -gdwarf-4", "g++ -flto", "clang++"])
def test_a_cpp_function_has_one_name_inlined_or_not(harness, tmp_path, command):
    program = build("scopes.cpp", command)
    tool("objcopy", "--strip-debug", program, tmp_path / "plain")
    at = marks(program)
    symbolizer = Symbolizer(harness)
    full = symbolizer.module(program)
    plain = symbolizer.module(tmp_path / "plain", identity=None)

    for label, name in {
        "method": "shop::Cart<unsigned long>::add",
        "static": "shop::file_local",
        "anonymous": "shop::(anonymous namespace)::hidden<long>",
        "extern-c": "plain_c",
    }.items():
        assert_one_name(symbolizer.resolve(full, at[label]), name, "shop::checkout")
        assert symbolizer.names(plain, at[label][1]) == [name]
    assert symbolizer.names(full, *at["only-inlined"]) == [
        "shop::(anonymous namespace)::Till::never_called_indirectly",
        "shop::checkout",
    ]
    for label in ("inlined-lambda", "called-lambda"):
        frame = symbolizer.resolve(full, at[label])[0][0]
        assert re.fullmatch(r"shop::checkout::(\{lambda.*\}|\$_\d)::operator\(\)", frame[0])
        assert frame.line == line_of("scopes.cpp", f'"{label}"')


@pytest.mark.parametrize("mangling", ["legacy", "v0"])
def test_a_rust_function_has_one_name_inlined_or_not(harness, mangling):
    program = build("scopes.rs", "rustc" + " -Csymbol-mangling-version=v0" * (mangling == "v0"))

    answers = look_up(harness, program, marks(program)["method"])

    if mangling == "legacy" and answers[0][0].system_name.startswith("_R"):
        pytest.skip("this rustc no longer makes legacy names")
    name = "<scopes::shop::Cart>::add" if mangling == "v0" else "scopes::shop::Cart::add"
    assert_one_name(answers, name, "scopes::shop::checkout")
    assert answers[0][0][2:4] == (str(SOURCES / "scopes.rs"), line_of("scopes.rs", "crate::mark"))


@pytest.mark.parametrize(
    "command",
    ["gcc", "gcc -no-pie -fno-pie", "gcc -Wl,-z,now", "gcc -Wl,-z,ibtplt", "gcc -fuse-ld=gold"],
)
def test_plt_stubs_are_named_as_objdump_names_them(harness, tmp_path, command):
    program = build("chain.c", command)
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", tool("objdump", "-d", program), re.MULTILINE)
    assert "printf@plt" in (name for _, name in stubs)
    tool("objcopy", "--strip-all", program, tmp_path / "stripped")

    for offset in (0, 7):
        addresses = [int(address, 16) + offset for address, _ in stubs]
        answers = look_up(harness, tmp_path / "stripped", addresses)
        assert list(map(names, answers)) == [[name] for _, name in stubs]
    assert look_up(harness, tmp_path / "stripped", [sections_of(program)[".plt"][0]]) == [[]]


def copy_of_vdso(folder):
    maps = Path("/proc/self/maps").read_text()
    start, end = (int(n, 16) for n in re.search(r"(\w+)-(\w+) .*\[vdso\]", maps).groups())
    (folder / "vdso.so").write_bytes(ctypes.string_at(start, end - start))
    return folder / "vdso.so"


def test_the_vdso_is_named_from_our_own_only_if_it_is_the_same(harness, tmp_path):
    vdso = copy_of_vdso(tmp_path)
    table = symbols_of(vdso, "-D", "--without-symbol-versions")
    [name] = [name for name in table if re.fullmatch("__(vdso|kernel)_clock_gettime", name)]
    address = table[name].address
    symbolizer = Symbolizer(harness)
    same = symbolizer.module("[vdso]", "vdso", build_id(vdso), reach=False)
    other = symbolizer.module("[vdso]", "vdso", "ab" * 20, reach=False)

    assert symbolizer.names(same, address)[-1] == name
    assert symbolizer.names(other, address) == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64's vDSO has such jumps")
def test_unnamed_vdso_code_takes_the_name_of_the_one_function_that_jumps_there(harness, tmp_path):
    jumps = {"__vdso_near": "near", "__vdso_far": "far", "__vdso_a": "both", "__vdso_b": "both"}
    text = "".join(
        f".globl {name}\n.type {name}, @function\n{name}: jmp {target}\n.size {name}, .-{name}\n"
        for name, target in jumps.items()
    )
    for body in ("near", "both", "far", "alone"):
        text += f"{body}: .cfi_startproc\n.fill 200\n.cfi_endproc\n"
    tool("gcc", "-shared", "-nostdlib", "-xassembler", "-", "-o", "full", input=text, cwd=tmp_path)
    tool("objcopy", "--strip-all", "full", "vdso", cwd=tmp_path)
    table = symbols_of(tmp_path / "full")
    symbolizer = Symbolizer(harness)
    module = symbolizer.module(tmp_path / "vdso", "vdso")

    expected = {"near": ["__vdso_near"], "far": ["__vdso_far"], "both": [], "alone": []}
    for offset in (0, 199):
        found = {body: symbolizer.names(module, table[body].address + offset) for body in expected}
        assert found == expected


def test_glibc_functions_have_their_public_names(harness):
    table = symbols_of(own_libc(), "-D", "--without-symbol-versions")
    public = ["malloc", "free", "read", "fclose", "puts", "pthread_mutex_lock", "strtol", "open"]
    answers = look_up(harness, own_libc(), [table[name].address for name in public])
    assert [frames[-1].function for frames in answers] == public


def test_glibc_agrees_with_llvm_symbolizer(harness):
    debug = path_by_build_id(Path("/usr/lib/debug"), own_libc())
    if not debug.exists():
        pytest.skip("libc6-dbg is not installed")
    table = symbols_of(debug)
    rng = random.Random(1)
    functions = rng.sample(sorted({symbol for symbol in table.values() if symbol.size}), 1500)
    addresses = [address + rng.randrange(size) for address, size in functions]
    oracle = tool("llvm-symbolizer", "--output-style=JSON", "-e", debug, *map(hex, addresses))

    def same_function(ours, theirs):
        aliases = (table.get(name) for name in table if re.split("[@.]", name)[0] == ours)
        stem = re.split("[@.]", theirs)[0].removeprefix("__GI_")
        return ours == stem or table.get(theirs, ()) in aliases

    answers = look_up(harness, own_libc(), addresses)
    for frames, expected in zip(answers, json.loads(oracle), strict=True):
        theirs = expected["Symbol"]
        assert [(Path(frame.file).name, frame.line) for frame in frames] == [
            (Path(frame["FileName"]).name, frame["Line"]) for frame in theirs
        ], expected
        for ours, frame in zip(frames[:-1], theirs, strict=False):
            assert same_function(ours.function, frame["FunctionName"]), (ours, expected)
    assert sum(len(frames) > 1 for frames in answers) > 100
    assert not [name for frames in answers for name in names(frames) if re.search("__GI_|@", name)]


def test_repeated_and_unordered_addresses_are_all_answered(harness):
    program = build("chain.c")
    [chain] = marks(program)["chain"]
    addresses = [chain, *range(5000, 2000, -1), chain]

    answers = look_up(harness, program, addresses)

    assert names(answers[0]) == names(answers[-1]) == CHAIN
    assert look_up(harness, program, []) == []

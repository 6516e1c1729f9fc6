"""C++ names that are hard to demangle or to tell apart."""

import re
from pathlib import Path

import pytest
from harness import Harness
from symbols import build, library_of, look_up, marks, tool

VECTOR = "std::vector<int, std::allocator<int> >"
# As clang 19 mangles them.
NEW_MANGLINGS = {
    "_ZN4shop11constrainedITkSt8integraliEEvT_": "shop::constrained<int>",
    "_ZN4shop7enabledIiTnNSt9enable_ifIX13is_integral_vIT_EEiE4typeELi0EEEvS2_": (
        "shop::enabled<int, 0>"
    ),
    "_ZN4shop7deducedITnDaLi5EEEvv.cold": "shop::deduced<5>",
    "_Z4SIZEITnDaLi5EEvv": "SIZE<5>",
    "_ZNKR4shop1KltITnDaLi3EEEbi": "shop::K::operator< <3>",
    "_ZNK4shop1KlsITnDaLi3EEEbi": "shop::K::operator<< <3>",
    "_ZNSt6ranges8ref_viewISt6vectorIiSaIiEEEC2ITkNS_8__detail16__different_fromINS0_IT_EEEERS3_"
    "Qaa14convertible_toITL0__RS8_ErqXcl6_S_funcl7declvalISC_EEEEEEOS8_": (
        f"std::ranges::ref_view<{VECTOR} >::ref_view<{VECTOR}&>"
    ),
    # Names local to such a function show neither its return type nor its constraint.
    "_ZZN4shop3conITkSt8integraliEESt6vectorIT_SaIS2_EES2_ENKUlvE0_clEv": (
        "shop::con<int>::{lambda#2}::operator()"
    ),
    "_ZZNK4shop1KclITnDaLi3EEEPKiiENKUlvE_clEv": "shop::K::operator()<3>::{lambda#1}::operator()",
    "_ZZN4shop3reqIiEEDaT_Qaasr3stdE8integralIS1_EgtstS1_Li1EENKUlvE_clEv": (
        "shop::req<int>::{lambda#1}::operator()"
    ),
    "_ZZN4shop3reqIiEEDaT_Qaasr3stdE8integralIS1_EgtstS1_Li1EEN1L1mEv": "shop::req<int>::L::m",
    "_Z4callIiZ3conITkSt8integraliEPKcT_EUlvE_Evv": "call<int, con<int>::{lambda#1}>",
}
OLD_MANGLINGS = {
    "_ZNKSt8functionIFviEEclEi": "std::function<void (int)>::operator()",
    "_ZN12_GLOBAL__N_14Till3payEv": "(anonymous namespace)::Till::pay",
    "_ZN4shop4CartcvmEv": "shop::Cart::operator unsigned long",
    "_ZN4shop4nameB5cxx11Ev": "shop::name[abi:cxx11]",
    "_ZThn8_N4shop4Cart3addEi": "non-virtual thunk to shop::Cart::add(int)",
    "_ZZNK4shop4Cart3addEiENKUlvE0_clEv": "shop::Cart::add::{lambda#2}::operator()",
    "_ZZN4shop3payEPFviEEN5GuardD2Ev": "shop::pay::Guard::~Guard",
}


@pytest.mark.parametrize("expected", [NEW_MANGLINGS, OLD_MANGLINGS], ids=["new", "old"])
def test_manglings(harness: Harness, tmp_path: Path, expected: dict[str, str]) -> None:
    answers = look_up(harness, *library_of(tmp_path, expected))

    assert dict(zip(expected, (frames[0].function for frames in answers), strict=True)) == expected


def test_a_new_mangling_that_expands_to_gigabytes_is_truncated(
    harness: Harness, tmp_path: Path
) -> None:
    doubling = "".join(f"S0_IS{digit}_S{digit}_E" for digit in "123456789ABCDEFGHIJKLMNOPQRSTU")
    broken = "_ZN4shop7deducedITnDa"

    [exploding], [unread] = look_up(
        harness, *library_of(tmp_path, [f"_Z1fITnDaLi5E1pIiiE{doubling}Evv", broken])
    )

    assert exploding.function.startswith("f<5, p<int, int>, p<p<int, int>, p<int, int> >")
    assert len(exploding.function) == 2048
    assert unread.function == broken


@pytest.mark.parametrize("command", ["g++", "g++ -flto", "clang++"])
def test_each_lambda_has_one_short_name_of_its_own(
    harness: Harness, tmp_path: Path, command: str
) -> None:
    program = build("lambdas.cpp", command)
    tool("objcopy", "--strip-debug", program, tmp_path / "plain")
    calls = [(label, address) for label, at in marks(program).items() for address in at]
    addresses = [address for _, address in calls]

    by_dwarf = look_up(harness, program, addresses)
    by_symbols = look_up(harness, tmp_path / "plain", addresses)

    found = {
        (label, frames[0].function) for (label, _), frames in zip(calls, by_dwarf, strict=True)
    }
    assert len(found) == len(dict(found)) == len({name for _, name in found}) == 16, found
    for label, name in found:
        closure = r"(\{lambda[-#@:0-9a-f]+\}|\$_\d+)"
        assert re.fullmatch(rf"shop::{label.split('/')[0]}::{closure}::operator\(\)(<int>)?", name)
    called = [(a, b) for a, b in zip(by_dwarf, by_symbols, strict=True) if len(a) == 1]
    assert len(called) == 10
    assert all(dwarf.function == symbol.function for [dwarf], [symbol] in called)

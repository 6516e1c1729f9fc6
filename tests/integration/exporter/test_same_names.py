"""Functions that share a name stay apart in every view, and one function never splits."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pprof
import pytest
import pythons
import rubies
from folded import Folded
from harness import ASAN_RUNTIME, Harness
from hosts import about_ms
from processes import wait_until
from receiver import Receiver
from symbols import tool

# A macro, so that its time is charged to the function that uses it.
SPIN_H = """
#include <time.h>
#define SPIN(ms) for (clock_t end = clock() + (ms) * 1000; clock() < end;) \\
    for (volatile int i = 0; i < 100000; i++)
static inline __attribute__((always_inline)) void shared(void) { SPIN(40); }
"""
# Each copy has `work` on the same line, and most of its code in another file.
PART_C = """
#include "../spin.h"
static __attribute__((noinline)) void work(void) {
    SPIN(MS / 2);
#include "../rest.inc"
}
void ENTRY(void) { work(); shared(); }
"""
MAIN_C = """
#include <stdlib.h>
void first(void), second(void), third(void);
int main(int count, char **words) { do { first(); second(); third(); } while (count > 1); }
"""
PARTS = {"first": ("a/util.c", 100), "second": ("b/util.c", 200), "third": ("b/io.c", 300)}


def build(folder: Path, flags: str, libraries: bool = False) -> Path:
    sources = {"spin.h": SPIN_H, "rest.inc": "\n" * 9 + "SPIN(MS / 2);\n", "main.c": MAIN_C}
    for name, text in {**sources, **{path: PART_C for path, _ in PARTS.values()}}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    compiler = [*flags.split(), "-O1", "-Wl,--build-id" if libraries else "-w"]
    parts = [folder / (f"lib{entry}.so" if libraries else f"{entry}.o") for entry in PARTS]
    for part, (entry, (path, ms)) in zip(parts, PARTS.items(), strict=True):
        kind = ["-shared", "-fPIC"] if libraries else ["-c"]
        tool(*compiler, *kind, f"-DENTRY={entry}", f"-DMS={ms}", path, "-o", part, cwd=folder)
    tool(*compiler, "main.c", *parts, "-o", "program", cwd=folder)
    return folder / "program"


def called(name: str, times: dict[str, int]) -> dict[str, int]:
    return {text: ns for text, ns in times.items() if text.split(" (")[0] == name}


def folded_totals(folded: Folded) -> Counter[str]:
    totals: Counter[str] = Counter()
    for stack, weight in folded.written_stacks.items():
        totals.update(dict.fromkeys(stack, weight))
    return totals


def speedscope_totals(path: Path) -> Counter[str]:
    """Fails if two frames have one name, since speedscope would show them apart."""
    document = json.loads(path.read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    assert [name for name in names if names.count(name) > 1 and "work" in name] == []
    totals: Counter[str] = Counter()
    profile = document["profiles"][0]
    for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
        totals.update({names[frame]: weight for frame in stack})
    return totals


BY_FILE = {"work (a/util.c)": 100, "work (b/util.c)": 200, "work (io.c)": 300}
BY_SYMBOL = {"work (util.c)": 100, "work (util.c#2)": 200, "work (io.c)": 300}
BY_MODULE = {"work (libfirst.so)": 100, "work (libsecond.so)": 200, "work (libthird.so)": 300}


def about(times: dict[str, int]) -> dict[str, object]:
    return {name: about_ms(ms) for name, ms in times.items()}


@pytest.mark.parametrize(
    ("flags", "libraries", "expected"),
    [
        ("gcc -g", False, BY_FILE),
        ("clang -g", True, BY_FILE),
        ("gcc", True, BY_MODULE),
        ("gcc", False, BY_SYMBOL),
        ("g++", False, BY_SYMBOL),
    ],
)
def test_static_functions_of_one_name_are_neither_merged_nor_split(
    harness: Harness, flags: str, libraries: bool, expected: dict[str, int]
) -> None:
    program = build(harness.folder / "src", flags, libraries)
    result = harness.profile([program], ["-o", "p.speedscope.json", "-o", "p.pb.gz"])
    for totals in (
        folded_totals(result.folded),
        speedscope_totals(harness.folder / "p.speedscope.json"),
    ):
        assert called("work", totals) == about(expected)
        assert called("shared", totals) == about({"shared": 120} if "-g" in flags else {})
    assert set(re.findall(r"  (work.*)", result.stderr)) == set(expected)
    in_pprof = {name for s in pprof.read(harness.folder / "p.pb.gz").samples for name in s.stack}
    assert {name for name in in_pprof if name.startswith("work")} == {"work"}


# A third of its time is in `work.part.0`, and a third in the `work.cold` that gcc splits off.
CLONED_C = """
#include "spin.h"
LINKAGE __attribute__((noinline)) void work(void);
static __attribute__((noinline)) void part(void) __asm__("work.part.0");
static void part(void) { SPIN(MS); }
static __attribute__((cold, noinline)) void rarely(void) { __asm__ volatile(""); }
static volatile int always = 1;
LINKAGE void work(void) {
    SPIN(MS);
    part();
    if (always) { rarely(); SPIN(MS); }
}
void ENTRY(void) { work(); }
"""


@pytest.mark.parametrize("flags", ["", "-fvisibility=hidden", "-fvisibility=hidden -fuse-ld=gold"])
def test_without_debug_information_clones_join_their_function(harness: Harness, flags: str) -> None:
    for name, text in {"spin.h": SPIN_H, "main.c": MAIN_C}.items():
        (harness.folder / name).write_text(text)
    parts = {"first": ("static", 20), "second": ("", 50), "third": ("static", 80)}
    for entry, (linkage, ms) in parts.items():
        defines = f"#define ENTRY {entry}\n#define LINKAGE {linkage}\n#define MS {ms}\n"
        (harness.folder / f"{entry}.c").write_text(defines + CLONED_C)
    sources = [f"{name}.c" for name in (*parts, "main")]
    compiler = ["gcc", "-O2", "-freorder-blocks-and-partition", *flags.split()]
    tool(*compiler, *sources, "-o", "program", cwd=harness.folder)
    totals = folded_totals(harness.profile([harness.folder / "program"]).folded)
    expected = {"work (first.c)": 60, "work (program)": 150, "work (third.c)": 240}
    assert called("work", totals) == about(expected)


def test_a_function_has_one_identity_across_processes_copies_and_builds(harness: Harness) -> None:
    old = build(harness.folder / "old", "gcc -g")
    new = build(harness.folder / "deeper/new", "gcc -g")
    tool("strip", "--strip-debug", shutil.copy(old, harness.folder / "copy"))
    both = harness.profile(["sh", "-c", f"{old} & ./copy; wait"], ["-o", "old.rcap"])
    assert called("work", folded_totals(both.folded)) == about(
        {name: 2 * ms for name, ms in BY_FILE.items()}
    )
    harness.ringprof("run", "-o", "new.pb.gz", new)
    table = harness.ringprof("diff", "--total", "--top=99", "old.rcap", "new.pb.gz").stdout
    rows = re.findall(r"(\S+)  ((?:work|main)\b.*)", table)
    assert sorted(name for _, name in rows) == ["main", *BY_FILE]
    assert all(growth.endswith("%") for growth, _ in rows), table


def test_top_keeps_functions_of_one_name_apart(harness: Harness) -> None:
    harness.start_ringprof("run", "-o", "p.folded", build(harness.folder, "gcc -g"), "for ever")
    seen: set[str] = set()

    def has_seen_all() -> bool:
        table = harness.ringprof("top", "--once", "--seconds", "1", check=False).stdout
        seen.update(re.findall(r"  (work.*)", table))
        return set(BY_FILE) <= seen

    wait_until(has_seen_all, "top to show each function")


@pytest.mark.parametrize("protocol", ["pyroscope", "otlp"])
def test_pushed_names_include_the_module_only_with_module_in_names(
    harness: Harness, receiver: Receiver, protocol: str
) -> None:
    def pushed(*arguments: object) -> Counter[str]:
        known = len(receiver.samples)
        server = ["--server", receiver.url, "--protocol", protocol, "--stop-timeout", "50s"]
        harness.ringprof(arguments[0], *server, *arguments[1:])
        totals: Counter[str] = Counter()
        for sample in receiver.samples[known:]:
            totals.update(dict.fromkeys(sample.stack, sample.cpu))
        return totals

    program = build(harness.folder, "gcc", libraries=True)
    live = pushed("run", "--module-in-names", "-o", "p.rcap", "-o", "p.folded", program)
    for totals in (live, pushed("replay", "--module-in-names", "p.rcap")):
        assert called("work", totals) == about(BY_MODULE)
        assert called("main", totals) == about({"main (program)": 720})
    assert "main" in folded_totals(Folded(harness.folder / "p.folded"))
    assert called("work", pushed("replay", "--shift-to-now", "p.rcap")) == about({"work": 600})


@pythons.unsanitized
def test_python_functions_of_one_name_are_not_merged_in_the_ranking(
    harness: Harness, receiver: Receiver
) -> None:
    spin = (
        "import time\ndef {}(seconds):\n    end = time.process_time() + seconds\n"
        "    while time.process_time() < end: sum(range(10_000))\n"
    )
    (harness.folder / "shop").mkdir()
    for name in ("billing", "mailer"):
        (harness.folder / f"shop/{name}.py").write_text(spin.format("process") + "process(0.2)")
    main = spin.format("find_car") + "import billing, mailer\nfind_car(0.33)"
    (harness.folder / "shop/main.py").write_text(main)
    flags = ["--no-native-frames", "-o", "p.rcap"]
    env = pythons.environment(has_package=False)
    result = harness.profile([pythons.interpreter(), "shop/main.py"], flags, env=env)

    totals = folded_totals(result.folded)
    expected = {"process (billing.py)": 200, "process (mailer.py)": 200}
    assert called("process", totals) == about(expected)
    assert totals["<module> (billing.py)"] == about_ms(200)
    assert totals["<module> (main.py)"] == about_ms(730)
    assert re.search(r"function\n.* find_car\n", result.stderr), result.stderr
    harness.ringprof("replay", "--server", receiver.url, "--module-in-names", "p.rcap")
    assert any("process (shop/mailer.py)" in sample.stack for sample in receiver.samples)


def test_the_top_levels_of_ruby_files_stay_apart(harness: Harness) -> None:
    if ASAN_RUNTIME or not rubies.built():
        pytest.skip("needs a Ruby that the build has an extension for, and no sanitizer")
    spin = (
        "now = -> { Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) }\n"
        "ending = now.call + 0.15\n10_000.times { |i| i * i } while now.call < ending\n"
    )
    for name in ("billing", "mailer"):
        (harness.folder / f"{name}.rb").write_text(spin)
    ruby = next(iter(rubies.built().values()))
    result = harness.profile(ruby.command("-e", "load './billing.rb'; load './mailer.rb'"))
    expected = {"<top (required)> (billing.rb)": 150, "<top (required)> (mailer.rb)": 150}
    assert {name: folded_totals(result.folded)[name] for name in expected} == about(expected)

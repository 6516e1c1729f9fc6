"""Includes and calls run one way, as docs/architecture.md draws them."""

import ctypes
import graphlib
import itertools
import json
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path, PurePosixPath

import pytest
from harness import BUILD, SOURCE

MAY_INCLUDE = {
    "shm": {"shm"},
    "collector": {"collector", "shm"},
    "exporter": {"exporter", "shm", "proto"},
    "tools": {"tools", "exporter", "shm", "proto"},
}
# What a process can have only one of. Any other state belongs to a struct that is passed around.
PROCESS_WIDE = {"exporter/base/log.c"}
EXPORTER_LIBRARIES = ("nng/", "urcu", "curl/", "elfutils/", "jansson", "protobuf-c/")


def includes(top, opening='"'):
    """Pairs of a source file and what it includes."""
    pattern = re.compile(rf'^\s*#\s*include\s*{opening}([^">]+)', re.MULTILINE)
    found = [
        (PurePosixPath(path.relative_to(SOURCE)), PurePosixPath(included))
        for path in (SOURCE / top).rglob("*.[ch]")
        if "target" not in path.relative_to(SOURCE).parts
        for included in pattern.findall(path.read_text())
    ]
    assert found
    return found


@pytest.mark.parametrize("top", MAY_INCLUDE)
def test_a_top_folder_includes_only_those_below_it(top):
    assert [pair for pair in includes(top) if pair[1].parts[0] not in MAY_INCLUDE[top]] == []


@pytest.mark.parametrize("top", MAY_INCLUDE)
def test_no_folders_include_each_other_in_a_circle(top):
    def place(path):
        """A file that lies among folders stands alone: main.c is above them, ringprof.h below."""
        is_loose = str(path.parent) in (top, "tools/command")
        return str(path.with_suffix("") if is_loose else path.parent)

    order = graphlib.TopologicalSorter()
    for source, included in includes(top):
        if place(source) != place(included):
            order.add(place(source), place(included))
    try:
        order.prepare()
    except graphlib.CycleError as error:
        pytest.fail("each is included by the next: " + ", ".join(error.args[1]))


@pytest.mark.parametrize("top", ["exporter", "tools"])
def test_only_the_rings_folder_sees_what_is_kept_for_a_ring(top):
    folder = PurePosixPath("exporter/source/rings")
    private = {folder / "ring.h", folder / "ring_source.h"}
    assert all((SOURCE / header).exists() for header in private)
    assert [pair for pair in includes(top) if pair[1] in private and pair[0].parent != folder] == []


def objects_of(top):
    """Pairs of a source file and its object, for all that the build compiles for a top folder."""
    found = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = os.path.relpath(Path(entry["directory"], entry["file"]).resolve(), SOURCE)
        built = BUILD / entry["output"]
        if source.startswith(f"{top}/") and entry["output"].startswith(f"{top}/"):
            found.append((source, built))
    assert found
    return found


def symbols_of(built):
    """The external functions and variables that an object defines, and those that it uses."""
    listing = subprocess.run(["nm", "-gP", built], capture_output=True, text=True, check=True)
    kinds = dict(line.split()[:2] for line in listing.stdout.splitlines())
    used = {name for name, kind in kinds.items() if kind in "Uvw"}
    return set(kinds) - used, used


def find_call_circle(objects):
    """Lines that describe one circle of uses among the source files, or none."""
    libc = ctypes.CDLL(None)
    symbols = {built: symbols_of(built) for _, built in objects}
    definitions = defaultdict(list)
    for source, built in objects:
        for name in symbols[built][0]:
            definitions[name].append((source, built.parent))

    uses = defaultdict(dict)
    for source, built in objects:
        # A call to dlopen or malloc is meant for libc, even though we interpose it.
        for name in sorted(name for name in symbols[built][1] if not hasattr(libc, name)):
            # Each target has a folder. Like the linker, look there first, and then in libraries.
            found = [file for file, target in definitions[name] if target == built.parent] or [
                file for file, target in definitions[name] if target.name.startswith("lib")
            ]
            uses[source].update(dict.fromkeys(found, name))
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        return [f"{a} uses {uses[a][b]} of {b}" for a, b in itertools.pairwise(circle)]
    return []


@pytest.mark.parametrize("top", MAY_INCLUDE)
def test_no_files_call_each_other_in_a_circle(top):
    circle = find_call_circle(objects_of(top))
    assert not circle, "\n".join(circle)


@pytest.mark.parametrize("flags", [[], ["-fsanitize=address,undefined"], ["-flto"]])
def test_a_call_circle_is_found(tmp_path, flags):
    objects = []
    for caller, callee in ["ab", "bc", "ca"]:
        source = tmp_path / f"{caller}.c"
        source.write_text(f"int {callee}(void); int {caller}(void) {{ return {callee}(); }}")
        subprocess.run(["cc", "-c", *flags, source], cwd=tmp_path, check=True)
        objects.append((source.name, source.with_suffix(".o")))
    assert find_call_circle(objects[:2]) == []
    assert sorted(find_call_circle(objects)) == [
        "a.c uses b of b.c",
        "b.c uses c of c.c",
        "c.c uses a of a.c",
    ]


def test_the_exporter_has_no_global_variables():
    # Names that start with _ or . are the compiler's and the sanitizers'.
    variable = re.compile(r" O \.t?(bss|data(?!\.rel\.ro))\S*\s+\S+ +(\.hidden )?[a-z]")
    found = {
        source
        for source, built in objects_of("exporter")
        if variable.search(subprocess.check_output(["objdump", "-t", built], text=True))
    }
    assert found == PROCESS_WIDE


@pytest.mark.parametrize("top", ["shm", "collector"])
def test_the_exporters_libraries_stay_out_of_the_host(top):
    assert [
        pair for pair in includes(top, "<") if str(pair[1]).startswith(EXPORTER_LIBRARIES)
    ] == []


@pytest.mark.parametrize("top", ["shm", "collector", "exporter"])
def test_the_architecture_page_names_every_folder(top):
    page = (SOURCE / "docs/architecture.md").read_text()
    folders = {path.parent.name for path in (SOURCE / top).glob("*/*.[ch]")}
    folders |= {path.parent.name for path in (SOURCE / top).glob("source/*/*.[ch]")}
    assert folders
    assert [name for name in sorted(folders) if f"`{name}/`" not in page] == []

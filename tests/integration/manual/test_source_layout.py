"""Includes run one way, as docs/architecture.md draws them."""

import graphlib
import re
from pathlib import PurePosixPath

import pytest
from harness import SOURCE

MAY_INCLUDE = {
    "shm": {"shm"},
    "collector": {"collector", "shm"},
    "exporter": {"exporter", "shm", "proto"},
    "tools": {"tools", "exporter", "shm", "proto"},
}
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


@pytest.mark.parametrize("top", ["shm", "collector"])
def test_the_exporters_libraries_stay_out_of_the_host(top):
    assert [
        pair for pair in includes(top, "<") if str(pair[1]).startswith(EXPORTER_LIBRARIES)
    ] == []


@pytest.mark.parametrize("top", ["shm", "collector", "exporter"])
def test_the_architecture_page_names_every_folder(top):
    page = (SOURCE / "docs/architecture.md").read_text()
    folders = {path.parent.name for path in (SOURCE / top).glob("*/*.[ch]")}
    assert folders
    assert [name for name in sorted(folders) if f"`{name}/`" not in page] == []

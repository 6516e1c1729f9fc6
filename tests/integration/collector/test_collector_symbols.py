"""The collector's imports and exports match collector_symbols.txt. Change that list with care."""

import collections
import subprocess

import pytest
from harness import ASAN_RUNTIME, LIBRARY, SOURCE

pytestmark = pytest.mark.skipif(bool(ASAN_RUNTIME), reason="sanitizers add symbols of their own")

# Which of these appear depends on the compiler, its options and the machine.
TOOLCHAINS = ("__stack_chk_", "__ctype_", "__getauxval")


def listed(section):
    """The names under a heading in collector_symbols.txt."""
    text = (SOURCE / "tests/integration/collector/collector_symbols.txt").read_text()
    body = text.split(f"[{section}]\n")[1].split("\n[")[0]
    return {name for line in body.splitlines() for name in line.split("#")[0].split()}


def symbols(path, *flags, kinds):
    lines = subprocess.run(["nm", *flags, path], capture_output=True, text=True, check=True).stdout
    entries = (line.split()[-2:] for line in lines.splitlines() if " " in line)
    return {name.split("@")[0] for kind, name in entries if kind in kinds}


def plain_names(names):
    """Strips the prefixes and suffixes that large-file support, fortification and C23 add."""
    names = {name for name in names if not name.startswith(TOOLCHAINS)}
    names = {name[2:-4] if name.endswith("_chk") else name for name in names}
    return {name.removeprefix("__isoc23_").removesuffix("64") for name in names}


def test_it_needs_only_libc():
    dynamic = subprocess.run(["readelf", "-d", LIBRARY], capture_output=True, text=True).stdout
    needed = [line.split("[")[1] for line in dynamic.splitlines() if "(NEEDED)" in line]
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6]"]
    assert "NOW" in dynamic and "NODELETE" in dynamic


def test_its_exports_are_the_listed_ones():
    assert symbols(LIBRARY, "-D", kinds="TDBRWVi") == listed("exports")


def test_a_function_whose_versions_differ_in_libc_is_interposed_by_version():
    def exports(path):
        listing = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
        return [(line.split()[0], *line.split()[2].partition("@")) for line in listing.splitlines()]

    libc = subprocess.check_output(["gcc", "-print-file-name=libc.so.6"], text=True).strip()
    addresses = collections.defaultdict(set)
    for address, name, _, _ in exports(libc):
        addresses[name].add(address)
    unversioned = {name for _, name, _, version in exports(LIBRARY) if not version}
    assert "fork" in unversioned and len(addresses["fork"]) == 1
    assert {name for name in unversioned if len(addresses[name]) > 1} == set()


def test_it_imports_nothing_unlisted():
    imports = plain_names(symbols(LIBRARY, "-D", kinds="U"))
    assert imports - listed("handler imports") - listed("other imports") == set()


def test_the_handlers_files_call_nothing_that_locks_or_allocates():
    handler_files = listed("handler files")
    objects = [p for p in LIBRARY.parents[1].glob("[cs]*/*.p/*.o") if p.stem in handler_files]
    assert len(objects) == len(handler_files)
    imports = plain_names(symbols(LIBRARY, "-D", kinds="U"))
    for path in objects:
        assert plain_names(symbols(path, kinds="U")) & imports <= listed("handler imports"), path


def test_the_data_that_each_sample_reads_lies_in_one_page():
    sections = subprocess.run(["readelf", "-SW", LIBRARY], capture_output=True, text=True).stdout
    _, address, _, size = sections.split("ringprof_hot_data")[1].split()[:4]
    assert int(address, 16) % 4096 + int(size, 16) <= 4096

"""The programs in docs/examples do what the manual says."""

import pprof
import pytest
from harness import ASAN_RUNTIME, LIBRARY, SOURCE


@pytest.mark.skipif(bool(ASAN_RUNTIME), reason="a sanitized library needs a sanitized program")
@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-x", "c++", "-std=c++20"]])
def test_the_embedding_example_as_c_and_as_cpp(harness, compiler):
    flags = [f"-I{SOURCE}/collector", f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}"]
    source = SOURCE / "docs/examples/embedded.c"
    harness.run([*compiler, "-O2", "-Wall", "-Wpedantic", "-Werror", source, *flags, "-lringprof"])
    assert harness.run(["./a.out"]).stderr == ""
    by_route = pprof.read(harness.folder / "shop.pb.gz").cpu_by(lambda s: s.labels.get("route"))
    assert by_route["/checkout"] > by_route["/search"] > 0

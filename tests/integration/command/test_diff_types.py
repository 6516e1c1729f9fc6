"""`ringprof diff` on the sample types, units and formats of other tools."""

import struct

import pytest
from foreign_pprof import write_pprof
from harness import Harness, workload

GO_HEAP = ["alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes"]
COUNTS = ["samples/count"]
# For each tool: sample types, other fields, one sample's values, and the heading that diff prints
# when the second profile has three times those values.
SHAPES = {
    "py-spy": (COUNTS, {"period": ("/milliseconds", 10)}, [7], "Samples: 7 before, 21"),
    "no period": (COUNTS, {"period": ("cpu/nanoseconds", 0)}, [4], "Samples: 4 before, 12"),
    "period": (COUNTS, {"period": ("cpu/ms", 10)}, [4], "CPU time: 40.0ms before, 120.0ms"),
    "node": (["objects/count", "space/bytes"], {}, [1, 1024], "space: 1.00KiB before, 3.00KiB"),
    "java": (["tlab_bytes/bytes"], {}, [1 << 20], "tlab_bytes: 1.00MiB before, 3.00MiB"),
    "fgprof": ([*COUNTS, "time/nanoseconds"], {}, [9, 10**9], "time: 1.00s before, 3.00s"),
    "mutex": (["contentions/count", "delay/ns"], {}, [1, 1500], "delay: 1.5us before, 4.5us"),
    "go heap": (GO_HEAP, {}, [1, 2, 3, 4], "Memory in use: 4B before, 12B"),
    "go allocs": (
        GO_HEAP,
        {"default": "alloc_space"},
        [1, 2, 3, 4],
        "Memory in use: 4B before, 12B",
    ),
    "own default": (["a/count", "b/count"], {"default": "a"}, [1, 2], "a: 1 before, 3"),
    "own unit": (["heat\033[2J/joules"], {}, [5], "heat\\x1b[2J, in joules: 5 before, 15"),
    "no names": (["/"], {}, [5], "count: 5 before, 15"),
}


def diff(harness: Harness, *arguments: str) -> list[str]:
    return harness.ringprof("diff", *arguments).stdout.splitlines()


def rows(lines: list[str]) -> dict[str, list[str]]:
    words = [line.split(maxsplit=4) for line in lines if line.lstrip().startswith(("+", "-"))]
    return {row[4]: row[:4] for row in words}


def refusal(harness: Harness, *arguments: str, status: int = 1) -> str:
    result = harness.ringprof("diff", *arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    return result.stderr


@pytest.mark.parametrize("tool", SHAPES)
def test_each_tools_file_is_read_in_its_own_type_and_unit(harness: Harness, tool: str) -> None:
    types, fields, values, heading = SHAPES[tool]
    write_pprof(harness.folder / "a", types, {"main;work": values}, **fields)
    tripled = {"main;work": values, "main;more": [2 * value for value in values]}
    write_pprof(harness.folder / "b", types, tripled, **fields)
    lines = diff(harness, "a", "b")
    assert lines[0] == f"{heading} after (+200.0%)"
    assert [(name, row[3]) for name, row in rows(lines).items()] == [("more", "new")]


def test_negative_values_keep_their_signs(harness: Harness) -> None:
    write_pprof(harness.folder / "a", GO_HEAP, {"m;f": [0, 0, -10, 0], "m;g": [0, 0, 30, 0]})
    write_pprof(harness.folder / "b", GO_HEAP, {"m;f": [0, 0, -60, 0], "m;h": [0, 0, -20, 0]})
    lines = diff(harness, "--type=inuse_objects", "a", "b")
    assert lines[0] == "Objects in use: 20 before, -80 after (-500.0%)"
    assert lines[1].endswith("as pprof adds them: 40 before, 80 after")
    assert rows(lines) == {
        "f": ["-50", "-10", "-60", "-500.0%"],
        "g": ["-30", "30", "0", "gone"],
        "h": ["-20", "0", "-20", "new"],
    }
    shares = rows(diff(harness, "--type=inuse_objects", "--normalize", "--total", "a", "b"))
    assert shares["f"][:3] == ["-50.00%", "-25.00%", "-75.00%"]
    assert shares["m"][:3] == ["-150.00%", "50.00%", "-100.00%"]


@pytest.mark.parametrize(
    ("before", "after", "heading"),
    [
        ("delay/seconds", "delay/Milliseconds", "delay: 2.00s before, 3.00s after"),
        ("space/MB", "inuse_space/kilobytes", "space against Memory in use: 2.00MiB before, 2.93"),
        ("sample/", "samples/count", "Samples: 2 before, 3000 after"),
    ],
)
def test_units_convert(harness: Harness, before: str, after: str, heading: str) -> None:
    write_pprof(harness.folder / "a", [before], {"f": [2]})
    write_pprof(harness.folder / "b", [after], {"f": [3000]})
    assert diff(harness, "a", "b")[0].startswith(heading)


def test_incomparable_types_are_refused_and_the_available_ones_listed(harness: Harness) -> None:
    write_pprof(harness.folder / "cpu", [*COUNTS, "cpu/nanoseconds"], {"f": [2, 10**9]})
    write_pprof(harness.folder / "cycles", ["cpu/cycles"], {"f": [2]})
    fgprof = [*COUNTS, "time/seconds"]
    write_pprof(harness.folder / "wall", fgprof, {"f": [3, 2]}, period=("wallclock/seconds", 1))
    assert "unit is nanoseconds in cpu and cycles in cycles" in refusal(harness, "cpu", "cycles")
    assert "cpu: wall has none; it holds samples, time" in refusal(harness, "cpu", "wall")
    assert "cpu holds samples, cpu," in refusal(harness, "--type=cpy", "cpu", "wall", status=2)
    assert diff(harness, "--type=samples", "cpu", "wall")[0].endswith("2 before, 3 after (+50.0%)")
    lines = diff(harness, "--type=cpu,time", "cpu", "wall")
    assert lines[0] == "CPU time against time: 1.00s before, 2.00s after (+100.0%)"


def test_a_capture_compares_with_counts_and_with_fgprof(harness: Harness) -> None:
    harness.ringprof("run", "--profile=cpu,wall", "-o", "a.rcap", workload("burn"), "100")
    write_pprof(harness.folder / "counts", COUNTS, {"burn_cpu": [9000]})
    fgprof = [*COUNTS, "time/seconds"]
    write_pprof(harness.folder / "wall", fgprof, {"burn_cpu": [1, 900]}, period=("wallclock/s", 1))
    for other, heading, after in [("counts", "Samples:", "9000"), ("wall", "Wall", "900.00s")]:
        lines = diff(harness, "--total", "a.rcap", other)
        _, _, shown, growth = rows(lines)["burn_cpu"]
        assert lines[0].startswith(heading) and shown == after and growth.endswith("%")


PPROF = "go tool pprof -proto PROGRAM FILE"
OLDER = {
    "go heap": (b"heap profile: 1: 8 [1: 8] @ heap/1048576\n1: 8 [1: 8] @ 0x1\n", PPROF),
    "contention": (b"--- contention:\ncycles/second=1\n5 1 @ 0x1\n", PPROF),
    "mutex": (b"--- mutex:\ncycles/second=1\n", PPROF),
    "goroutine": (b"goroutine profile: total 1\n1 @ 0x1\n", PPROF),
    **{
        f"gperftools {words}": (struct.pack(words, 0, 3, 0, 10000, 0, 0, 1, 0), PPROF)
        for words in ("<8Q", ">8Q", "<8I", ">8I")
    },
    "perf": (b"PERFILE2" + bytes(96), "perf_to_profile"),
    "jfr": (b"FLR\0\0\2\0\1", "jfrconv"),
}


@pytest.mark.parametrize("kind", OLDER)
def test_an_older_format_is_refused_with_advice_on_converting_it(
    harness: Harness, kind: str
) -> None:
    contents, advice = OLDER[kind]
    (harness.folder / "old").write_bytes(contents)
    said = refusal(harness, "old", "old")
    assert "can't read old: it is " in said and advice in said


def test_the_advised_command_converts_a_jemalloc_dump_to_gperftools_format(
    harness: Harness,
) -> None:
    maps = "MAPPED_LIBRARIES:\n400000-500000 r-xp 00000000 00:00 0 /bin/shop\n"
    (harness.folder / "FILE").write_text(
        "heap_v2/524288\n  t*: 3: 48 [0: 0]\n  t0: 3: 48 [0: 0]\n"
        "@ 0x400010 0x400020\n  t*: 3: 48 [0: 0]\n  t0: 3: 48 [0: 0]\n\n" + maps
    )
    rewrite, by_pprof = refusal(harness, "FILE", "FILE").split("with: ")[1].split(" && go ")
    assert by_pprof == "tool pprof -proto PROGRAM out.heap > out.pb.gz\n"
    harness.run(["sh", "-c", rewrite])
    assert (harness.folder / "out.heap").read_text() == (
        "heap profile: 0: 0 [0: 0] @ heap_v2/524288\n 3: 48 [0: 0] @ 0x400010 0x400020\n" + maps
    )

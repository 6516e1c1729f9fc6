"""`ringprof diff`, on pprof files as other tools write them, and on captures."""

import gzip

import pprof
import pytest
from harness import RINGPROF, workload


def foreign(weights, kind="cpu", unit="milliseconds"):
    """A serialized pprof with sparse ids. `weights` maps "root;leaf" to a value."""
    profile = pprof.message_class()(string_table=["", kind, unit])
    profile.sample_type.add(type=1, unit=2)
    ids = {}
    for stack, weight in weights.items():
        for name in stack.split(";"):
            if name not in ids:
                ids[name] = 1000 * (len(ids) + 1)
                profile.string_table.append(name)
                profile.function.add(id=ids[name], name=len(profile.string_table) - 1)
                profile.location.add(id=ids[name]).line.add(function_id=ids[name])
        profile.sample.add(location_id=[ids[n] for n in stack.split(";")[::-1]], value=[weight])
    return profile.SerializeToString()


def changes(harness, *arguments):
    rows = [line.split() for line in harness.ringprof("diff", *arguments).stdout.splitlines()]
    return {row[4]: row[:4] for row in rows if len(row) == 5 and row[0][0] in "+-"}


def test_time_shares_totals_and_rules(harness):
    (harness.folder / "a").write_bytes(
        foreign({"main;sort": 100, "main;read": 200, "main;old": 100})
    )
    (harness.folder / "b").write_bytes(
        gzip.compress(foreign({"main;sort;sort": 600, "main;read": 200}))
    )
    assert changes(harness, "a", "b") == {
        "sort": ["+500.0ms", "100.0ms", "600.0ms", "+500.0%"],
        "old": ["-100.0ms", "100.0ms", "0.0ms", "gone"],
    }
    assert changes(harness, "a", "b", "--normalize")["read"][:3] == ["-25.00%", "50.00%", "25.00%"]
    assert list(changes(harness, "--total", "--top=1", "a", "b")) == ["sort", "old"]
    assert changes(harness, "--total", "a", "b")["sort"][0] == "+500.0ms"
    assert changes(harness, "--rule", "drop sort", "a", "b")["main"][0] == "+500.0ms"
    assert changes(harness, "a", "a") == {}


GOOD = {"main;work": 5}
BAD = {
    "it is empty": lambda: b"",
    "not a capture, a ring or a whole pprof": lambda: b"main;work 5\n",
    "gzip data is cut short": lambda: gzip.compress(foreign(GOOD))[:-9],
    "gzip data is damaged": lambda: gzip.compress(foreign(GOOD))[:-8] + bytes(8),
    "a string that it lacks": lambda: foreign(GOOD)[:-6],
    "limit of 256 sample types": lambda: foreign(GOOD) + b"\x0a\x00" * 256,
    "limit of 128 MiB": lambda: gzip.compress(bytes(1 << 20)) * 4096,
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(harness, cause):
    (harness.folder / "good").write_bytes(foreign(GOOD))
    (harness.folder / "bad").write_bytes(BAD[cause]())
    result = harness.ringprof("diff", "good", "bad", "-o", "diff.html", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "can't read bad: " in result.stderr and cause in result.stderr
    assert not (harness.folder / "diff.html").exists()


def test_a_capture_against_a_pprof_file(harness):
    harness.ringprof("run", "-o", "a.rcap", workload("burn"), "100")
    (harness.folder / "b").write_bytes(foreign(GOOD))
    assert changes(harness, "--total", "--top", "99", "a.rcap", "b")["burn_cpu"][3] == "gone"
    by_name = harness.ringprof("diff", "a.rcap", "b").stdout
    assert (
        harness.run(["bash", "-c", '"$0" diff <(cat a.rcap) <(gzip <b)', RINGPROF]).stdout
        == by_name
    )

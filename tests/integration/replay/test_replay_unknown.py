"""Missing data shows as unknown: the live heap far from any reading, or an unrecorded type."""

import json
import re
import shutil
import time

import captures
import pprof
import processes
import pytest
from exact_heaps import hoarder, kept, pushed_inuse
from exporting import Folder
from harness import Harness
from receiver import Receiver


def test_the_live_heap_is_unknown_before_the_first_reading_and_has_an_age_after(
    harness: Harness, folder: Folder
) -> None:
    host = hoarder(folder)
    host.do("keep 5")
    early = f"@{time.time():.9f}"
    folder.serve("--interval", "1h", "-o", "h.rcap")
    assert folder.ask() == ""

    with Receiver() as receiver:
        outputs = [
            "-o",
            "e.pb.gz",
            "-o",
            "e.folded",
            "-o",
            "e.html",
            "-o",
            "e.rcap",
            "--server",
            receiver.url,
        ]
        files = harness.ringprof("replay", "h.rcap", "--to", early, *outputs)
    table = harness.ringprof("replay", "h.rcap", "--to", early)
    for result in (files, table):
        assert "memory in use is unknown" in result.stderr
    assert "4.88KiB allocated" in table.stdout and "in use" not in table.stdout
    for samples in (pprof.read(harness.folder / "e.pb.gz").samples, receiver.samples):
        assert {name for each in samples for name in each.values} == {
            "alloc_objects",
            "alloc_space",
        }
    assert "e.folded (alloc_space)" in files.stderr and not list(harness.folder.glob("e.inuse*"))
    page = (harness.folder / "e.html").read_text()
    assert '"Allocated memory"' in page and '"Memory in use"' not in page
    unknown = dict.fromkeys(["objects", "bytes", "lost_objects", "lost_bytes"])
    inspected = captures.inspect(harness, "e.rcap")
    assert inspected["inuse"] == inspected["processes"][0]["inuse"] == unknown
    assert "In use:     unknown" in harness.ringprof("inspect", "e.rcap").stdout

    # With no exporter, nothing reads the heaps until the next one starts.
    folder.finish()
    stopped = time.time()
    host.do("nap 300")
    hoarder(folder, app="young").do("keep 1")
    late = time.time()
    folder.serve("-o", "h.rcap")
    assert folder.ask() == ""
    result = harness.ringprof("replay", "h.rcap", "--to", f"@{late:.9f}", "-o", "l.pb.gz")
    assert kept(harness.folder / "l.pb.gz") == (6, 5)
    assert "memory in use leaves out 1 of 2 processes" in result.stderr
    age = float(re.search(r"last read ([\d.]+) s before the end", result.stderr)[1])
    assert late - stopped - 0.06 < age < late - float(early[1:]) + 0.06


def test_a_capture_has_readings_long_before_its_first_interval_ends(
    harness: Harness, folder: Folder, receiver: Receiver
) -> None:
    host = hoarder(folder)
    host.do("keep 5")
    folder.serve("--interval", "1h", "-o", "h.rcap")

    def has_reading() -> bool:
        if captures.samples_in(harness.folder / "h.rcap") == 0:
            return False
        copy = shutil.copy(harness.folder / "h.rcap", harness.folder / "copy.rcap")
        return captures.inspect(harness, copy).get("inuse", {}).get("bytes") is not None

    processes.wait_until(has_reading, "an interim heap reading")
    moment = f"@{time.time():.9f}"
    host.do("churn 1")  # timestamps the end, even if the exporter gets no CPU to see it
    host.do("release 4")
    host.end()
    folder.finish()
    harness.ringprof("replay", "h.rcap", "--to", moment, "-o", "r.pb.gz", "--server", receiver.url)
    assert (kept(harness.folder / "r.pb.gz"), pushed_inuse(receiver)) == ((5, 5), [5])

    with Receiver() as whole:
        harness.ringprof("replay", "h.rcap", "--server", whole.url, "--interval", "50ms")
    assert pushed_inuse(whole) == [1], "as from the live run"


def test_the_live_heap_at_a_kill_is_not_shown_for_earlier_times(
    harness: Harness, folder: Folder
) -> None:
    """A free writes no record, so the last record is from long before the end."""
    folder.serve("--post-mortem", "dead")
    host = hoarder(folder)
    host.do("keep 5")
    holding = f"@{time.time():.9f}"
    assert folder.ask() == ""
    host.do("release 4")
    [ring] = folder.path.glob("*.ring")
    shutil.copy(ring, harness.folder / "copy.ring")
    host.process.kill()
    host.process.wait()
    folder.finish()

    [post_mortem] = (harness.folder / "dead").iterdir()
    result = harness.ringprof("replay", post_mortem, "--to", holding)
    assert "memory in use is unknown" in result.stderr and "in use" not in result.stdout
    [report] = json.loads(harness.ringprof("memory", "--json", post_mortem).stdout)["hosts"]
    assert report["pprof"]["captured_at_unix_ms"] >= int(float(holding[1:]) * 1000)

    harness.ringprof("replay", "copy.ring", "-o", "copy.rcap")
    for path in ("copy.ring", "copy.rcap"):
        result = harness.ringprof("replay", path, "--to", holding)
        assert "memory in use may be from after this time range" in result.stderr
    for path in (post_mortem, "copy.ring", "copy.rcap"):
        assert harness.ringprof("replay", "-q", path, "-o", "r.pb.gz").stderr == ""
        assert kept(harness.folder / "r.pb.gz") == (5, 1)


@pytest.mark.parametrize("kinds", ["heap", "wall", "heap,wall", "cpu,heap"])
def test_a_type_that_was_not_recorded_is_not_zero(harness: Harness, kinds: str) -> None:
    result = harness.ringprof("replay", captures.make(harness), "--profile", kinds)
    assert sorted(re.findall(r"no (\w+) profile was recorded", result.stderr)) == [
        kind for kind in kinds.split(",") if kind != "cpu"
    ]
    assert "no samples match" not in result.stderr
    headings = re.findall(r"of \w+ time|allocated|in use", result.stdout)
    assert headings == (["of CPU time"] if "cpu" in kinds else [])

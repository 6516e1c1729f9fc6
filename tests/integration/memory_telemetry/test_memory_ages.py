"""`ringprof memory` on figures that were read at different times."""

import re

import pytest
from harness import Harness, workload
from memory_reports import MIB, at_least, needs_own_allocator, report_when, reports, run_keeper
from sidecars import Sidecar, sidecar_fixture  # noqa: F401 (a fixture)


def lines_of(harness: Harness, age_ms: int, ending: str, *flags: str) -> list[str]:
    harness.run([workload("memory/made-readings"), "made.rcap", age_ms, ending])
    text = harness.ringprof("memory", "made.rcap", *flags).stdout
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(("age_ms", "age"), [(2300, "2.3"), (40, "0.04")])
def test_after_a_kill_old_figures_have_their_age_and_the_rest_is_unknown(
    harness: Harness, age_ms: int, age: str
) -> None:
    assert lines_of(harness, age_ms, "killed")[:10] == [
        "made (pid 42), killed, last seen at 2023-11-14T22:13:20Z",
        "240.0 MiB Live heap, by the profile",
        "? unknown: these two were not read at the same time",
        f"100.0 MiB Allocated, by the allocator ({age} s earlier)",
        "+4.0 all else that is resident",
        f"104.0 MiB Resident set (RSS) ({age} s earlier)",
        "+2.0 all else in the cgroup",
        f"106.0 MiB The cgroup's usage ({age} s earlier)",
        "? unknown: the usage was not read as it was killed",
        "256.0 MiB Limit",
    ]


def test_without_a_kill_headroom_has_an_age_and_simultaneous_figures_have_none(
    harness: Harness,
) -> None:
    assert "+150.0 room left (2.3 s earlier)" in lines_of(harness, 2300, "exited")
    lines = lines_of(harness, 0, "exited")
    assert "+150.0 room left" in lines and not re.search(r"earlier|unknown", "".join(lines))


def test_a_history_gives_the_last_heap_a_row_of_its_own(harness: Harness) -> None:
    assert lines_of(harness, 2300, "killed", "--history")[1:] == [
        "2023-11-14T22:13:17Z 42 - 100.0 - 104.0 106.0 256.0 made",
        "2023-11-14T22:13:20Z 42 240.0 - - - - - made",
    ]


@needs_own_allocator
def test_a_post_mortem_does_not_compare_a_grown_heap_with_an_older_reading(
    harness: Harness, sidecar: Sidecar
) -> None:
    flags = ["--profile=heap", "--memory-telemetry=on", "--memory-interval=1h"]
    host = run_keeper(harness, "--sidecar", sidecar.path, *flags)
    (ring,) = sidecar.rings()
    report_when(harness, at_least("allocator.comparable.allocated_bytes", 1), ring)
    sidecar.serve("--post-mortem", harness.folder / "dead")
    host.do(f"keep 64 {MIB}")
    host.process.kill()
    host.process.wait()
    sidecar.finish()

    [post_mortem] = (harness.folder / "dead").iterdir()
    [report] = reports(harness, post_mortem)
    assert report["killed"] and report["pprof"]["inuse_space_bytes"] > 48 * MIB
    assert report["pprof"]["captured_at_unix_ms"] == pytest.approx(
        report["last_seen_unix_ms"], abs=1
    )
    text = harness.ringprof("memory", post_mortem).stdout
    assert "killed, last seen" in text and "room left" not in text
    assert not re.search(r"Live heap.*\n +-[3-9]\d\.", text), text


def test_a_history_gives_an_older_heap_a_row_of_its_own(harness: Harness) -> None:
    assert lines_of(harness, -2300, "killed", "--history")[1:] == [
        "2023-11-14T22:13:20Z 42 240.0 - - - - - made",
        "2023-11-14T22:13:22Z 42 - 100.0 - 104.0 106.0 256.0 made",
    ]

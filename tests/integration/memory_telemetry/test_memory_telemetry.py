"""Memory figures from live heap to RSS to limit: while running, on /metrics, and from files."""

import json
import os
import re
import shutil
import signal
import time
import urllib.request
from pathlib import Path

import processes
import pytest
from harness import SOURCE, unshare
from heap_profiles import allocator_environment, within_sampling_error
from memory_reports import (
    KEEPER,
    MIB,
    at_least,
    figure,
    needs_own_allocator,
    report_when,
    reports,
    run_keeper,
)
from prometheus_client.parser import text_string_to_metric_families
from sidecars import sidecar_fixture  # noqa: F401 (a fixture)

pytestmark = needs_own_allocator

KEPT = 5000 * 4096
KEEP = "keep 5000 4096"
ALLOCATED = "allocator.comparable.allocated_bytes"
HAS_KEPT = at_least("smaps.anonymous_bytes", KEPT)
FILE = ["-o", "profile.pb.gz"]


def series(harness):
    address = json.loads(harness.ringprof("status", "--json").stdout)["listen"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/metrics", timeout=60) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {s.name.removeprefix("ringprof_"): s for family in families for s in family.samples}


@pytest.mark.parametrize(
    ("allocator", "known"),
    [
        ("glibc", {"allocated", "mapped"}),
        ("jemalloc", {"allocated", "active", "resident", "mapped", "retained", "metadata"}),
        ("mimalloc", {"committed"}),
    ],
)
def test_each_allocator_reports_exactly_the_figures_that_it_has(harness, allocator, known):
    flags = ["--memory-telemetry", "on", "--profile", "heap", "--listen", "0"]
    host = run_keeper(harness, *flags, env=allocator_environment(allocator))
    host.do(KEEP)
    host.do("churn 5000 4096")

    def is_fresh(report):
        return all(
            at_least(f"{part}.captured_at_unix_ms", done_ms)(report) for part in ("pprof", "smaps")
        )

    report_when(harness, bool)
    harness.ringprof("flush")
    done_ms = time.time() * 1000
    report = report_when(harness, is_fresh)

    comparable = report["allocator"]["comparable"]
    assert report["allocator"]["kind"] == allocator
    assert set(comparable) - {"structures"} == {f"{name}_bytes" for name in known}
    for name in known - {"retained", "metadata"}:
        assert comparable[f"{name}_bytes"] >= KEPT
    assert comparable.get("allocated_bytes", 0) < KEPT + MIB
    assert report["pprof"]["inuse_space_bytes"] == within_sampling_error(KEPT)
    assert report["allocation_stats"]["freed"] == within_sampling_error(KEPT)
    assert 1 <= report["pprof"]["live_stacks"] < report["pprof"]["total_stacks"]
    assert report["capture_mode"] == "eh-frame"

    scraped = series(harness)
    assert scraped["allocator_info"].labels["allocator"] == allocator
    assert scraped["allocator_configured"].value == 1
    assert {n for n in scraped if re.fullmatch(r"allocator_.*_bytes", n)} == {
        f"allocator_{name}_bytes" for name in known
    }
    assert ("malloc_heaps" in scraped) == (allocator == "glibc")
    assert scraped["process_rss_bytes"].value >= KEPT
    assert scraped["process_rss_bytes"].labels["pid"] == str(report["pid"])
    manual = (SOURCE / "docs/memory-telemetry.md").read_text()
    for section in ("smaps", "cgroup", "pprof", "allocation_stats"):
        for name in report.get(section, ()):
            assert f"`{name.removesuffix('_bytes')}`" in manual


def test_another_allocator_is_not_taken_for_glibcs(harness):
    run_keeper(harness, "--memory-telemetry=on", *FILE, env=allocator_environment("tcmalloc"))
    report = report_when(harness, lambda report: "allocator" in report)
    assert set(report["allocator"]) == {"kind", "captured_at_unix_ms"}
    assert report["allocator"]["kind"] == "other"


def test_free_blocks_explain_the_gap_and_the_steps_add_up(harness):
    host = run_keeper(harness, "--memory-telemetry", "on", *FILE)
    host.do(KEEP)
    host.do("holes")
    report = report_when(harness, at_least("allocator.specific.free_bytes", KEPT / 2))
    assert figure(report, ALLOCATED) == pytest.approx(KEPT / 2, rel=0.05)
    assert figure(report, "allocator.specific.heaps") == 1, "asking must not make an arena"

    text = harness.ringprof("memory").stdout
    assert re.search(r"\+(9\.[7-9]|10\.\d) +free blocks", text), text
    numbers = [float(n) for n in re.findall(r"^ +([-+]?[\d.]+) ", text, re.M)]
    assert len(numbers) >= 7
    for at in range(0, len(numbers) - 2, 2):
        assert numbers[at] + numbers[at + 1] == pytest.approx(numbers[at + 2], abs=0.16)


def test_without_the_helper_thread_the_exporter_reads_proc_and_says_how_to_get_the_rest(harness):
    run_keeper(harness, *FILE, "--app", 'a"\\b', "--listen", "0").do(KEEP)
    report = report_when(harness, HAS_KEPT)
    assert len(os.listdir(f"/proc/{report['pid']}/task")) == 1
    assert not {"allocator", "pprof", "allocation_stats", "capture_mode"} & set(report)
    text = harness.ringprof("memory").stdout
    assert "--memory-telemetry on" in text
    scraped = series(harness)
    assert scraped["process_rss_bytes"].labels["app"] == 'a"\\b'
    assert not [name for name in scraped if name.startswith(("allocator_", "heap_"))]

    rollup = Path(f"/proc/{report['pid']}/smaps_rollup").read_text()
    kib = int(re.search(r"Anonymous: +(\d+)", rollup)[1])
    assert report["smaps"]["anonymous_bytes"] == pytest.approx(kib * 1024, rel=0.01)


def own_cgroup():
    """The version and folder of our memory cgroup, if it is mounted in the usual place."""
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, controllers, name in rows:
        usage = {"memory": f"memory{name}/memory.usage_in_bytes", "": f".{name}/memory.current"}
        path = Path("/sys/fs/cgroup", usage.get(controllers, "none"))
        if path.exists():
            return (1 if controllers else 2), path.parent
    pytest.skip("this process's memory cgroup is not in sight")


@pytest.mark.parametrize("telemetry", ["on", "auto"])
def test_cgroup_figures_match_the_real_cgroup(harness, telemetry):
    version, folder = own_cgroup()
    stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    run_keeper(harness, "--memory-telemetry", telemetry, *FILE).do(KEEP)
    cgroup = report_when(harness, HAS_KEPT)["cgroup"]
    assert cgroup["version"] == version
    assert cgroup["usage_bytes"] >= cgroup["working_set_bytes"] >= KEPT / 2
    assert cgroup["pgfault_total"] >= int(stat.get("total_pgfault", stat["pgfault"]))
    assert ("limit_bytes" in cgroup) != ("unlimited" in cgroup)
    if version == 1:  # the kernel's figure for the lowest limit; huge if there is none
        limit = int(stat["hierarchical_memory_limit"])
        assert cgroup.get("limit_bytes") == (limit if limit < 1 << 62 else None)


def test_a_sidecar_that_sees_nothing_of_the_host(harness, sidecar):
    hide = 'if [ -d /sys/fs/cgroup ]; then mount -t tmpfs tmpfs /sys/fs/cgroup; fi; exec "$@"'
    sidecar.serve(prefix=[*unshare("--pid", "--fork", "--mount-proc"), "sh", "-ec", hide, "sh"])
    sidecar.host([KEEPER], app="told").do(KEEP)
    sidecar.host([KEEPER], app="silent", helper_thread="off")
    sidecar.host([KEEPER], app="off", memory_telemetry="off")
    where = ["--dir", sidecar.path]

    report = report_when(harness, HAS_KEPT, *where, "--app", "told")
    assert figure(report, ALLOCATED) >= KEPT
    for app, words in (("silent", "can't be seen from here"), ("off", "memory-telemetry off")):
        other = report_when(harness, bool, *where, "--app", app)
        assert set(other) == {"id", "app", "pid", "notes"} and words in other["notes"][0]
    assert report["cgroup"]["version"] == own_cgroup()[0]


@pytest.mark.parametrize("telemetry", ["on", "auto"])
def test_a_capture_holds_the_history_of_the_figures(harness, telemetry):
    host = run_keeper(harness, "--memory-telemetry", telemetry, "-o", "run.rcap")
    report_when(harness, bool, "run.rcap")
    host.do(KEEP)
    report_when(harness, HAS_KEPT, "run.rcap")
    host.end()
    history = reports(harness, "run.rcap", "run.rcap", "--history")
    assert not HAS_KEPT(history[0]) and HAS_KEPT(history[-1])
    assert history == reports(harness, "run.rcap", "--history")
    assert reports(harness, "run.rcap") == history[-1:]
    assert len(harness.ringprof("memory", "run.rcap", "--history").stdout.splitlines()) == 1 + len(
        history
    )
    assert "no process" in harness.ringprof("memory", "run.rcap", "--pid=1", check=False).stderr

    harness.ringprof("replay", "run.rcap", "-o", "copy.rcap")
    assert reports(harness, "copy.rcap", "--history") == history


def test_a_killed_hosts_ring_has_its_last_figures_even_if_it_died_writing(harness, sidecar):
    host = sidecar.host([KEEPER], memory_interval="10ms", memory_telemetry="on")
    host.do(KEEP)
    (ring,) = sidecar.rings()
    first = report_when(harness, HAS_KEPT, ring)["captured_at_unix_ms"]
    report_when(harness, at_least("captured_at_unix_ms", first + 1), ring)
    host.process.send_signal(signal.SIGKILL)
    host.process.wait()
    assert figure(reports(harness, ring)[0], ALLOCATED) >= KEPT

    times = set()
    for slot_off in (72, 72 + 1648):
        copy = shutil.copy(ring, harness.folder / "torn.ring")
        with open(copy, "r+b") as file:
            section_off = int.from_bytes(os.pread(file.fileno(), 8, 40), "little")
            os.pwrite(file.fileno(), b"\xff" * 8, section_off + slot_off + 40)
        (report,) = reports(harness, copy)
        assert KEPT <= figure(report, ALLOCATED) < KEPT + MIB
        times.add(report["captured_at_unix_ms"])
    assert len(times) == 2


def test_glibc_is_no_longer_queried_once_that_stalls_the_host(harness):
    host = run_keeper(harness, "--helper-thread", "on", *FILE)
    for _ in range(4):  # grow until mallinfo's heap walk is slow on this machine
        host.do("keep 1500000 130")
        host.do("holes")
        start = report_when(harness, lambda report: "smaps" in report)["captured_at_unix_ms"]
        report = report_when(harness, at_least("captured_at_unix_ms", start + 1))
        if figure(report, ALLOCATED) is None:
            break
    assert "not asked" in report["notes"][0] and HAS_KEPT(report)


@pytest.mark.parametrize("kinds", ["cpu", "cpu,heap"])
def test_only_a_small_heap_is_walked_unless_someone_asks(harness, kinds):
    host = run_keeper(harness, "--helper-thread", "on", "--profile", kinds, "-o", "run.rcap")
    report_when(harness, lambda report: figure(report, ALLOCATED), "run.rcap")
    host.do(f"keep 5 {MIB}")
    is_large = at_least("smaps.anonymous_bytes", 5 * MIB)
    assert figure(report_when(harness, is_large, "run.rcap"), ALLOCATED) is None
    report_when(harness, at_least(ALLOCATED, 5 * MIB))


def test_a_stopped_host_keeps_its_last_figures(harness):
    run_keeper(harness, "--memory-telemetry", "on", *FILE).do(KEEP)
    pid = report_when(harness, HAS_KEPT)["pid"]
    os.kill(pid, signal.SIGSTOP)
    processes.wait_until(lambda: processes.state(pid) == "T")
    assert HAS_KEPT(reports(harness)[0])


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["memory", "--history"], 2, "needs a capture"),
        (["memory", "a.rcap", "--dir", "."], 2, "not both"),
        (["memory", "--pid", "x"], 2, "positive number"),
        (["memory", "absent.rcap"], 1, "absent.rcap"),
        (["memory", SOURCE / "tests/formats/version-1.rcap"], 1, "no memory figures"),
        (["run", "--memory-telemetry=on", "--helper-thread=off", "true"], 2, "helper thread"),
    ],
)
def test_refusals_say_why(harness, arguments, status, words):
    result = harness.ringprof(*arguments, check=False)
    assert result.returncode == status and words in result.stderr, result.stderr

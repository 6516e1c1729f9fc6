"""Recording: by `ringprof run`, by the exporter, as snapshots and after a host's death."""

import os
import shutil
import signal
import sys

import captures
import pprof
import processes
import pytest
from captures import inspect, replay
from exporting import MS
from folded import Folded
from harness import workload

RING_SAMPLES = 4 * 256 * 1024 // 56


def values(path):
    found = {}
    for sample in pprof.read(path).samples:
        key = (sample.frames, tuple(sorted(sample.labels.items())))
        found[key] = sample.values
    return found


def test_replay_equals_the_live_run_and_repeats_its_bytes(harness, tmp_path):
    script = f"{workload('burn')} 200 & {sys.executable} -c 'sum(range(10**7))'; wait"
    flags = ["--tag", "env=test", "--labels", "pid,thread_id", "--interval", "100ms"]
    (tmp_path / "run.rcap").write_text("from an earlier run")
    harness.ringprof("run", *flags, "-o", "run.rcap", "-o", "live.pb.gz", "--", "sh", "-c", script)
    endings = (".pb.gz", ".html", ".speedscope.json")
    for name in "ab":
        harness.ringprof("replay", "run.rcap", *(f"-o{name}{ending}" for ending in endings))
    assert "[unsampled]" in pprof.read(tmp_path / "a.pb.gz").function_names()
    assert values(tmp_path / "a.pb.gz") == values(tmp_path / "live.pb.gz")
    for ending in endings:
        assert (tmp_path / f"a{ending}").read_bytes() == (tmp_path / f"b{ending}").read_bytes()
    assert all(chunk.span_ns < 1000 * MS for chunk in captures.chunks(tmp_path / "run.rcap"))


def test_names_come_from_the_capture_or_from_better_files_of_the_same_build(harness, tmp_path):
    program = tmp_path / "program"
    shutil.copy(workload("burn"), program)
    harness.ringprof("run", "-o", "named.rcap", "--", program, "150")
    harness.run(["strip", program])
    harness.ringprof("run", "-o", "stripped.rcap", "--", program, "150")

    shutil.copy(workload("exporter/scripted-host"), program)
    assert replay(harness, "named.rcap").inclusive_ns("burn_cpu") > 0
    assert not {"burn_cpu", "main"} & replay(harness, "stripped.rcap").functions
    [module] = [
        m for m in inspect(harness, "stripped.rcap")["modules"] if m["path"] == str(program)
    ]
    assert (module["binary"], module["named"]) == ("different", 0)

    (tmp_path / "debug").mkdir()
    shutil.copy(workload("burn"), tmp_path / "debug/program")
    assert replay(harness, "stripped.rcap", "--debug-path", "debug").inclusive_ns("burn_cpu") > 0


def test_rules_keep_tags_and_names_out_of_a_capture(harness, tmp_path):
    program = shutil.copy(workload("burn"), tmp_path / "program")
    (tmp_path / "rules").write_text("drop-tag secret\nrename burn_cpu -> hidden\n")
    flags = ["--rules-file", "rules", "--tag", "secret=1", "--tag", "open=2"]
    harness.ringprof("run", *flags, "-o", "run.rcap", "--", program, "150")
    os.unlink(program)
    assert set(inspect(harness, "run.rcap")["tags"]) == {"service_name", "open"}
    assert {"hidden", "burn_cpu"} & replay(harness, "run.rcap").functions == {"hidden"}


@pytest.mark.parametrize("overwritten", [0, 2 * RING_SAMPLES])
def test_a_killed_exporter_leaves_a_file_that_the_next_continues(folder, tmp_path, overwritten):
    path = tmp_path / "all.rcap"
    host = folder.host()
    host.do("write 100")
    folder.serve("-o", path, "--interval", "1h")
    processes.wait_until(lambda: captures.NAMES in {c.kind for c in captures.chunks(path)})
    folder.exporter.kill()
    folder.exporter.wait()
    assert replay(folder.harness, path).stacks == {("scripted_work",): 100 * MS}

    path.write_bytes(path.read_bytes() + path.read_bytes()[64:130])  # a write cut short
    host.do(f"write {overwritten + 50}")
    folder.serve("-o", path)
    folder.finish()
    whole = replay(folder.harness, path)
    assert whole.warnings == ""
    assert whole.total_ns == (150 + overwritten) * MS
    assert (whole.self_ns("[lost]") > 0) == bool(overwritten)


def test_rotated_files_are_bounded_and_each_is_self_contained(folder, tmp_path):
    host = folder.host()
    folder.serve("-o", "r.rcap", "--capture-size", "200", "--capture-files", "3")
    for count in range(1, 6):
        host.do(f"write {count}")
        assert folder.ask() == ""
    folder.finish()
    files = [tmp_path / name for name in ("r.2.rcap", "r.1.rcap", "r.rcap")]
    assert sorted(tmp_path.glob("*.rcap")) == sorted(files)
    for count, path in enumerate(files, 3):
        contents = inspect(folder.harness, path)
        assert (contents["samples"], contents["modules"][0]["named_in_file"]) == (count, 1)
    assert replay(folder.harness, *files).total_ns == 12 * MS


def test_a_capture_file_that_blocks_does_not_stop_draining(folder, tmp_path):
    os.mkfifo(tmp_path / "stuck.rcap")
    with open(os.open(tmp_path / "stuck.rcap", os.O_RDWR | os.O_NONBLOCK), "r+b", 0) as pipe:
        while pipe.write(b"x" * 4096):
            pass
        host = folder.host()
        folder.serve("-o", "stuck.rcap", "-o", "live.folded")
        for batch in range(6):
            host.do(f"write {RING_SAMPLES // 4}")
            (tmp_path / f"beacon-{batch}").write_text("not empty")
            host.do(f"publish {tmp_path}/beacon-{batch}")
            folder.wait_for_open(tmp_path / f"beacon-{batch}")
        pipe.read(1 << 20)
        folder.finish()
    assert Folded(tmp_path / "live.folded").functions == {"scripted_work"}


def test_the_exporter_leaves_a_file_of_another_kind_alone(folder, tmp_path):
    (tmp_path / "notes.rcap").write_text("precious")
    folder.serve("-o", "notes.rcap")
    assert "is not a capture" in folder.finish(status=1)
    assert (tmp_path / "notes.rcap").read_text() == "precious"


def test_a_copied_ring_accounts_for_what_it_lost_and_overlaps_count_once(folder, tmp_path):
    host = folder.host()
    host.do(f"write {2 * RING_SAMPLES}")
    shutil.copy(folder.rings()[0], tmp_path / "early.ring")
    host.do("write 10")
    early = replay(folder.harness, "early.ring")
    assert early.functions == {"scripted_work", "[lost]"}
    assert early.total_ns == 2 * RING_SAMPLES * MS
    folder.harness.ringprof("replay", "early.ring", "-o", "early.rcap")
    both = replay(folder.harness, folder.rings()[0], "early.rcap")
    assert both.total_ns == (2 * RING_SAMPLES + 10) * MS


@pytest.mark.parametrize("served", [True, False])
def test_a_snapshot_has_the_rings_samples_and_does_not_consume_them(folder, tmp_path, served):
    hosts = [folder.host("one"), folder.host("two")]
    for host in hosts:
        host.do("write 20")
    if served:
        folder.serve("-o", "live.folded")
        assert folder.ask() == ""
    hosts[0].do("write 5")
    result = folder.harness.ringprof("snapshot", "-q", "-o", "now.rcap", "--dir", folder.path)
    assert result.stderr == ""
    contents = inspect(folder.harness, "now.rcap")
    assert {p["app"]: p["samples"] for p in contents["processes"]} == {"one": 25, "two": 20}
    assert all(m["named_in_file"] == m["addresses"] for m in contents["modules"])
    if served:
        folder.finish()
        assert Folded(tmp_path / "live.folded").total_ns == 45 * MS


def test_snapshot_finds_a_session_without_dir(harness, tmp_path):
    assert "no program" in harness.ringprof("snapshot", check=False).stderr
    harness.start_ringprof("run", "-o", "run.folded", "--", workload("burn"), "60000")

    def caught():
        result = harness.ringprof("snapshot", "-o", "now.folded", check=False)
        return result.returncode == 0 and "burn_cpu" in Folded(tmp_path / "now.folded").functions

    processes.wait_until(caught, "a snapshot with samples")


def test_post_mortems_are_kept_for_abnormal_ends_only(harness, tmp_path):
    spin = "import os, time\nwhile time.process_time() < 0.1: pass\n"
    ends = ["os._exit(0)", "os.execlp('true', 'true')", "os._exit(3)", "os.kill(os.getpid(), 9)"]
    script = "; ".join(f'{sys.executable} -c "{spin}{end}"' for end in ends) + "; true"
    flags = ["--post-mortem", "dead", "-o", "run.folded"]
    harness.ringprof("run", *flags, "--", "sh", "-c", script)
    found = [inspect(harness, path) for path in (tmp_path / "dead").iterdir()]
    ended = {(p["ending"], p.get("exit_status")) for f in found for p in f["processes"]}
    assert (len(found), ended) == (2, {("exited", 3), ("killed", None)})
    assert all(f["samples"] and any(m["named_in_file"] for m in f["modules"]) for f in found)


def test_post_mortems_are_bounded_and_the_last_samples_still_ship(folder, tmp_path):
    (tmp_path / "dead").mkdir()
    (tmp_path / "dead/mine.rcap").write_text("not the exporter's")
    for _ in range(4):
        host = folder.host()
        host.do("write 5")
        host.process.send_signal(signal.SIGKILL)
        host.process.wait()
    folder.serve("--post-mortem", "dead", "--post-mortem-files", "2", "-o", "live.folded")
    folder.finish()
    kept = list((tmp_path / "dead").glob("*.killed.rcap"))
    assert [replay(folder.harness, path).total_ns for path in kept] == [5 * MS] * 2
    assert (tmp_path / "dead/mine.rcap").exists()
    assert Folded(tmp_path / "live.folded").total_ns == 20 * MS


def test_a_sidecar_names_a_snapshot_with_files_that_only_it_has(folder, harness, tmp_path):
    program = shutil.copy(workload("burn"), tmp_path / "program")
    folder.serve("-o", "live.folded")
    harness.start_ringprof("run", "--sidecar", folder.path, "--", program, "60000")
    folder.wait_for_open(program)
    os.unlink(program)

    def named():
        result = harness.ringprof("snapshot", "-o", "now.folded", check=False)
        return result.returncode == 0 and "burn_cpu" in Folded(tmp_path / "now.folded").functions

    processes.wait_until(named, "a snapshot with names")


@pytest.mark.parametrize("kind", ["ring", "rcap"])
def test_samples_lost_in_one_file_are_taken_from_another(folder, tmp_path, kind):
    host = folder.host()
    for name, samples in (("c", 100), ("b", 2 * RING_SAMPLES), ("a", 2 * RING_SAMPLES)):
        host.do(f"write {samples}")
        shutil.copy(folder.rings()[0], tmp_path / f"{name}.ring")
        folder.harness.ringprof("replay", f"{name}.ring", "-o", f"{name}.rcap")
    files = [f"{name}.{kind}" for name in "abc"]
    held_ns = sum(replay(folder.harness, file).self_ns("scripted_work") for file in files)
    folder.harness.ringprof("replay", *files, "-o", "all.rcap")
    for given in (files, files[::-1], ["all.rcap"], ["all.rcap", *files]):
        merged = replay(folder.harness, *given)
        assert merged.total_ns == (100 + 4 * RING_SAMPLES) * MS
        assert merged.self_ns("scripted_work") == held_ns


@pytest.mark.parametrize(
    "rule",
    ["drop main", "drop burn_cpu", "rename burn_cpu -> hidden", "rename module:program -> ours"],
)
def test_a_replay_keeps_the_effect_of_the_rules_used_when_recording(harness, tmp_path, rule):
    program = shutil.copy(workload("burn"), tmp_path / "program")
    flags = ["--rule", rule, "-o", "run.rcap"]
    live = harness.profile([program, "100"], flags=flags).folded
    harness.ringprof("replay", "run.rcap", "-o", "copy.rcap")
    assert replay(harness, "run.rcap").stacks == live.stacks
    assert replay(harness, "copy.rcap").stacks == live.stacks
    os.unlink(program)
    assert replay(harness, "run.rcap").stacks == live.stacks


def test_parts_of_a_capture_add_up_to_it_and_overlaps_count_once(folder, tmp_path):
    host = folder.host()
    host.do(f"write {2 * RING_SAMPLES}")
    shutil.copy(folder.rings()[0], tmp_path / "whole.ring")
    ringprof = folder.harness.ringprof
    ringprof("replay", "whole.ring", "-o", "lossy.rcap")
    ringprof("run", "-o", "real.rcap", "--", workload("burn"), "100")
    for whole in ("lossy.rcap", "real.rcap"):
        expected = replay(folder.harness, whole).stacks
        contents = inspect(folder.harness, whole)
        for tenths in (1, 5, 9):
            cut = f"{(contents['end_ns'] - contents['start_ns']) * tenths // 10000}us"
            ringprof("replay", whole, "--to", cut, "-o", "a.rcap")
            ringprof("replay", whole, "--from", cut, "-o", "b.rcap")
            ringprof("replay", "a.rcap", whole, "-o", "c.rcap")
            for files in (["a.rcap", "b.rcap"], ["b.rcap", whole], ["c.rcap", whole]):
                assert replay(folder.harness, *files).stacks == expected

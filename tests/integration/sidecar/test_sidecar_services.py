"""One sidecar for services that differ: each keeps its own sampling, and all get its tags."""

import signal
import struct
import time

import captures
import pprof
import pytest
from exporting import Folder, Host
from harness import LIBRARY, Harness, preload, workload
from receiver import Receiver

RECORD_CPU = 1


def start_hoarder(folder: Folder, **settings: str) -> Host:
    variables = {f"RINGPROF_{name.upper()}": value for name, value in settings.items()}
    env = {**preload(LIBRARY), "RINGPROF_SIDECAR": folder.path, **variables}
    return Host(folder.harness, [workload("exporter/hoarder")], env=env)


def periods(receiver: Receiver) -> set[tuple[str, str, int]]:
    return {
        (push.labels["service_name"], push.labels["__name__"], push.profile.period)
        for push in receiver.pushes
    }


def test_each_service_is_pushed_with_its_own_period(
    harness: Harness, folder: Folder, receiver: Receiver
) -> None:
    folder.serve("--server", receiver.url, "-o", "all.rcap", "-o", "all.pb.gz")
    expected = set()
    hosts = []
    for app, rate, interval in [("b", 100, 64), ("a", 50, 1), ("c", 250, 16)]:
        hosts.append(
            start_hoarder(
                folder, app=app, profile="cpu,heap", rate=str(rate), heap_interval=f"{interval}B"
            )
        )
        hosts[-1].do("keep 50")
        expected |= {(app, "process_cpu", 10**9 // rate), (app, "memory", interval)}
    assert folder.ask() == ""
    for host in hosts:
        host.end()
    folder.finish()
    assert periods(receiver) == expected
    assert pprof.read(harness.folder / "all.pb.gz").period == 10**9 // 50
    assert pprof.read(harness.folder / "all.heap.pb.gz").period == 64

    with Receiver() as again:
        harness.ringprof("replay", "all.rcap", "--server", again.url)
    assert periods(again) == expected


def test_the_sidecars_tags_reach_captures_snapshots_and_post_mortems(
    harness: Harness, folder: Folder
) -> None:
    tags = ["--tag", "node=n1", "--tag", "zone=east", "--tag", "phase=none", "--tag", "secret=x"]
    outputs = ["-o", "all.rcap", "-o", "live.pb.gz", "--post-mortem", "dead"]
    folder.serve(*tags, *outputs, "--rule", "drop-tag secret")
    host = start_hoarder(folder, app="shop", profile="heap", heap_interval="1B", tags="zone=west")
    for order in ("keep 1", "tag late", "keep 1"):
        host.do(order)
    assert folder.ask() == ""
    harness.ringprof("snapshot", "--dir", folder.path, "-o", "snapshot.rcap")
    host.process.send_signal(signal.SIGKILL)
    host.process.wait()
    folder.finish()
    [post_mortem] = (harness.folder / "dead").iterdir()

    def labels(name: str) -> list[dict[str, str]]:
        samples = pprof.read(harness.folder / name).samples
        return sorted(
            (s.labels for s in samples if "keep_blocks" in s.stack), key=lambda each: each["phase"]
        )

    common = {"service_name": "shop", "node": "n1", "zone": "west"}
    expected = [{**common, "phase": "late"}, {**common, "phase": "none"}]
    assert labels("live.pb.gz") == expected
    for capture in ("all.rcap", "snapshot.rcap", post_mortem):
        harness.ringprof("replay", capture, "--tag", "node=n1", "-o", "again.pb.gz")
        assert labels("again.pb.gz") == expected, capture


@pytest.mark.parametrize("error_seconds", [-3600, 3600, 10**9])
def test_one_wrong_timestamp_does_not_stretch_a_profile(
    harness: Harness, folder: Folder, error_seconds: int
) -> None:
    before_ns = time.time_ns()
    env = {**preload(LIBRARY), "RINGPROF_SIDECAR": folder.path}
    harness.run([workload("burn"), "200"], env=env)
    after_ns = time.time_ns()
    [ring] = folder.rings()
    right = captures.replay(harness, ring).stacks

    data = bytearray(ring.read_bytes())
    # The size, type, flags and thread of a CPU record come before its time.
    times = [
        (time_ns, offset + 8)
        for offset in range(4096, len(data) - 16, 8)
        for _, kind, _, tid, time_ns in [struct.unpack_from("<HBBIQ", data, offset)]
        if kind == RECORD_CPU and tid and before_ns < time_ns < after_ns
    ]
    time_ns, offset = sorted(times)[len(times) // 2]
    struct.pack_into("<Q", data, offset, time_ns + error_seconds * 10**9)
    ring.write_bytes(data)

    assert captures.replay(harness, ring, "--last", "20m").stacks == right
    assert captures.replay(harness, ring, "--to", "20m").stacks == right

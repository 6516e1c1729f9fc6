"""A wait that is still going on shows at once, counts once, and outlives its host."""

import itertools
import json
import os
import signal
import time
import urllib.request
from pathlib import Path

import captures
import pprof
import processes
import pytest
from exporting import Host
from folded import Folded
from harness import LIBRARY, preload
from moments import MOMENTS, MS, PERIOD_NS, Stretch, record, steps_in, within

IDLERS = 3


def start(harness, folder, *steps):
    settings = {"RINGPROF_SIDECAR": folder.path, "RINGPROF_PROFILE": "wall"}
    host = Host(harness, [MOMENTS], env={**preload(LIBRARY), **settings})
    for step in steps:
        host.do(step)
    return host


def idle_ns(samples):
    return sum(sample.values["wall"] for sample in samples if "stay_idle" in sample.stack)


def helper_wakeups(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    [helper] = [task for task in tasks if (task / "comm").read_text() == "ringprof\n"]
    status = dict(line.split(":") for line in (helper / "status").read_text().splitlines()[1:])
    return int(status["voluntary_ctxt_switches"])


def has_backed_off(host):
    before = helper_wakeups(host.pid)
    time.sleep(1)
    return helper_wakeups(host.pid) - before <= 3


def wait_for_idlers(harness, folder):
    """Until the helper thread has seen each of them wait."""

    def all_wait():
        now_ns = time.time_ns()
        last = within(harness, Stretch(now_ns - 50 * MS, now_ns), *folder.rings())
        return last.inclusive_ns("pause") > IDLERS * 49 * MS

    processes.wait_until(all_wait, "the waits to be seen")


def test_every_live_view_has_an_idle_host_up_to_the_present(harness, folder, receiver):
    port = processes.free_port()
    folder.serve("--server", receiver.url, "--interval", "300ms", "--listen", f"127.0.0.1:{port}")
    host = start(harness, folder, f"idlers:{IDLERS}")
    processes.wait_until(lambda: has_backed_off(host), "the polls to back off")
    earlier_pushes = len(receiver.pushes)

    top = harness.ringprof("top", "--dir", folder.path, "--json", "--seconds", 0.3)
    top = json.loads(top.stdout)
    [group] = top["all"]["groups"]
    assert group["wall_seconds"] == pytest.approx((IDLERS + 1) * top["seconds"], rel=0.15)

    with urllib.request.urlopen(f"http://127.0.0.1:{port}/debug/pprof/wall?seconds=1") as reply:
        (harness.folder / "pulled.pb.gz").write_bytes(reply.read())
    pulled = pprof.read(harness.folder / "pulled.pb.gz")
    assert idle_ns(pulled.samples) == pytest.approx(IDLERS * pulled.duration_nanos, rel=0.1)

    now_ns = time.time_ns()
    harness.ringprof("snapshot", "--dir", folder.path, "-o", "now.rcap")
    last = within(harness, Stretch(now_ns - 200 * MS, now_ns), "now.rcap")
    assert last.inclusive_ns("stay_idle") == pytest.approx(IDLERS * 200 * MS, abs=MS)

    windows = [push.profile for push in receiver.pushes[earlier_pushes:]]
    assert len(windows) >= 3
    for window in windows:
        assert idle_ns(window.samples) == pytest.approx(IDLERS * window.duration_nanos, rel=0.15)


def test_overlapping_files_and_a_restarted_exporter_count_an_open_wait_once(harness, folder):
    flags = ["-o", "live.folded", "-o", "live.rcap", "--interval", "100ms"]
    folder.serve(*flags)
    host = start(harness, folder, f"idlers:{IDLERS}")
    wait_for_idlers(harness, folder)
    start_ns = time.time_ns()
    for turn in range(3):
        time.sleep(0.25)
        assert folder.ask() == ""
        harness.ringprof("snapshot", "--dir", folder.path, "-o", f"{turn}.rcap")
        folder.exporter.kill()
        folder.exporter.wait()
        folder.serve(*flags)
    middle = Stretch(start_ns, time.time_ns())
    host.process.stdin.close()
    processes.wait_until(lambda: processes.state(host.pid) == "Z", "the host to end")
    folder.finish()

    snapshots = [f"{turn}.rcap" for turn in range(3)]
    for files in (["live.rcap"], ["live.rcap", *snapshots]):
        idle = within(harness, middle, *files).inclusive_ns("stay_idle")
        assert idle == pytest.approx(IDLERS * middle.length_ns, abs=MS), files
    early = Stretch(start_ns, start_ns + 700 * MS)
    idle = within(harness, early, *snapshots).inclusive_ns("stay_idle")
    assert idle == pytest.approx(IDLERS * early.length_ns, abs=MS)
    recorded = captures.replay(harness, "live.rcap").inclusive_ns("stay_idle")
    live = Folded(harness.folder / "live.folded").inclusive_ns("stay_idle")
    assert live == pytest.approx(recorded, abs=MS)


@pytest.mark.parametrize("end", ["die", "exec"])
def test_a_wait_lasts_until_its_process_is_killed_or_replaced(harness, end):
    whole, steps = record(harness, [MOMENTS, f"idlers:{IDLERS}", "wait_a:500", end], check=False)
    wait = steps["wait_a"]
    assert whole.inclusive_ns("wait_a") > wait.length_ns - 60 * MS
    assert whole.inclusive_ns("stay_idle") > IDLERS * (wait.length_ns - 2 * PERIOD_NS)
    if end == "exec":
        assert within(harness, steps["wait_d"]).inclusive_ns("stay_idle") == 0
    assert within(harness, Stretch(time.time_ns(), 2 * wait.end_ns)).total_ns == 0


def test_the_ring_of_a_killed_host_has_its_waits_without_an_exporter(harness, folder):
    host = start(harness, folder, f"idlers:{IDLERS}")
    wait_for_idlers(harness, folder)
    start_ns = time.time_ns()
    time.sleep(0.3)
    wakeups = helper_wakeups(host.pid)
    seen = Stretch(start_ns, time.time_ns())
    processes.wait_until(lambda: helper_wakeups(host.pid) > wakeups + 4, "a further poll")
    host.process.kill()
    host.process.wait()
    dead_ns = time.time_ns()
    time.sleep(0.2)

    idle = within(harness, seen, *folder.rings()).inclusive_ns("stay_idle")
    assert idle == pytest.approx(IDLERS * seen.length_ns, abs=MS)
    assert within(harness, Stretch(dead_ns, 2 * dead_ns), *folder.rings()).total_ns == 0


def stop_for(host, seconds):
    """Leaves the host stopped."""
    start_ns = time.time_ns()
    os.kill(host.pid, signal.SIGSTOP)
    time.sleep(seconds)
    return Stretch(start_ns, time.time_ns())


def test_a_stopped_host_gets_all_its_time_once(harness, folder):
    folder.serve("-o", "live.rcap", "--interval", "100ms")
    host = start(harness, folder, f"idlers:{IDLERS}")
    wait_for_idlers(harness, folder)
    stopped = stop_for(host, 0.6)
    os.kill(host.pid, signal.SIGCONT)
    host.do("wait_a:200")
    host.end()
    folder.finish()
    idle = within(harness, stopped, "live.rcap").inclusive_ns("stay_idle")
    assert idle == pytest.approx(IDLERS * stopped.length_ns, abs=IDLERS * 3 * PERIOD_NS)


def test_a_wait_lasts_until_the_death_of_a_host_that_had_long_been_stopped(harness, folder):
    folder.serve("-o", "live.rcap")
    host = start(harness, folder, f"idlers:{IDLERS}")
    wait_for_idlers(harness, folder)
    stopped = stop_for(host, 4.7)
    assert folder.ask() == ""
    host.process.kill()
    host.process.wait()
    folder.finish()
    idle = within(harness, stopped, "live.rcap").inclusive_ns("stay_idle")
    assert idle == pytest.approx(IDLERS * stopped.length_ns, abs=MS)


def test_time_that_is_lost_after_an_advance_counts_once(harness, folder):
    harness.env["RINGPROF_RING_MAX"] = "1MiB"
    folder.serve("-o", "live.folded")
    start_ns = time.time_ns()
    host = start(harness, folder, "idlers:300")
    lived_ns = 301 * -time.time_ns()
    most_ns = 301 * -start_ns
    time.sleep(0.3)
    assert folder.ask() == ""
    folder.exporter.send_signal(signal.SIGSTOP)
    lived_ns += 301 * time.time_ns()
    for _ in range(40):  # each writes a record for every thread
        host.do("pause_and_resume")
    host.end()
    most_ns += 301 * time.time_ns()
    folder.exporter.send_signal(signal.SIGCONT)
    folder.finish()
    live = Folded(harness.folder / "live.folded")
    assert live.share("[lost]") > 0
    assert lived_ns < live.total_ns < most_ns


def test_top_leaves_out_the_earlier_time_that_reaches_the_ring_late(harness, folder):
    folder.serve("-o", "live.folded")
    host = start(harness, folder)
    print("spin:600000", file=host.process.stdin, flush=True)
    time.sleep(0.2)
    os.kill(host.pid, signal.SIGSTOP)
    time.sleep(1)
    top = harness.start_ringprof("top", "--dir", folder.path, "--json", "--seconds", 1)
    time.sleep(0.4)
    os.kill(host.pid, signal.SIGCONT)
    reply = json.loads(top.communicate()[0])
    [group] = reply["all"]["groups"]
    assert group["wall_seconds"] == pytest.approx(reply["seconds"], abs=0.3)


def test_a_replay_pushes_each_window_with_its_own_part(harness, receiver):
    record(harness, [MOMENTS, f"idlers:{IDLERS}", "wait_a:3500"])
    harness.ringprof("replay", "run.rcap", "--server", receiver.url, "--interval", "1s")
    windows = sorted((push.profile for push in receiver.pushes), key=lambda w: w.time_nanos)
    assert len(windows) >= 3
    for earlier, later in itertools.pairwise(windows):
        end_ns = earlier.time_nanos + earlier.duration_nanos
        assert later.time_nanos == pytest.approx(end_ns, abs=MS)
    for window in windows[1:-1]:
        assert idle_ns(window.samples) == pytest.approx(IDLERS * window.duration_nanos, abs=MS)


def test_slow_heartbeats_back_off_and_a_new_thread_among_thousands_is_found(harness, folder):
    beating = [start(harness, folder, f"heartbeat:{gap}") for gap in (450, 700, 1300)]
    folder.serve("-o", "live.rcap")
    harness.env["RINGPROF_APP"] = "crowded"
    start(harness, folder, "idlers:4000", "wait_a:300", "stranger")
    for host in beating:
        processes.wait_until(lambda host=host: has_backed_off(host), "the polls to back off")
    folder.finish()
    assert captures.replay(harness, "live.rcap", "--app", "crowded").inclusive_ns("beat") > 0


def test_work_ends_the_back_off_so_that_the_next_wait_keeps_its_edges(harness):
    runs = {
        sign: harness.start_ringprof(
            *["run", "--profile", "wall", "-o", f"{sign}.rcap", "--", MOMENTS],
            *["wait_a:4800", f"{sign}:{amount}", "wait_b:200", "wait_c:200"],
        )
        for sign, amount in (("spin", 60), ("span", 7), ("idlers", 1))
    }
    for sign, run in runs.items():
        steps, file = steps_in(run.communicate()[0]), f"{sign}.rcap"
        whole = captures.replay(harness, file)
        for name in ("wait_a", "wait_b"):
            own = within(harness, steps[name].widened(80 * MS), file).inclusive_ns(name)
            assert own == whole.inclusive_ns(name), (sign, name)
            assert own == pytest.approx(steps[name].length_ns, abs=80 * MS), (sign, name)

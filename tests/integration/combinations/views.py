"""One check for each command, endpoint and output. Each takes a Trial and asserts on it.

A view that lists functions must name the host's function for each profile type. A view that has
only figures must have one above zero for each type that it covers.
"""

import functools
import json
import shutil

import pftrace
import pprof
from folded import Folded
from memory_reports import figure
from profile_types import TYPES
from prometheus_client.parser import text_string_to_metric_families
from readers import READERS, in_folded, in_samples
from receiver import OTLP_PATH


def expect_names(trial, read):
    for each in TYPES:
        assert trial.function(each) in read(each), each.name


def await_names(trial, read):
    """Retries, since a short profile of a host that gets little CPU may miss a function."""
    for each in TYPES:
        trial.wait_until(
            functools.partial(read, each),
            f"{trial.function(each)} in {each.name}",
            lambda names, each=each: trial.function(each) in names,
        )


def await_figures(trial, read, paths):
    paths = list(filter(None, paths))
    trial.wait_until(read, f"{paths}", lambda found: all(figure(found, path) for path in paths))


def replayed(trial, *recordings):
    """Replays the recordings, and returns a reader of the result."""
    path = trial.folder / f"replay-of-{recordings[0].stem}.folded"
    trial.ringprof("replay", "-q", "-o", path, *recordings)
    return functools.partial(in_folded, path)


def if_written(read):
    """A type that has no samples yet may have no file."""

    def read_or_nothing(profile_type):
        try:
            return read(profile_type)
        except FileNotFoundError:
            return set()

    return read_or_nothing


def await_files(trial, write):
    """`write` makes files that hold all types, and returns their reader."""

    def missing():
        read = if_written(write())
        return [trial.function(each) for each in TYPES if trial.function(each) not in read(each)]

    trial.wait_until(missing, "no function to be missing", lambda functions: not functions)


def status(trial):
    await_figures(trial, trial.host_status, [each.in_status for each in TYPES])
    assert trial.app in trial.ringprof("status")


def top(trial):
    def read(each):
        table = trial.ringprof("top", "--once", "--type", each.name, "--seconds", each.seconds)
        return {word for line in table.splitlines() for word in line.split()[3:]}

    await_names(trial, read)


def flush(trial):
    def write():
        trial.ringprof("flush")
        return functools.partial(in_folded, trial.output(".folded"))

    await_files(trial, write)


def memory(trial):
    def read():
        (host,) = json.loads(trial.await_ringprof("memory", "--json"))["hosts"]
        return host

    await_figures(trial, read, ["smaps.rss_bytes", *(each.in_memory for each in TYPES)])
    assert "Live heap" in trial.ringprof("memory")


def snapshot(trial):
    def write():
        trial.ringprof("snapshot", "-o", "snapshot.rcap")
        return replayed(trial, trial.folder / "snapshot.rcap")

    await_files(trial, write)


def copy_of_ring(trial):
    def write():
        (ring,) = trial.harness.rings()
        return replayed(trial, shutil.copy(ring, trial.folder / "copy.ring"))

    await_files(trial, write)


def set_sampling(trial):
    def state():
        host = trial.host_status()
        return host["state"], host["rate_hz"]

    for words, wanted in [("pause", ("paused", 100)), ("resume rate 200", ("running", 200))]:
        trial.await_ringprof("set", *words.split())
        trial.wait_until(state, f"{wanted}", wanted.__eq__)

    def hottest():
        reply = json.loads(trial.ringprof("top", "--json", "--seconds", TYPES[0].seconds))
        return [row["name"] for host in reply["hosts"]["groups"] for row in host["functions"]]

    function = trial.function(TYPES[0])
    trial.wait_until(hottest, f"{function} after the change", lambda names: function in names)


def metrics(trial):
    def read():
        families = text_string_to_metric_families(trial.get("/metrics").decode())
        return {sample.name: sample.value for family in families for sample in family.samples}

    await_figures(trial, read, [each.metric for each in TYPES])


def healthz(trial):
    # On a crowded machine, naming the first window can take long enough to count as stuck.
    trial.wait_until(lambda: trial.get("/healthz", statuses=(200, 503)), "ok", b"ok\n".__eq__)


def debug_pprof(trial):
    def read(each):
        body = trial.get("/debug/pprof/" + each.endpoint.format(seconds=each.seconds))
        return in_samples(pprof.Profile(body).samples, each)

    await_names(trial, read)


def push(trial):
    await_names(trial, lambda each: in_samples(trial.receiver.samples, each))
    assert not trial.receiver.violations


def own_time(trial):
    def has_it():
        return any(sample.stack == ("[ringprof]",) for sample in trial.receiver.samples)

    trial.wait_until(has_it, "the helper thread's time", bool)


def otlp(trial):
    push(trial)
    assert {request.path for request in trial.receiver.requests} == {OTLP_PATH}


def high_rate(trial):
    """Where perf events are refused, this tests the timers that take their place."""
    push(trial)
    assert trial.host_status()["rate_hz"] == 4000

    def modes():
        busy = [s for s in trial.receiver.samples if trial.function(TYPES[0]) in s.stack]
        return {sample.labels.get("cpu_mode") for sample in busy}

    trial.wait_until(modes, "samples with the label cpu_mode", lambda found: "user" in found)


def file_output(suffix):
    return lambda trial: expect_names(
        trial, functools.partial(READERS[suffix], trial.output(suffix))
    )


def perfetto_trace(trial):
    """It has stacks for time, and only counters for memory."""
    trace = pftrace.Trace(trial.output(".pftrace"))
    cpu, wall = (trial.function(each) for each in TYPES if each.kind != "heap")
    assert any(cpu in sample.stack for sample in trace.samples)
    assert any(wait.name.startswith(wall) for wait in trace.slices_under(wall, "blocked"))
    for counter in ("Live heap", "Resident set (RSS)"):
        assert any(value for track in trace.named(counter) for _, value in track.values), counter


def capture(trial):
    expect_names(trial, replayed(trial, trial.output(".rcap")))
    assert trial.app in trial.ringprof("inspect", trial.output(".rcap"))


def time_ranges(trial):
    """Two ranges that meet share out the wall time, and the last moments hold their part."""
    wall = next(each for each in TYPES if each.kind == "wall")

    def within(*flags):
        path = trial.folder / "range.folded"
        trial.ringprof("replay", "-q", "--profile=wall", "-o", path, *flags, trial.output(".rcap"))
        return Folded(path)

    whole, before, after = within(), within("--to=250ms"), within("--from=250ms")
    assert before.total_ns + after.total_ns == whole.total_ns
    assert after.inclusive_ns(trial.function(wall)) > 0
    assert 0 < within("--last=300ms").total_ns < whole.total_ns / 2


def post_mortem(trial):
    (path,) = trial.post_mortems.iterdir()
    assert path.name.endswith(".killed.rcap")
    expect_names(trial, replayed(trial, path))


def check_spans(trial, *command):
    """Returns whether the command listed any."""
    listed = json.loads(trial.ringprof(*command, "--spans", "--json"))["slowest"]
    assert {span["route"] for span in listed} <= ({"/till"} if trial.times_requests else set())
    return bool(listed)


def spans_in_snapshot(trial):
    trial.wait_until(lambda: check_spans(trial, "snapshot"), "spans", trial.times_requests.__eq__)


def spans(trial):
    for path in (trial.output(".rcap"), *trial.post_mortems.iterdir()):
        assert check_spans(trial, "replay", path) == trial.times_requests
    path = trial.folder / "slow.folded"
    trial.ringprof("replay", "-q", "-o", path, "--slower-than=20ms", trial.output(".rcap"))
    found = if_written(functools.partial(in_folded, path))
    for each in TYPES:
        is_in_span = trial.times_requests and each.name != "inuse_space"
        assert (trial.function(each) in found(each)) == is_in_span, each.name


# These run concurrently against the running host, the slowest first.
WHILE_RUNNING = {
    "top": top,
    "debug-pprof": debug_pprof,
    "set": set_sampling,
    "status": status,
    "memory": memory,
    "metrics": metrics,
    "healthz": healthz,
    "push": push,
    "own-time": own_time,
    "flush": flush,
    "snapshot": snapshot,
    "ring": copy_of_ring,
    "spans": spans_in_snapshot,
}

# These read what is left once that host has been killed and the exporter has ended.
AFTERWARDS = {
    **{suffix[1:]: file_output(suffix) for suffix in READERS},
    "pftrace": perfetto_trace,
    "rcap": capture,
    "range": time_ranges,
    "post-mortem": post_mortem,
    "spans": spans,
}

# These need other settings, so each gets its own exporter and host. That host exits normally.
ON_THEIR_OWN = {
    "otlp": (otlp, {"protocol": "otlp"}),
}

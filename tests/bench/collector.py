"""The collector's cost to the host, compared with gperftools, libunwind and no profiler."""

import ctypes.util
import tempfile

from figures import RINGPROF, figure, heading, interleaved, measure, program, ratios


def profiled(folder, *command, rate=100):
    run = [RINGPROF, "run", "--quiet", "--rate", rate, "-o", f"{folder}/out.pb.gz"]
    return measure([*run, "--", *command])


def under_gperftools(folder, *command, rate=100):
    library = ctypes.util.find_library("profiler")
    return measure(
        command, LD_PRELOAD=library, CPUPROFILE=f"{folder}/gperf", CPUPROFILE_FREQUENCY=rate
    )


def pause(folder, rate):
    heading(f"Pause for one sample at 32 frames and {rate} Hz")
    command = [program("beside_empty_handler"), rate, 2]
    # Each run measures its own empty handler, so the profilers' runs need not be interleaved.
    runs = {
        "ringprof": [profiled(folder, *command, rate=rate) for _ in range(15)],
        "gperftools": [under_gperftools(folder, *command, rate=rate) for _ in range(3)],
    }
    figure("an empty handler", [run["empty_ns"] / 1000 for run in runs["ringprof"]], "us")
    for name, limit in [("ringprof", 1.25), ("gperftools", None)]:
        figure(name, [run["profiler_ns"] / 1000 for run in runs[name]], "us")
        factors = [run["profiler_ns"] / run["empty_ns"] for run in runs[name]]
        figure(f"{name} / empty handler", factors, "x", limit)


def unwind():
    heading("One warm unwind of 32 frames")
    runs = [measure([program("unwind")]) for _ in range(9)]
    times = {name: [run[name] for run in runs] for name in runs[0]}
    figure("ringprof, eh-frame", times["eh-frame"], "ns")
    figure("ringprof, libunwind mode", [time / 1000 for time in times["libunwind"]], "us")
    figure("unw_backtrace", times["unw_backtrace"], "ns")
    figure("eh-frame / unw_backtrace", ratios(times["eh-frame"], times["unw_backtrace"]), "x", 1)


def tags(folder):
    heading("Tags, with three others in force")
    runs = [profiled(folder, program("tags"), "tags") for _ in range(9)]
    figure("ringprof_tag_set", [run["set"] for run in runs], "ns", 25)
    figure("entering and leaving a scope", [run["scope"] for run in runs], "ns")


def memory(folder):
    heading("Resident memory added to a host with two busy threads")
    command = [program("plain_host"), "memory"]
    runs = interleaved(
        3,
        alone=lambda: measure(command),
        ringprof=lambda: profiled(folder, *command),
        gperftools=lambda: under_gperftools(folder, *command),
    )

    def added(name):
        pairs = zip(runs[name], runs["alone"], strict=True)
        return [(run["other_kib"] - alone["other_kib"]) / 1024 for run, alone in pairs]

    figure("ringprof, apart from its ring", added("ringprof"), "MiB", 2)
    figure(
        "ringprof's ring, as touched so far",
        [r["ring_kib"] / 1024 for r in runs["ringprof"]],
        "MiB",
    )
    figure("gperftools", added("gperftools"), "MiB")


def starts(folder):
    heading("Time added to each thread and child, from its start to its end")
    command = [program("plain_host"), "starts"]
    runs = interleaved(
        7, alone=lambda: measure(command), ringprof=lambda: profiled(folder, *command)
    )
    for name, label, limit in [
        ("thread", "a thread", None),
        ("spawn", "a child by posix_spawn", 2),
        ("fork_and_exec", "a child by fork and exec", 2),
    ]:
        pairs = zip(runs["ringprof"], runs["alone"], strict=True)
        figure(label, [(ours[name] - alone[name]) / 1e6 for ours, alone in pairs], "ms", limit)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        pause(scratch, 250)
        pause(scratch, 100)
        unwind()
        tags(scratch)
        memory(scratch)
        starts(scratch)

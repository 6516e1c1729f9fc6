"""Naming the first window of a large C++ program: Debian's ceph-mds.

The window is made up: 10 s of one core, with addresses drawn from all of the program's functions.
"""

import random
import re
import subprocess
import time

import inputs
from figures import figure, heading, not_measured, program
from measured_sidecar import Sidecar

SAMPLES, DEPTH, ADDRESSES = 1000, 16, 3000
RUNS = 3


def printed_by(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def made_window(debug_file):
    listed = re.findall(r"(?m)^(\w+) (\w+) [TtWw] ", printed_by("nm", "--print-size", debug_file))
    functions = sorted({(int(start, 16), int(size, 16)) for start, size in listed})
    chance = random.Random(1)
    chosen = chance.sample(functions, ADDRESSES)
    addresses = [f"{start + chance.randrange(size):x}" for start, size in chosen]
    return "".join(" ".join(chance.choices(addresses, k=DEPTH)) + "\n" for _ in range(SAMPLES))


def first_window(path, debug_folder, window):
    build_id = re.search(r"Build ID: (\w+)", printed_by("readelf", "--notes", path))[1]
    with Sidecar("--debug-path", debug_folder, is_shared=False) as sidecar:
        command = [program("given_samples"), sidecar.folder, path, build_id]
        start, before = time.monotonic(), sidecar.cpu_seconds()
        subprocess.run(command, input=window, text=True, check=True)
        sidecar.flush()
        result = {
            "seconds": time.monotonic() - start,
            "cpu": sidecar.cpu_seconds() - before,
            "peak": sidecar.mib("VmHWM"),
        }
        if len(sidecar.pids()) < 2:
            raise SystemExit("the symbol worker has gone, and its peak with it")
        samples = sidecar.samples()
    if sum(sample.cpu for sample in samples) != SAMPLES * 10**7:
        raise SystemExit("the window did not arrive whole")
    frames = [frame for sample in samples for frame in sample.frames]
    return result | {"lines": 100 * sum(frame.line > 0 for frame in frames) / len(frames)}


def main():
    try:
        path = inputs.large_program()
    except inputs.Unavailable as error:
        not_measured(f"symbols of a large program: {error}")
        return
    window = made_window(path.with_name("plain") / "ceph-mds.debug")
    for form, text in [("plain", "as linked"), ("compressed", "compressed, as Debian ships it")]:
        folder = path.with_name(form)
        megabytes = (folder / "ceph-mds.debug").stat().st_size / 1e6
        heading(f"The first window of ceph-mds, with a debug file of {megabytes:.0f} MB, {text}")
        runs = [first_window(path, folder, window) for _ in range(RUNS)]
        figure("frames with a line", [run["lines"] for run in runs], "%", at_least=95)
        figure("until the server has it", [run["seconds"] for run in runs], "s", 2)
        figure("CPU time", [run["cpu"] for run in runs], "s")
        figure("peak of exporter plus peak of worker", [run["peak"] for run in runs], "MiB", 150)


main()

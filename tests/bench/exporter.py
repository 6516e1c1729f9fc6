"""What a sidecar exporter costs, its symbol worker included, while it pushes to loopback.

Arguments pick parts by name.
"""

import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
from figures import BUILD, RINGPROF, cpu_seconds, figure, heading, not_measured, program, ratios
from measured_sidecar import ENVIRONMENT, MIB, Sidecar

BURN = BUILD / "tests/workloads/burn"


def cpu_cost():
    heading("CPU at 100 Hz and 10 s windows, once warm")
    with Sidecar() as busy, Sidecar() as idle:
        host = busy.start(BURN, 10**6)
        idle.start("sleep", 1000)
        time.sleep(11)
        readings = [(busy.cpu_seconds(), idle.cpu_seconds(), cpu_seconds(host.pid))]
        for _ in range(3):
            time.sleep(10)
            readings.append((busy.cpu_seconds(), idle.cpu_seconds(), cpu_seconds(host.pid)))
    when_busy, when_idle, hosts = (
        [after - before for before, after in itertools.pairwise(column)]
        for column in zip(*readings, strict=True)
    )
    costs = [100 * cost for cost in ratios(when_busy, hosts)]
    figure("for each busy host core", costs, "%", at_most=0.1)
    figure("with an idle host", [100 * seconds / 10 for seconds in when_idle], "%", at_most=0.05)


def serve_crowd(count):
    """Serves `count` hosts, which all wait for the same time, whatever the count, and then work."""
    with Sidecar() as sidecar:
        before = sidecar.cpu_seconds()
        gate, opener = os.pipe()
        script = "read line; i=0; while [ $i -lt 10000 ]; do i=$((i + 1)); done"
        start = time.monotonic()
        hosts = [sidecar.start("sh", "-c", script, stdin=gate) for _ in range(count)]
        deadline = time.monotonic() + 60
        while len(list(sidecar.folder.glob("*.ring"))) < count and time.monotonic() < deadline:
            time.sleep(0.1)
        rings = len(list(sidecar.folder.glob("*.ring")))
        time.sleep(max(0, start + 8 - time.monotonic()))
        os.close(opener)
        os.close(gate)
        used = sum(sum(os.wait4(host.pid, 0)[2][:2]) for host in hosts)
        sidecar.hosts.clear()
        cost = sidecar.cpu_seconds() - before
        sidecar.flush()
        samples = sidecar.samples()
        return {
            "rings": rings,
            "share": sum(sample.cpu for sample in samples) / 1e9 / used,
            "lost": sum(sample.cpu for sample in samples if "[lost]" in sample.stack) / 1e6,
            "cpu": cost,
            "memory": sidecar.mib("VmHWM", [sidecar.process.pid]),
        }


def growth(what, small, large):
    for name, unit in (("cpu", "s"), ("memory", "MiB")):
        figure(f"{name} with few {what}", [small[name]], unit)
        figure(f"{name} at ten times the {what}", [large[name] / small[name]], "x", at_most=10)


def many_hosts():
    heading("500 hosts at once")
    small, large = serve_crowd(50), serve_crowd(500)
    figure("rings at once", [large["rings"]], at_least=500)
    figure("CPU time shown as [lost]", [large["lost"]], "ms", at_most=0)
    figure("delivered, of the hosts' CPU time by wait4", [100 * large["share"]], "%")
    growth("hosts", small, large)


def serve_ring(stacks, tags):
    with Sidecar() as sidecar:
        before = sidecar.cpu_seconds()
        subprocess.run([program("many_stacks"), sidecar.folder, str(stacks), str(tags)], check=True)
        sidecar.flush()
        cost = sidecar.cpu_seconds() - before
        if sum(sample.cpu for sample in sidecar.samples()) != max(stacks, tags) * 10**7:
            raise SystemExit(f"{stacks} stacks and {tags} tags did not all arrive")
        return {"cpu": cost, "memory": sidecar.mib("VmHWM", [sidecar.process.pid])}


def stacks_and_tags():
    heading("Growth with what one window holds")
    growth("stacks", serve_ring(3000, 1), serve_ring(30000, 1))
    growth("tags", serve_ring(1, 900), serve_ring(1, 9000))


def serve_redis(server):
    """Returns the exporter's peak RSS, and whether redis's frames had line numbers."""
    with Sidecar("--interval", "2s") as sidecar, tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/socket"
        settings = ["--port", 0, "--unixsocket", path, "--save", "", "--dir", folder]
        sidecar.start(server, *settings, stdout=subprocess.DEVNULL)
        commands = b"SET k v\r\nGET k\r\nZADD z 1 a\r\nLPUSH l a\r\nLPOP l\r\nHSET h a b\r\n" * 100
        most, end = 0, time.monotonic() + 9
        with socket.socket(socket.AF_UNIX) as client:
            while client.connect_ex(path) and time.monotonic() < end:
                time.sleep(0.05)
            while time.monotonic() < end:
                client.sendall(commands + b"ECHO done\r\n")
                reply = b""
                while not reply.endswith(b"done\r\n"):
                    reply += client.recv(65536)
                most = max(most, sidecar.mib())
        leaves = [f for s in sidecar.samples() for f in s.frames if f.function == "processCommand"]
        return most, any(frame.line for frame in leaves)


def redis():
    try:
        server = inputs.redis_with_debug_information()
    except inputs.Unavailable as error:
        not_measured(f"redis with debug information, so Debian's stripped one is used: {error}")
        server = shutil.which("redis-server")
    most, has_lines = serve_redis(server)
    heading(f"Serving redis {'with' if has_lines else 'WITHOUT'} its debug information")
    figure("most resident", [most], "MiB", at_most=40)


def short_windows():
    heading("10,000 windows of 10 ms, with processes coming and going")
    with Sidecar("--interval", "10ms") as sidecar:
        sidecar.start("sh", "-c", 'while "$0" 30; do :; done', BURN)
        sizes, descriptors = [], []
        for _ in range(102):
            time.sleep(1)
            sizes.append(sidecar.mib())
            descriptors.append(len(os.listdir(f"/proc/{sidecar.process.pid}/fd")))
        figure("windows with samples, pushed", [len(sidecar.server.bodies)])
        figure("resident in the second tenth", sizes[10:20], "MiB")
        figure(
            "resident in the last tenth", sizes[-10:], "MiB", at_most=round(max(sizes[10:20]) + 1)
        )
        figure("descriptors in the second tenth", descriptors[10:20])
        figure("descriptors in the last tenth", descriptors[-10:])


def fill_cache(cap_bytes):
    """Asks a symbolizer for 40,000 addresses in libc, and returns its cache's sizes meanwhile."""
    libc = re.search(r"/\S*/libc\.so\S*", Path("/proc/self/maps").read_text())[0]
    lines = [f"module\tfile\t-\t{libc}", f"reach\t0\t{libc}"]
    for first in range(0x30000, 0x30000 + 40000 * 16, 500 * 16):
        addresses = map(hex, range(first, first + 500 * 16, 16))
        lines += ["\t".join(["resolve", "0", *addresses]), "bytes"]
    driver = [BUILD / "tests/unit/symbolize/symbols-driver", str(cap_bytes)]
    script = "\n".join(lines) + "\n"
    output = subprocess.check_output(driver, input=script, text=True, env=ENVIRONMENT)
    return [int(answer) for answer in output.split("\n.\n")[2::2] if answer]


def symbol_cache():
    heading("The symbol cache, asked for 40,000 addresses in libc")
    figure("largest size with room to spare", [max(fill_cache(64 * MIB)) / MIB], "MiB")
    figure("largest size with a cap of 1 MiB", [max(fill_cache(MIB)) / MIB], "MiB", at_most=1)


def start_up():
    heading("What the helper thread and sending files add to a child that does nothing")

    def cpu_ms(*flags):
        script = "i=0; while [ $i -lt 100 ]; do /bin/true; i=$((i + 1)); done"
        command = [RINGPROF, "run", *flags, "--", "sh", "-c", script]
        child = subprocess.Popen(command, env=ENVIRONMENT)
        return sum(os.wait4(child.pid, 0)[2][:2]) * 1000 / 100

    with Sidecar() as sidecar, tempfile.TemporaryDirectory(dir="/dev/shm") as unserved:
        added = [
            cpu_ms("--sidecar", sidecar.folder)
            - cpu_ms("--sidecar", unserved, "--helper-thread=off")
            for _ in range(3)
        ]
    figure("CPU time", added, "ms", at_most=2)


PARTS = [start_up, cpu_cost, many_hosts, stacks_and_tags, redis, symbol_cache, short_windows]
for part in PARTS:
    if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
        part()

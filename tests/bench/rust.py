"""What the crate costs a busy program at 100 Hz, beside the pyroscope crate.

The first run also compiles the peer. RINGPROF_BENCH_WINDOWS is the number of 10 s windows.
"""

import os
import shutil
import statistics
import subprocess
from pathlib import Path

import added_cpu
from figures import BUILD, figure, heading

HERE = Path(__file__).resolve().parent
# The warm-up includes a first push, and each window one more.
SECONDS = [11] + [10] * int(os.environ.get("RINGPROF_BENCH_WINDOWS", "2"))
ENVIRONMENT = {
    "PATH": str(BUILD / "exporter"),
    "LD_LIBRARY_PATH": str(BUILD / "tests/bench"),
}


def build(feature):
    cargo = [HERE.parents[1] / "tools/dev/cargo", BUILD, "rustc", "--quiet", "--release"]
    flags = ["--features", feature, "--", "-L", BUILD / "tests/bench"]
    subprocess.run([*cargo, *flags], cwd=HERE / "rust", check=True)
    return shutil.copy(BUILD / "cargo/release/busy", BUILD / f"cargo/busy-{feature}")


def measure(program):
    with added_cpu.receiver() as server:
        windows = added_cpu.windows([program, server.url, *SECONDS], ENVIRONMENT)[1:]
    if len(server.sizes) < len(windows) or not all(window.samples for window in windows):
        raise SystemExit(f"{program} did not profile")
    return windows


def main():
    if not shutil.which("cargo"):
        raise SystemExit("cargo is missing: run tools/dev/install-rust")
    plain, ours, peer = map(build, ["", "ringprof", "pyroscope"])
    [alone] = added_cpu.windows([plain, "", 2], ENVIRONMENT)
    results = {"ringprof": measure(ours), "pyroscope 2.1.1": measure(peer)}
    peers_total = statistics.median(window.total for window in results["pyroscope 2.1.1"])

    for name, windows in results.items():
        is_ours = name == "ringprof"
        heading(f"Rust at 100 Hz, added to one busy core: {name}")
        figure("samples a second", [window.samples / 10 for window in windows])
        figure("in the handler", [window.in_handler for window in windows], "%")
        figure("other threads", [window.other_threads for window in windows], "%")
        figure("other processes", [window.other_processes for window in windows], "%")
        totals = [window.total for window in windows]
        figure("total", totals, "%", at_most=0.5 if is_ours else None)
        if is_ours:
            figure("total, over the peer's", [total / peers_total for total in totals], at_most=1)
        growth = [window.rss_mib - alone.rss_mib for window in windows]
        figure("host RSS", growth, "MiB", at_most=5 if is_ours else None)


if __name__ == "__main__":
    main()

"""run.py NAME...: runs those benchmarks, and lists the missed limits. For tools/dev/bench."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(name, notes):
    """Returns the lines that figures.py noted."""
    print(f"\n==== {name}", flush=True)
    notes.write_text("")
    start = time.monotonic()
    command = [sys.executable, "-B", Path(__file__).with_name(f"{name}.py")]
    status = subprocess.run(
        command, env={**os.environ, "RINGPROF_BENCH_NOTES": str(notes)}
    ).returncode
    print(f"\n{name} took {time.monotonic() - start:.0f} s", flush=True)
    lines = notes.read_text().splitlines() + [f"FAILED with status {status}"] * (status != 0)
    return [f"{name}: {line}" for line in lines]


def main(names):
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        shortfalls = [line for name in names for line in run(name, Path(folder, "notes"))]
    print(f"\n==== After {(time.monotonic() - start) / 60:.1f} minutes")
    print("\n".join(shortfalls) or "Every limit was met.")
    return 1 if shortfalls else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Whether this machine lets an ordinary user sample above the kernel's tick."""

import os
import platform
import re
from pathlib import Path

import pytest

FALLBACK = "sampled only on the kernel's tick"


def _sysctl(name: str) -> int | None:
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else None


def _are_allowed() -> bool:
    """Decided without ringprof, so that a fault in it can't pass for a refusal."""
    paranoid = _sysctl("perf_event_paranoid")
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return (
        paranoid is not None
        and paranoid <= 2
        and (_sysctl("perf_event_max_sample_rate") or 0) >= 10_000
        and release >= (5, 13)
        and "PREEMPT_RT" not in os.uname().version
        and "Seccomp:\t2" not in Path("/proc/self/status").read_text()
    )


LOCK_NO_MEMORY = _sysctl("perf_event_paranoid") == -1
ARE_ALLOWED = _are_allowed()
needs_perf_events = pytest.mark.skipif(not ARE_ALLOWED, reason="perf events are refused here")

"""The table of profile types. Every host has one function for each row."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProfileType:
    name: str  # for `top --type`, and pprof's sample type
    kind: str  # for `--profile`
    function: str  # the host function that must appear in this profile
    title: str  # in a page and in speedscope
    endpoint: str  # under /debug/pprof/
    metric: str
    # Its dotted path in a host's entry of `status --json` and of `memory --json`, if any.
    in_status: str | None = None
    in_memory: str | None = None
    seconds: float = 0.1  # how long to sample it


TYPES = [
    ProfileType(
        "cpu",
        "cpu",
        "burn_cpu",
        "CPU time",
        "profile?seconds={seconds}",
        "ringprof_profiled_cpu_seconds_total",
        in_status="cpu_seconds",
    ),
    ProfileType(
        "wall",
        "wall",
        "take_nap",
        "Wall time",
        "wall?seconds={seconds}",
        "ringprof_profiled_wall_seconds_total",
        in_status="wall.seconds",
        seconds=0.3,
    ),
    ProfileType(
        "alloc_space",
        "heap",
        "churn_memory",
        "Allocated memory",
        "allocs",
        "ringprof_profiled_alloc_bytes_total",
        in_status="alloc.bytes",
        in_memory="pprof.alloc_space_bytes",
    ),
    ProfileType(
        "inuse_space",
        "heap",
        "keep_memory",
        "Memory in use",
        "heap",
        "ringprof_heap_inuse_space_bytes",
        in_memory="pprof.inuse_space_bytes",
    ),
]
KINDS = list(dict.fromkeys(each.kind for each in TYPES))

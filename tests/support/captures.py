"""Makes, takes apart and replays captures."""

import json
import struct
from dataclasses import dataclass

from folded import Folded
from harness import workload

HEADER = struct.Struct("<8sIIQQQIIIIII")
CPU, NAMES = 2, 3


@dataclass
class Chunk:
    offset: int
    size: int
    span_ns: int
    kind: int
    samples: int


def chunks(path):
    """The complete chunks of a capture, which may still be being written."""
    data = path.read_bytes() if path.exists() else b""
    found, offset = [], 0
    while offset + HEADER.size <= len(data):
        *_, span_ns, kind, packed, _, _, samples = HEADER.unpack_from(data, offset)
        if offset + HEADER.size + packed <= len(data):
            found.append(Chunk(offset, HEADER.size + packed, span_ns, kind, samples))
        offset += HEADER.size + packed
    return found


def samples_in(path):
    return sum(chunk.samples for chunk in chunks(path))


def make(harness, samples=1000, stacks=50, rate=100):
    """Writes a synthetic capture; see tests/workloads/exporter/made_capture.c."""
    path = harness.folder / "made.rcap"
    harness.run([workload("exporter/made-capture"), path, samples, stacks, rate])
    return path


def replay(harness, *arguments):
    """Replays to folded stacks. The result's `warnings` is the command's standard error."""
    path = harness.folder / "replayed.folded"
    result = harness.ringprof("replay", "-q", "-o", path, *arguments)
    folded = Folded(path)
    folded.warnings = result.stderr
    return folded


def inspect(harness, *arguments):
    return json.loads(harness.ringprof("inspect", "--json", *arguments).stdout)

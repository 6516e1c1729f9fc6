"""Prints the packets of a trace as JSON. It runs in the venv of tools/dev/install-perfetto."""

import json
import sys
from pathlib import Path
from typing import Any

from google.protobuf.message import Message
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace


def plain(value: Any) -> Any:
    """Bytes become Latin-1 text, which keeps each of them."""
    if isinstance(value, Message):
        return {field.name: plain(each) for field, each in value.ListFields()}
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value if isinstance(value, int | str) else [plain(each) for each in value]


trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "the trace has fields that Perfetto does not know"
print(json.dumps(plain(trace.packet)))

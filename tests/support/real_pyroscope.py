"""Queries the real Pyroscope whose URL is in RINGPROF_TEST_PYROSCOPE."""

import json
import os
import time
import urllib.request

import pytest

SERVER = os.environ.get("RINGPROF_TEST_PYROSCOPE", "").rstrip("/")
PROFILE_TYPE = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"

needs_server = pytest.mark.skipif(not SERVER, reason="RINGPROF_TEST_PYROSCOPE names no server")


def query(method, **fields):
    now_ms = int(time.time() * 1000)
    request = urllib.request.Request(
        f"{SERVER}/querier.v1.QuerierService/{method}",
        json.dumps({"start": now_ms - 600_000, "end": now_ms + 60_000, **fields}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=60) as answer:
        return json.load(answer)


def selector(app, **labels):
    pairs = {"service_name": app, **labels}.items()
    return "{" + ",".join(f"{json.dumps(name)}={json.dumps(value)}" for name, value in pairs) + "}"


def flame_graph(app, profile_type=PROFILE_TYPE, **labels):
    """The total and the set of function names in the app's flame graph."""
    answer = query(
        "SelectMergeStacktraces",
        profileTypeID=profile_type,
        labelSelector=selector(app, **labels),
        maxNodes=100_000,
    )
    graph = answer.get("flamegraph", {})
    return int(graph.get("total", 0)), set(graph.get("names", []))

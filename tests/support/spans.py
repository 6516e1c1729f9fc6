"""Lists and checks the spans of recordings."""

import json

import captures
import pprof
from harness import Harness
from hosts import MS, about_ms


def listing(harness: Harness, *arguments: object) -> dict:
    """What `ringprof replay --spans --json` prints, with every span in it."""
    return json.loads(
        harness.ringprof("replay", "--spans", "--json", "--top", 100_000, *arguments).stdout
    )


def listed(harness: Harness, *arguments: object) -> list[dict]:
    """The spans alone, slowest first."""
    return listing(harness, *arguments)["slowest"]


def by_route(harness: Harness, *arguments: object) -> dict[str, dict]:
    """Fails if two spans have one route."""
    spans = listed(harness, *arguments)
    found = {span["route"]: span for span in spans}
    assert len(found) == len(spans), spans
    return found


def end_ns(span: dict) -> int:
    return span["start_ns"] + span["duration_ns"]


def grown(table: str) -> list[str]:
    """The functions that `ringprof diff` says have grown, from the most to the least."""
    rows = table.partition("\nGrew")[2].partition("\n\nShrank")[0].splitlines()[2:]
    return [row.split(maxsplit=4)[4] for row in rows if row.split()[0] != "and"]


def check_requests(harness: Harness, *more_routes: str) -> dict[str, dict]:
    """Checks run.rcap of timed_requests.py or timed_requests.rb, which do the same."""
    found = by_route(harness, "run.rcap")
    assert set(found) == {
        "/works",
        "/waits",
        "/fails",
        "/streams",
        "/late",
        "/never-ends",
        *more_routes,
    }
    assert [route for route, span in found.items() if span["open"]] == ["/never-ends"]
    for route, cpu_ms in {"/works": 120, "/waits": 0, "/streams": 100, "/late": 100}.items():
        assert found[route]["cpu_ns"] == about_ms(cpu_ms), route
        assert found[route]["duration_ns"] > 75 * MS, route
    assert end_ns(found["/fails"]) < found["/late"]["start_ns"]

    def works(route: str) -> bool:
        functions = captures.replay(harness, "run.rcap", "--span", found[route]["id"]).functions
        return any(name.endswith("working") for name in functions)

    assert works("/works") and not works("/waits")
    harness.ringprof("replay", "run.rcap", "--route", "/works", "-o", "works.pb.gz")
    keys = {key for s in pprof.read(harness.folder / "works.pb.gz").samples for key in s.labels}
    assert "route" in keys and not keys & {"span_id", "trace_id"}
    return found

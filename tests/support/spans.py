"""Lists the spans of recordings."""

import json

from harness import Harness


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

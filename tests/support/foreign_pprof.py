"""Writes pprof files in the forms that other tools produce."""

import gzip
from pathlib import Path

import pprof


def write_pprof(
    path: Path,
    types: list[str],
    samples: dict[str, list[int]],
    default: str = "",
    period: tuple[str, int] | None = None,
) -> None:
    """Types are written "name/unit" and stacks "root;leaf". A frame may be "name@file"."""
    profile = pprof.message_class()()
    strings = {"": 0}
    ids: dict[str, int] = {}

    def index(text: str) -> int:
        return strings.setdefault(text, len(strings))

    def location(frame: str) -> int:
        if frame not in ids:
            name, _, file = frame.partition("@")
            ids[frame] = number = len(ids) + 1
            profile.function.add(id=number, name=index(name), filename=index(file))
            # As several tools do, refer to a mapping that is not in the file.
            profile.location.add(id=number, mapping_id=1).line.add(function_id=number)
        return ids[frame]

    for each in types:
        name, unit = map(index, each.split("/"))
        profile.sample_type.add(type=name, unit=unit)
    if period:
        profile.period_type.type, profile.period_type.unit = map(index, period[0].split("/"))
        profile.period = period[1]
    profile.default_sample_type = index(default)
    for stack, values in samples.items():
        profile.sample.add(location_id=map(location, stack.split(";")[::-1]), value=values)
    profile.string_table.extend(strings)
    path.write_bytes(gzip.compress(profile.SerializeToString()))

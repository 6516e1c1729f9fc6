"""Readers for each output format. Each returns the functions with weight in one profile type."""

import json
import re

import pprof
from folded import Folded
from profile_types import TYPES

PAGE_DATA = re.compile(r'<script id="data" type="application/json">(.*?)</script>', re.DOTALL)


def in_samples(samples, profile_type):
    return {name for each in samples if each.values.get(profile_type.name) for name in each.stack}


def file_beside(path, suffix, infix):
    """The first type is written to the requested path; the others get an infix in their names."""
    return path.with_name(f"{path.name.removesuffix(suffix)}.{infix}{suffix}")


def in_folded(path, profile_type):
    if profile_type != TYPES[0]:
        path = file_beside(path, ".folded", profile_type.name)
    return {name for stack, weight in Folded(path).stacks.items() if weight for name in stack}


def in_pprof(path, profile_type):
    if profile_type.kind != TYPES[0].kind:
        path = file_beside(path, ".pb.gz", profile_type.kind)
    return in_samples(pprof.read(path).samples, profile_type)


def in_speedscope(path, profile_type):
    document = json.loads(path.read_text())
    return {
        document["shared"]["frames"][frame]["name"]
        for profile in document["profiles"]
        if profile["name"] == profile_type.title
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True)
        if weight
        for frame in stack
    }


def unpack(text):
    """The numbers that pack() in exporter/output/page/page.c has written."""
    for more, last in re.findall(r"([0-9A-V]*)(.)", text):
        yield (ord(last) - ord("]")) * 32 ** len(more) + int(more[::-1] or "0", 32)


def take(numbers, count):
    return [next(numbers) for _ in range(count)]


def in_page(path, profile_type):
    page = json.loads(PAGE_DATA.search(path.read_text())[1])
    numbers = unpack(page["frames"])
    names = [page["strings"][take(numbers, next(numbers))[0]] for _ in range(next(numbers))]

    numbers = unpack(page["stacks"])
    stack_count, _ = take(numbers, 2)
    stacks, stack = [], []
    for _ in range(stack_count):
        shared, own = take(numbers, 2)
        stack = stack[:shared] + take(numbers, own)
        stacks.append(stack)

    columns = [column["name"] for column in page["types"]]
    numbers = unpack(page["sides"][0]["parts"])
    found = set()
    for _ in range(next(numbers)):
        stack_id, _labels, _thread, _bucket = take(numbers, 4)
        if take(numbers, len(columns))[columns.index(profile_type.title)]:
            found.update(names[frame] for frame in stacks[stack_id])
    return found


# By the ending of the file's name.
READERS = {
    ".folded": in_folded,
    ".pb.gz": in_pprof,
    ".html": in_page,
    ".speedscope.json": in_speedscope,
}

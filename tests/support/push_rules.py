"""Checks a push against Pyroscope's rules. What it would silently cut or drop fails too."""

import gzip
import re
import time
from dataclasses import dataclass

import pprof

MAX_BYTES = 2 << 20  # the rate limiter's burst, which is below the stated size limit
MAX_SAMPLES = 16000
MAX_DEPTH = 1000
MAX_LINES = 255
MAX_STRING_BYTES = 65535
MAX_LABELS = 30
MAX_LABEL_NAME_BYTES = 1024
MAX_LABEL_VALUE_BYTES = 2048
MAX_AGE_SECONDS = 3600
MAX_LEAD_SECONDS = 600
PER_SAMPLE_LABELS = {
    "span_id": re.compile(r"[0-9a-fA-F]{16}"),
    "trace_id": re.compile(r"[0-9a-fA-F]{32}"),
}
LENGTH_DELIMITED = 2


class Violation(AssertionError):
    pass


@dataclass
class Push:
    labels: dict[str, str]  # of the series
    profile: pprof.Profile

    @property
    def samples(self):
        """With the series' labels merged in, as a query sees them."""
        return [
            pprof.Sample(sample.frames, sample.labels | self.labels, sample.values)
            for sample in self.profile.samples
        ]


def decode(body):
    """Takes an uncompressed PushRequest. Raises an AssertionError that names the broken rule."""
    series = _fields(_only(_fields(body), 1, "series"))
    pairs = [_fields(pair) for pair in series.get(1, [])]
    labels = {_text(pair, 1): _text(pair, 2) for pair in pairs}
    require(len(labels) == len(pairs), "a series label appears twice")

    data = _only(_fields(_only(series, 2, "profile")), 1, "raw profile")
    if data[:2] == pprof.GZIP_MAGIC:
        data = gzip.decompress(data)
    return check(labels, data)


def check(labels, data):
    """Checks a series' labels and its uncompressed pprof, and returns them as a Push."""
    size = len(data) + sum(len(f"{name}{value}".encode()) for name, value in labels.items())
    require(size <= MAX_BYTES, f"{size} bytes would never pass the rate limiter")

    push = Push(labels, pprof.Profile(data))
    _check_series(labels)
    _check_profile(push.profile)
    for sample_labels in {tuple(sample.labels.items()) for sample in push.profile.samples}:
        _check_sample_labels(labels, dict(sample_labels))
    return push


def require(condition, problem):
    if not condition:
        raise Violation(problem)


def varint(data, at):
    value = shift = 0
    while True:
        require(at < len(data), "the request ends inside a number")
        value |= (data[at] & 0x7F) << shift
        if data[at] < 0x80:
            return value, at + 1
        at += 1
        shift += 7


def _fields(data):
    """A message's values by field number. Every field of a push is a string or a message."""
    fields = {}
    at = 0
    while at < len(data):
        tag, at = varint(data, at)
        require(tag & 7 == LENGTH_DELIMITED, f"field {tag >> 3} has the wrong wire type")
        size, at = varint(data, at)
        require(at + size <= len(data), "the request ends inside a field")
        fields.setdefault(tag >> 3, []).append(data[at : at + size])
        at += size
    return fields


def _only(fields, number, what):
    found = fields.get(number, [])
    require(len(found) == 1, f"{len(found)} of {what}, not 1: a batch is not stored atomically")
    return found[0]


def _text(fields, number):
    try:
        return fields.get(number, [b""])[-1].decode()
    except UnicodeDecodeError as error:
        raise Violation(f"a series label is not UTF-8: {error}") from error


def _check_label(name, value):
    require(name, "a label has no name")
    require(len(name.encode()) <= MAX_LABEL_NAME_BYTES, f"label name {name[:40]}... is too long")
    require(isinstance(value, str) and value, f"label {name} is empty or a number")
    require(len(value.encode()) <= MAX_LABEL_VALUE_BYTES, f"label {name} has too long a value")
    require(name != "profile_id", "profile_id would be taken for a span id")
    require(
        name in ("__name__", "__delta__") or not name.startswith("__"),
        f"label {name} is the server's own",
    )


def _check_series(labels):
    for name, value in labels.items():
        _check_label(name, value)
        require(name not in PER_SAMPLE_LABELS, f"{name} would make a series for every span")
    require("__name__" in labels, "no __name__")
    require("service_name" in labels, "no service_name")
    require(labels.get("__delta__") == "false", "__delta__ is not false")
    require(len(labels) <= MAX_LABELS, f"{len(labels)} labels on a series")


def _check_sample_labels(series_labels, labels):
    for name, value in labels.items():
        _check_label(name, value)
        require(name not in series_labels, f"the series' {name} would override the sample's")
        if name in PER_SAMPLE_LABELS:
            require(PER_SAMPLE_LABELS[name].fullmatch(value), f"{name} {value!r} is malformed")
    count = len(series_labels) + len(labels.keys() - PER_SAMPLE_LABELS.keys())
    require(count <= MAX_LABELS, f"{count} labels on a series")


def _check_profile(profile):
    require(profile.sample_types, "no sample type")
    require(all("-" not in name for name, _ in profile.sample_types), "'-' in a sample type")
    require(all(profile.period_type), "no period type")
    age = time.time() - profile.time_nanos / 1e9
    require(-MAX_LEAD_SECONDS < age < MAX_AGE_SECONDS, f"the profile is {age:.0f} s old")
    require(len(profile.samples) <= MAX_SAMPLES, f"{len(profile.samples)} samples")
    require(
        all(len(text.encode()) <= MAX_STRING_BYTES for text in profile.strings),
        "a string would lose its start",
    )
    require("" not in profile.function_names(), "a function has no name")
    for location in profile.message.location:
        require(location.line, "a location without a function would vanish")
        require(len(location.line) <= MAX_LINES, "too many lines in a location")
    for sample in profile.message.sample:
        require(sample.location_id, "a sample has no stack")
        require(len(sample.location_id) <= MAX_DEPTH, "a stack would lose its leaf end")
        require(any(sample.value) and min(sample.value) >= 0, "a sample is zero or negative")

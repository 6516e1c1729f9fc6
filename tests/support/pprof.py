"""Reads pprof profiles with Google's schema, and checks them by the rules of Google's reader."""

import functools
import gzip
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

# From Debian's golang-github-google-pprof-dev.
SCHEMA = Path("/usr/share/gocode/src/github.com/google/pprof/proto/profile.proto")
GZIP_MAGIC = b"\x1f\x8b"


class InvalidProfile(AssertionError):
    pass


@dataclass(frozen=True)
class Mapping:
    path: str
    build_id: str
    start: int
    limit: int
    file_offset: int
    has_functions: bool
    has_filenames: bool
    has_line_numbers: bool
    has_inline_frames: bool


@dataclass(frozen=True)
class Frame:
    function: str
    system_name: str
    file: str
    line: int
    inlined: bool  # into the next frame
    address: int
    mapping: Mapping | None


@dataclass
class Sample:
    frames: tuple[Frame, ...]  # leaf first, with inlined functions expanded
    labels: dict[str, str]
    values: dict[str, int]  # by sample type

    @property
    def stack(self):
        """Function names, leaf first."""
        return tuple(frame.function for frame in self.frames)

    @property
    def cpu(self):
        """Nanoseconds."""
        return self.values["cpu"]


class Profile:
    """A decoded, valid profile. `message` is the protobuf underneath."""

    def __init__(self, data):
        self.message = message = _parse(gzip.decompress(data) if data[:2] == GZIP_MAGIC else data)
        self.strings = list(message.string_table)
        _require(self.strings[:1] == [""], "the first string is not empty")

        self.sample_types = [self._value_type(each) for each in message.sample_type]
        self.default_sample_type = self._string(message.default_sample_type)
        self.period_type = self._value_type(message.period_type)
        self.period = message.period
        self.time_nanos = message.time_nanos
        self.duration_nanos = message.duration_nanos
        _require(self.sample_types or not message.sample, "samples without a sample type")

        self._mappings = _by_id("mapping", message.mapping, self._mapping)
        self._functions = _by_id("function", message.function, self._function)
        self._locations = _by_id("location", message.location, self._frames)
        self.mappings = list(self._mappings.values())
        self.samples = [self._sample(each) for each in message.sample]

    def total(self, sample_type="cpu"):
        return sum(sample.values[sample_type] for sample in self.samples)

    def cpu_by(self, key):
        """Nanoseconds for each value of key(sample)."""
        totals = Counter()
        for sample in self.samples:
            totals[key(sample)] += sample.cpu
        return totals

    def cpu_under(self, function):
        """Nanoseconds in `function` and in all that it calls."""
        return sum(sample.cpu for sample in self.samples if function in sample.stack)

    def function_names(self):
        return {name for name, _, _ in self._functions.values()}

    def _string(self, index):
        _require(0 <= index < len(self.strings), f"string index {index} is out of range")
        return self.strings[index]

    def _value_type(self, value_type):
        return self._string(value_type.type), self._string(value_type.unit)

    def _mapping(self, mapping):
        return Mapping(
            self._string(mapping.filename),
            self._string(mapping.build_id),
            mapping.memory_start,
            mapping.memory_limit,
            mapping.file_offset,
            mapping.has_functions,
            mapping.has_filenames,
            mapping.has_line_numbers,
            mapping.has_inline_frames,
        )

    def _function(self, function):
        return tuple(map(self._string, (function.name, function.system_name, function.filename)))

    def _frames(self, location):
        mapping = None
        if location.mapping_id:
            mapping = _look_up("mapping", self._mappings, location.mapping_id)
            _require(
                mapping.start <= location.address < mapping.limit,
                f"address {location.address:#x} is outside {mapping}",
            )
        return [
            Frame(
                *_look_up("function", self._functions, line.function_id),
                line.line,
                position + 1 < len(location.line),
                location.address,
                mapping,
            )
            for position, line in enumerate(location.line)
        ]

    def _sample(self, sample):
        _require(len(sample.value) == len(self.sample_types), "not one value per sample type")
        labels = {}
        for label in sample.label:
            key = self._string(label.key)
            _require(not (label.str and label.num), f"label {key} is both text and a number")
            _require(key not in labels, f"label {key} appears twice on a sample")
            labels[key] = self._string(label.str) if label.str else label.num
        frames = []
        for location_id in sample.location_id:
            frames += _look_up("location", self._locations, location_id)
        names = [name for name, _ in self.sample_types]
        return Sample(tuple(frames), labels, dict(zip(names, sample.value, strict=True)))


def read(path):
    data = Path(path).read_bytes()
    _require(data[:2] == GZIP_MAGIC, f"{path} is not gzipped")
    return Profile(data)


def _require(condition, problem):
    if not condition:
        raise InvalidProfile(problem)


def _by_id(kind, items, convert):
    table = {item.id: convert(item) for item in items}
    _require(0 not in table, f"a {kind} has id 0")
    _require(len(table) == len(items), f"two {kind}s share an id")
    return table


def _look_up(kind, table, item_id):
    if item_id not in table:
        raise InvalidProfile(f"there is no {kind} {item_id}")
    return table[item_id]


@functools.cache
def message_class():
    with tempfile.NamedTemporaryFile() as compiled:
        subprocess.run(
            ["protoc", f"-I{SCHEMA.parent}", f"-o{compiled.name}", SCHEMA.name], check=True
        )
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(compiled.name).read_bytes())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(files.file[0])
    descriptor = pool.FindMessageTypeByName("perftools.profiles.Profile")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(pool).GetPrototype(descriptor)


def _parse(data):
    try:
        return message_class().FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise InvalidProfile(f"not a pprof message with UTF-8 strings: {error}") from error

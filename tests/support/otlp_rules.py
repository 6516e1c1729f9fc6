"""Decodes and checks an OTLP request as a server would.

decode() follows Pyroscope: it converts to pprof and applies push_rules.py. decode_standard()
follows OpenTelemetry's specification. Both read by field number, so they do not depend on the
schema that the exporter is built with.
"""

from collections import defaultdict

import pprof
import push_rules
from push_rules import Violation, require

VARINT, FIXED64, LENGTH_DELIMITED = 0, 1, 2
MAPPINGS, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS = range(1, 8)
BUILD_ID = "process.executable.build_id.gnu"
LABELS_THE_SERVER_ADDS = 2  # __otel__, and service.name beside service_name


def _open(request, resource_profiles):
    """The dictionary, a resource's only profile, and its attributes."""
    pairs = [_Message(pair) for pair in resource_profiles.only(1).all(1)]
    resource = {pair.text(1): _value(pair.only(2)) for pair in pairs}
    require(len(resource) == len(pairs), "a resource attribute appears twice")
    require("service.name" in resource, "no service.name")
    return request.only(2), resource_profiles.only(2).only(2), resource


def _value(message):
    return message.text(1) or message.number(3)


def decode_standard(body):
    """One Push a resource, labelled by its attributes. Each frame's type is put in system_name."""
    request = _Message(body)
    require(request.all(1), "no resource")
    opened = [_open(request, _Message(each)) for each in request.all(1)]
    return [
        push_rules.Push(resource, pprof.Profile(_Standard(dictionary).convert(profile)))
        for dictionary, profile, resource in opened
    ]


def decode(body):
    """Takes an uncompressed request. Raises an AssertionError that names the broken rule."""
    request = _Message(body)
    dictionary, profile, labels = _open(request, request.only(1))
    labels["service_name"] = labels.pop("service.name")

    converter = _Pyroscope(dictionary)
    converted = converter.convert(profile)
    labels |= {"__name__": converter.name, "__delta__": "false"}
    push = push_rules.check(labels, converted)
    for sample in push.samples:
        count = len(sample.labels.keys() - push_rules.PER_SAMPLE_LABELS) + LABELS_THE_SERVER_ADDS
        require(count <= push_rules.MAX_LABELS, f"{count} labels on a series")
    return push


class _Message:
    def __init__(self, data):
        self._fields = defaultdict(list)
        at = 0
        while at < len(data):
            tag, at = push_rules.varint(data, at)
            require(tag & 7 in (VARINT, FIXED64, LENGTH_DELIMITED), f"wire type {tag & 7}")
            value, at = (8, at) if tag & 7 == FIXED64 else push_rules.varint(data, at)
            if tag & 7 != VARINT:
                require(at + value <= len(data), "the request ends inside a field")
                value, at = data[at : at + value], at + value
            self._fields[tag >> 3, tag & 7].append(value)

    def all(self, number):
        return self._fields[number, LENGTH_DELIMITED]

    def only(self, number):
        require(len(self.all(number)) == 1, f"{len(self.all(number))} of field {number}, not 1")
        return _Message(self.all(number)[0])

    def bytes(self, number):
        return b"".join(self.all(number))

    def text(self, number):
        return _utf8(self.bytes(number))

    def number(self, number):
        return sum(self._fields[number, VARINT])

    def fixed64(self, number):
        return int.from_bytes(b"".join(self._fields[number, FIXED64]), "little")

    def packed(self, number):
        data, at, values = self.bytes(number), 0, []
        while at < len(data):
            value, at = push_rules.varint(data, at)
            values.append(value)
        return values


def _utf8(data):
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Violation(f"a string is not UTF-8: {error}") from error


class _Converter:
    def __init__(self, dictionary):
        self.tables = {table: dictionary.all(table) for table in range(MAPPINGS, STACKS + 1)}
        for table, entries in self.tables.items():
            require(entries[:1] == [b""], f"entry 0 of table {table} is not empty")
        self.out = pprof.message_class()()
        self.out.string_table.extend(map(_utf8, self.tables[STRINGS]))
        self.added = {}
        self.scale = 1

    def entry(self, table, index):
        require(index < len(self.tables[table]), f"index {index} is outside table {table}")
        return self.tables[table][index]

    def entries(self, table):
        return list(enumerate(map(_Message, self.tables[table])))[1:]

    def string(self, text):
        if text not in self.added:
            self.added[text] = len(self.out.string_table)
            self.out.string_table.append(text)
        return self.added[text]

    def attributes(self, indices):
        found = [_Message(self.entry(ATTRIBUTES, index)) for index in indices]
        return [(_utf8(self.entry(STRINGS, a.number(1))), _value(a.only(2))) for a in found]

    def value_type(self, message):
        return tuple(_utf8(self.entry(STRINGS, message.number(field))) for field in (1, 2))

    def convert(self, profile):
        out = self.out
        types = self.value_type(profile.only(1)) + self.value_type(profile.only(5))
        out.period = profile.number(6)
        require(out.period, "no period")
        types = self.interpret(types)
        out.period_type.type, out.period_type.unit = map(self.string, types[2:])
        out.sample_type.add(type=self.string(types[0]), unit=self.string(types[1]))
        out.time_nanos, out.duration_nanos = profile.fixed64(3), profile.number(4)
        self.convert_tables()
        for sample in profile.all(2):
            self.convert_sample(_Message(sample))
        return out.SerializeToString()

    def convert_tables(self):
        for index, mapping in self.entries(MAPPINGS):
            self.out.mapping.add(
                id=index,
                memory_start=mapping.number(1),
                memory_limit=mapping.number(2),
                filename=mapping.number(4),
                build_id=self.string(dict(self.attributes(mapping.packed(5))).get(BUILD_ID, "")),
            )
        for index, location in self.entries(LOCATIONS):
            added = self.out.location.add(
                id=index, mapping_id=location.number(1), address=location.number(2)
            )
            for line in map(_Message, location.all(3)):
                added.line.add(function_id=line.number(1), line=line.number(2))
        for index, function in self.entries(FUNCTIONS):
            name, system_name, filename = map(function.number, (1, 2, 3))
            self.out.function.add(id=index, name=name, system_name=system_name, filename=filename)

    def convert_sample(self, sample):
        added = self.out.sample.add(
            location_id=_Message(self.entry(STACKS, sample.number(1))).packed(1),
            value=[count * self.scale for count in sample.packed(4)],
        )
        labels = self.attributes(sample.packed(2))
        if sample.number(3):
            link = _Message(self.entry(LINKS, sample.number(3)))
            labels.append(("span_id", link.bytes(2).hex()))
            labels += [("trace_id", link.bytes(1).hex())] if link.bytes(1) else []
        for key, value in labels:
            field = {"num": value} if isinstance(value, int) else {"str": self.string(value)}
            added.label.add(key=self.string(key), **field)


class _Pyroscope(_Converter):
    def interpret(self, types):
        self.name = types[2]
        if types[2] != "cpu":
            return types
        require(types[:2] == ("samples", "count"), f"{types} would not be process_cpu")
        self.name, self.scale = "process_cpu", self.out.period
        return types[2:] * 2

    def convert_tables(self):
        super().convert_tables()
        self.mapping_of = [0] + [location.mapping_id for location in self.out.location]

    def convert_sample(self, sample):
        """The server adds each mapping again for every sample that passes through it."""
        super().convert_sample(sample)
        for index in {self.mapping_of[at] for at in self.out.sample[-1].location_id}:
            again = self.out.mapping.add()
            if index:
                again.CopyFrom(self.out.mapping[index - 1])
            again.id = len(self.out.mapping)
            again.has_functions = again.has_filenames = again.has_line_numbers = True


class _Standard(_Converter):
    def interpret(self, types):
        return types

    def convert_tables(self):
        super().convert_tables()
        for _, link in self.entries(LINKS):
            require((len(link.bytes(1)), len(link.bytes(2))) == (16, 8), "a link lacks an id")
        for mapping in self.out.mapping:
            require(self.out.string_table[mapping.build_id], "a mapping has no build id")
        for index, location in self.entries(LOCATIONS):
            kind = dict(self.attributes(location.packed(4))).get("profile.frame.type", "")
            function_id = self.out.location[index - 1].line[0].function_id
            self.out.function[function_id - 1].system_name = self.string(kind)

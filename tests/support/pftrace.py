"""Reads a Perfetto trace as Perfetto's importer does, and fails where that would drop data."""

import functools
import json
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import SOURCE

REALTIME = 1
STATE_CLEARED, NEEDS_STATE = 1, 2
BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
BYTES = 3
Message = dict[str, Any]


@dataclass
class Slice:
    """An instant has no length."""

    name: str
    start_ns: int
    end_ns: int
    stack: tuple[str, ...]  # the root first
    arguments: dict[str, str]
    parent: "Slice | None"

    @property
    def length_ns(self) -> int:
        return self.end_ns - self.start_ns


@dataclass
class Sample:
    time_ns: int
    stack: tuple[str, ...]
    cpu_mode: int


@dataclass
class Track:
    name: str
    parent: "Track | None"
    pid: int = 0  # of a process or a thread
    tid: int = 0
    is_counter: bool = False
    slices: list[Slice] = field(default_factory=list)
    values: list[tuple[int, int]] = field(default_factory=list)  # each with its time first
    samples: list[Sample] = field(default_factory=list)


@functools.cache
def _python() -> str:
    installer = SOURCE / "tools/dev/install-perfetto"
    return subprocess.run([installer], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def _text(latin_1: str) -> str:
    return latin_1.encode("latin-1").decode()


class Trace:
    def __init__(self, path: Path) -> None:
        decoder = [_python(), "-I", Path(__file__).with_name("pftrace_to_json.py"), path]
        first, *packets = json.loads(
            subprocess.run(decoder, stdout=subprocess.PIPE, check=True).stdout
        )
        self._tracks: dict[int, Track] = {}
        self._interned: dict[str, dict[int, Message]] = defaultdict(dict)
        self._open: dict[int, list[Slice]] = defaultdict(list)
        self._last_ns: dict[int, int] = defaultdict(int)

        assert first["sequence_flags"] == STATE_CLEARED
        assert first["clock_snapshot"]["primary_trace_clock"] == REALTIME
        (clock,) = first["clock_snapshot"]["clocks"]
        assert clock["clock_id"] == REALTIME
        self.start_ns = clock["timestamp"]
        for packet in packets:
            assert packet["trusted_packet_sequence_id"] == first["trusted_packet_sequence_id"] > 0
            self._read_packet(packet)
        assert not any(self._open.values()), "a slice never ends"

    @property
    def tracks(self) -> list[Track]:
        return list(self._tracks.values())

    @property
    def processes(self) -> list[Track]:
        return [track for track in self.tracks if track.pid and not track.tid]

    @property
    def threads(self) -> list[Track]:
        return [track for track in self.tracks if track.tid]

    @property
    def samples(self) -> list[Sample]:
        return [sample for thread in self.threads for sample in thread.samples]

    def named(self, name: str) -> list[Track]:
        return [track for track in self.tracks if track.name == name]

    def slices_under(self, function: str, state: str | None = None) -> list[Slice]:
        return [
            each
            for thread in self.threads
            for each in thread.slices
            if function in each.stack and each.parent and state in (None, each.parent.name)
        ]

    def _read_packet(self, packet: Message) -> None:
        if "track_descriptor" in packet:
            self._add_track(packet["track_descriptor"])
            return
        assert packet["sequence_flags"] == NEEDS_STATE
        for kind, entries in packet.get("interned_data", {}).items():
            for entry in entries:
                assert entry["iid"] > 0
                assert entry["iid"] not in self._interned[kind]
                self._interned[kind][entry["iid"]] = entry
        if "timestamp" in packet:
            assert packet["timestamp_clock_id"] == REALTIME
            assert self.start_ns <= packet["timestamp"] < 2**63
        if "track_event" in packet:
            self._add_event(packet["timestamp"], packet["track_event"])
        if "perf_sample" in packet:
            self._add_sample(packet["timestamp"], packet["perf_sample"])

    def _add_track(self, described: Message) -> None:
        parent = self._tracks[described["parent_uuid"]] if "parent_uuid" in described else None
        track = Track(described.get("name", ""), parent, is_counter="counter" in described)
        # The importer takes a second track with one number for the reuse of that number.
        if process := described.get("process"):
            track.name, track.pid = process["process_name"], process["pid"]
            assert track.pid > 0
            assert track.pid not in {each.pid for each in self.processes}
        if thread := described.get("thread"):
            track.name = thread.get("thread_name", "")
            track.pid, track.tid = thread["pid"], thread["tid"]
            assert parent
            assert parent.pid == track.pid
            assert track.tid > 0
            assert track.tid not in {each.tid for each in self.threads}
        if track.is_counter:
            assert described["counter"]["unit"] == BYTES
        assert described["uuid"] > 0
        assert described["uuid"] not in self._tracks
        self._tracks[described["uuid"]] = track

    def _function(self, frame_id: int) -> str:
        frame = self._interned["frames"][frame_id]
        if "mapping_id" in frame:
            mapping = self._interned["mappings"][frame["mapping_id"]]
            assert all(self._string("mapping_paths", each) for each in mapping["path_string_ids"])
            assert "build_id" not in mapping or mapping["build_id"] in self._interned["build_ids"]
        if "source_path_iid" in frame:
            assert self._string("source_paths", frame["source_path_iid"])
        return self._string("function_names", frame["function_name_id"])

    def _string(self, kind: str, iid: int) -> str:
        return _text(self._interned[kind][iid]["str"])

    def _stack(self, iid: int) -> tuple[str, ...]:
        return tuple(map(self._function, self._interned["callstacks"][iid]["frame_ids"]))

    def _arguments(self, event: Message) -> dict[str, str]:
        names = self._interned["debug_annotation_names"]
        pairs = [
            (
                names[each["name_iid"]]["name"],
                self._string("debug_annotation_string_values", each["string_value_iid"]),
            )
            for each in event.get("debug_annotations", [])
        ]
        assert len(pairs) == len(dict(pairs))
        return dict(pairs)

    def _add_event(self, time_ns: int, event: Message) -> None:
        uuid = event["track_uuid"]
        track, open_slices = self._tracks[uuid], self._open[uuid]
        assert track.is_counter == (event["type"] == COUNTER)
        # The importer sorts by time, and an end closes the last slice begun. So slices nest as they
        # were written only if each track's events are in order.
        assert time_ns >= self._last_ns[uuid]
        self._last_ns[uuid] = time_ns
        if event["type"] == COUNTER:
            track.values.append((time_ns, event["counter_value"]))
        elif event["type"] == END:
            open_slices.pop().end_ns = time_ns
        else:
            assert event["type"] in (BEGIN, INSTANT)
            name = self._interned["event_names"][event["name_iid"]]["name"]
            stack = self._stack(event["callstack_iid"]) if "callstack_iid" in event else ()
            parent = open_slices[-1] if open_slices else None
            track.slices.append(
                Slice(name, time_ns, time_ns, stack, self._arguments(event), parent)
            )
            if event["type"] == BEGIN:
                open_slices.append(track.slices[-1])

    def _add_sample(self, time_ns: int, sample: Message) -> None:
        (thread,) = [t for t in self.threads if (t.pid, t.tid) == (sample["pid"], sample["tid"])]
        stack = self._stack(sample["callstack_iid"])
        thread.samples.append(Sample(time_ns, stack, sample.get("cpu_mode", 0)))

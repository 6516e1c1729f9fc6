"""`ringprof replay` and `inspect`: filters, servers, bad input and files of earlier releases."""

import ctypes
import gzip
import os
import pty
import re
import select
import signal
import struct
import time

import captures
import pytest
from captures import inspect, replay
from exporting import MS
from harness import SOURCE, workload
from receiver import Receiver

FORMATS = SOURCE / "tests/formats"


@pytest.mark.parametrize(
    ("flags", "samples"),
    [
        ([], 1000),
        (["--last", "2s"], 201),
        (["--from=1s", "--to", "1.5s"], 51),
        (["--to", "-9s"], 100),
        (["--from", "2023-11-14T23:13:29+01:00"], 100),
        (["--from", "@1700000009.5"], 50),
        (["--tag", "side=a"], 500),
        (["--tag", "side=a", "--tag", "side=b"], 1000),
        (["--tag", "side=a", "--thread", "2"], 0),
        (["--thread", "2", "--app", "made", "--last", "45ms"], 5),
        (["--pid", "42"], 1000),
        (["--app", "42"], 0),
        (["--app", "made", "--pid", "43"], 0),
        (["--pid", "43"], 0),
    ],
)
def test_filters(harness, flags, samples):
    result = replay(harness, captures.make(harness), *flags)
    assert result.total_ns == samples * MS
    assert ("no samples match" in result.warnings) == (samples == 0)


@pytest.mark.parametrize("when", ["2023-02-29", "2023-11-31T10:00Z", "2023-13-01", "yesterday"])
def test_a_time_that_does_not_exist_is_refused(harness, when):
    result = harness.ringprof("replay", captures.make(harness), "--from", when, check=False)
    assert (result.returncode, f'not "{when}"' in result.stderr) == (2, True)


def test_a_filtered_capture_can_be_written_and_piped(harness, tmp_path):
    made = captures.make(harness)
    harness.ringprof("replay", made, "--tag", "side=b", "-o", "part.rcap")
    assert replay(harness, "part.rcap").stacks == replay(harness, made, "--thread", "2").stacks
    piped = harness.ringprof("replay", "-", input=made.read_bytes(), text=False)
    assert piped.stdout == harness.ringprof("replay", made, text=False).stdout != b""


def test_pushes_are_windows_at_their_own_times_or_shifted(harness):
    made = captures.make(harness)
    with Receiver() as receiver:
        flags = ["--server", receiver.url, "--interval", "2s"]
        assert harness.ringprof("replay", made, *flags, "--shift-to-now").stderr == ""
        assert [push.profile.total() for push in receiver.pushes] == [200 * MS] * 5
        assert 0 < time.time() - receiver.pushes[-1].profile.time_nanos / 1e9 < 120
    with Receiver() as receiver:
        result = harness.ringprof("replay", made, "--server", receiver.url, check=False)
        assert "over an hour old" in result.stderr
        assert receiver.requests
        receiver.violations.clear()  # it refuses them, as Pyroscope does


def test_a_damaged_chunk_loses_only_its_own_samples(harness):
    made = captures.make(harness, samples=500, stacks=300)
    data = made.read_bytes()
    whole = replay(harness, made)
    for number, chunk in enumerate(captures.chunks(made)):
        if chunk.kind == captures.NAMES:
            continue
        damaged = bytearray(data)
        damaged[chunk.offset + (chunk.size - 1 if number % 2 else 3)] ^= 0x55
        made.write_bytes(damaged)
        rest = replay(harness, made)
        assert f"lost {chunk.size} bytes" in rest.warnings
        assert rest.total_ns == whole.total_ns - chunk.samples * MS
        assert rest.stacks <= whole.stacks


def test_damage_to_any_byte_of_a_header_loses_only_its_chunk(harness):
    made = captures.make(harness, samples=300)
    data, second = made.read_bytes(), captures.chunks(made)[2]
    for offset in range(captures.HEADER.size):
        damaged = bytearray(data)
        damaged[second.offset + offset] ^= 2
        made.write_bytes(damaged)
        rest = replay(harness, made)
        assert (rest.total_ns, "damaged" in rest.warnings) == (200 * MS, True), offset


def test_chunks_that_a_newer_release_appended_are_refused(harness):
    made = captures.make(harness, samples=300)
    data = bytearray(made.read_bytes())
    for chunk in captures.chunks(made)[2:]:
        data[chunk.offset + 8] = 2
    made.write_bytes(data)
    result = harness.ringprof("replay", made, check=False)
    assert (result.returncode, "newer release" in result.stderr) == (1, True)


def test_a_truncated_capture_gives_its_complete_chunks(harness):
    made = captures.make(harness)
    data, fourth = made.read_bytes(), captures.chunks(made)[4]
    for size in (fourth.offset + 5, fourth.offset + fourth.size - 1):
        made.write_bytes(data[:size])
        rest = replay(harness, made)
        assert "cut short" in rest.warnings
        assert rest.total_ns == 300 * MS
    assert inspect(harness, made)["cut_short"]


def bomb(data):
    """Appends a chunk header with a valid checksum that claims a gigabyte of unpacked data."""
    xxhash = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxhash.restype = ctypes.c_uint64
    rest = struct.pack("<QQQIIIIII", 0, 1, 0, 0, captures.CPU, 100, 1 << 30, 0, 1)
    check = xxhash(rest, ctypes.c_size_t(len(rest))) & 0xFFFFFFFF
    return data + data[:12] + struct.pack("<I", check) + rest + bytes(100)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: b"main;work 10\n", "neither a capture"),
        (lambda data: gzip.compress(b"profile"), "pprof"),
        (lambda data: data[:8] + b"\x02" + data[9:], "newer release"),
        (lambda data: b"RINGPROF\x09" + bytes(4000), "newer release"),
        (lambda data: data[:20], "cut short"),
        (bomb, "past the limits"),
    ],
)
def test_bad_files_are_refused_with_the_cause(harness, tmp_path, change, message):
    made = captures.make(harness)
    made.write_bytes(change(made.read_bytes()))
    for command in (["replay", "-o", "out.folded"], ["inspect"]):
        result = harness.ringprof(*command, made, check=False)
        assert (result.returncode, message in result.stderr) == (1, True), result.stderr
    assert not (tmp_path / "out.folded").exists()


def test_inspect_reports_what_a_file_holds(harness):
    made = captures.make(harness)
    contents = inspect(harness, made)
    assert (contents["kind"], contents["version"], contents["samples"]) == ("capture", 1, 1000)
    assert contents["end_ns"] - contents["start_ns"] == 9990 * MS
    assert contents["tags"]["side"]["values"] == ["a", "b"]
    [module] = contents["modules"]
    assert (module["binary"], module["named"]) == ("absent", module["addresses"])
    text = harness.ringprof("inspect", made).stdout
    assert all(part in text for part in ("2023-11-14T22:13:20Z", "/nowhere/made", "side = a, b"))


def test_the_capture_of_version_1_opens(harness):
    result = replay(harness, FORMATS / "version-1.rcap")
    assert result.warnings == ""
    assert result.stacks == captures.Folded(FORMATS / "version-1.folded").stacks


def test_the_ring_of_version_1_opens(harness, tmp_path):
    (tmp_path / "old.ring").write_bytes(
        gzip.decompress((FORMATS / "version-1.ring.gz").read_bytes())
    )
    result = replay(harness, "old.ring")
    assert result.warnings == ""
    assert result.total_ns == captures.Folded(FORMATS / "version-1.folded").total_ns
    assert inspect(harness, "old.ring")["tags"]["release"]["values"] == ["first"]


def test_a_long_replay_shows_progress_on_a_terminal(harness):
    harness.run([workload("exporter/made-capture"), "long.rcap", 2_000_000, 100, 1000])
    screen, terminal = pty.openpty()
    replay = harness.start_ringprof("replay", "long.rcap", "-o", "long.folded", stderr=terminal)
    # Keep stopping it until it prints progress, so that the replay is slow on any machine.
    while replay.poll() is None and not select.select([screen], [], [], 0.002)[0]:
        replay.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        replay.send_signal(signal.SIGCONT)
    assert replay.wait() == 0
    os.close(terminal)
    assert re.match(rb"replaying: +\d+%\r", os.read(screen, 100))
    os.close(screen)


@pytest.mark.parametrize(
    "words", ["inspect -o a.html", "inspect --server=x", "replay --listen 0", "snapshot --spool s"]
)
def test_a_flag_that_would_have_no_effect_is_refused(harness, words):
    result = harness.ringprof(*words.split(), "a.rcap", check=False)
    assert result.returncode == 2 and "not of this command" in result.stderr

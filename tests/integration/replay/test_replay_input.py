"""Times as people type them, and captures with long damaged regions."""

import os
import re
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import captures
import pytest
from harness import Harness

MIB = 1 << 20


def test_every_way_to_write_one_moment_picks_the_same_samples(harness: Harness) -> None:
    path = captures.make(harness)
    facts = captures.inspect(harness, path)
    seconds = facts["start_ns"] // 10**9 + 4
    utc = datetime.fromtimestamp(seconds, UTC)
    local = utc.astimezone(timezone(timedelta(hours=5, minutes=30)))
    harness.env["TZ"] = "IST-5:30"
    whole_seconds = [
        f"@{seconds}",
        f"{seconds}",
        f" @{seconds}.000000000\n",
        f"{utc:%Y-%m-%d %H:%M:%S} UTC",
        f"{utc:%Y%m%dT%H%M%SZ}",
        f"{local:%Y/%m/%d %H:%M:%S}",
        f"{local:%a, %d %b %Y %H:%M:%S %z}",
        f"{utc:%a %b %e %H:%M:%S UTC %Y}",
        f"{local:%a %b %e %H:%M:%S IST %Y}",
        f"{local:%H:%M:%S}",
        f"{utc:%H:%M:%S}Z",
    ]
    with_fraction = [
        f"@{seconds}.505",
        f"@{seconds}.505000123",
        f"@{seconds},505000123456",
        f"@{seconds}505",
        f"@{seconds}505000",
        f"@{seconds}505000123",
        f"{seconds}.505000123",
        f"{local:%Y-%m-%dT%H:%M:%S},505000123+05:30",
        f"{local:%H:%M:%S}.505",
        f"{(seconds * 10**9 + 505_000_123 - facts['start_ns']) / 10**9:.9f}",
    ]
    for texts, fraction in [(whole_seconds, 0), (with_fraction, 0.505)]:
        share = (seconds + fraction - facts["start_ns"] / 1e9) / 10
        totals = {text: captures.replay(harness, path, "--to", text).total_ns for text in texts}
        assert len(set(totals.values())) == 1, totals
        assert totals[texts[0]] == pytest.approx(share * facts["cpu_ns"], abs=facts["cpu_ns"] / 500)


def test_eight_digits_are_a_date_if_there_is_such_a_day(harness: Harness) -> None:
    path = captures.make(harness)  # on 14 November 2023
    harness.env["TZ"] = "UTC"
    whole = captures.replay(harness, path).total_ns
    for flag, text in (("--from", "20231114"), ("--to", "20231115"), ("--to", "20230231")):
        assert captures.replay(harness, path, flag, text).total_ns == whole
    assert captures.replay(harness, path, "--to", "20231114").total_ns == 0


@pytest.mark.parametrize("text", ["@", "@1.2.3", "@" + "9" * 30, "25:00", "14:05 CET", "1,500"])
def test_an_invalid_time_is_refused(harness: Harness, text: str) -> None:
    result = harness.ringprof("replay", "any.rcap", "--from", text, check=False)
    assert result.returncode == 2 and f'not "{text}"' in result.stderr


def reads_of_replay(harness: Harness, path: Path) -> tuple[int, int, str]:
    """Replays the file. Returns the bytes read, the number of read calls, and the messages."""
    replay = harness.start_ringprof("replay", "-q", "-o", "damaged.folded", path)
    messages = replay.stderr.read()
    os.waitid(os.P_PID, replay.pid, os.WEXITED | os.WNOWAIT)
    counts = dict(re.findall(r"(\w+): (\d+)", Path(f"/proc/{replay.pid}/io").read_text()))
    assert replay.wait() == 0, messages
    return int(counts["rchar"]), int(counts["syscr"]), messages


@pytest.mark.parametrize("place", ["middle", "end"])
@pytest.mark.parametrize("filling", [None, bytes(8), b"RINGRCAP"], ids=["hole", "zeros", "magic"])
def test_long_damage_is_read_once_and_in_large_blocks(
    harness: Harness, filling: bytes | None, place: str
) -> None:
    path = captures.make(harness)
    captures.replay(harness, path)
    data = path.read_bytes()
    offset = len(data) if place == "end" else captures.chunks(path)[3].offset
    size = 32 * MIB if filling else 3 << 30
    with open(path, "wb") as file:
        file.write(data[:offset])
        file.write(filling * (size // 8)) if filling else file.truncate(offset + size)
        file.seek(offset + size)
        file.write(data[offset:])

    read_bytes, calls, messages = reads_of_replay(harness, path)
    path.unlink()
    assert f"lost {size} bytes" in messages and f"from offset {offset}," in messages
    assert (harness.folder / "damaged.folded").read_text() == (
        harness.folder / "replayed.folded"
    ).read_text()
    assert read_bytes < 48 * MIB and calls < 4000

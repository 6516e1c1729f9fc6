"""Names of JIT code, from perf map files."""

import os
import random

from symbols import Symbolizer


class PerfMap:
    def __init__(self, symbolizer, path, text=""):
        self.symbolizer = symbolizer
        self.path = path
        self.append(text)
        self.module = symbolizer.module(path, "jit", identity=None)

    def append(self, text):
        with self.path.open("a", newline="") as file:
            file.write(text)

    def names(self, *addresses):
        answers = self.symbolizer.resolve(self.module, addresses)
        return [frames[0].function if frames else None for frames in answers]


def test_entries_cover_exactly_their_range(harness, tmp_path):
    text = "1000 10 JS:*fib /my app/main.js:1:13\n0x2000 0x8 void Main.run()\r\n 3000\t4  padded \n"
    perf_map = PerfMap(Symbolizer(harness), tmp_path / "map", text)

    fib = "JS:*fib /my app/main.js:1:13"
    assert perf_map.names(0xFFF, 0x1000, 0x100F, 0x1010) == [None, fib, fib, None]
    assert perf_map.names(0x2007, 0x3000) == ["void Main.run()", "padded"]


def test_a_partial_line_waits_for_its_end(harness, tmp_path):
    perf_map = PerfMap(Symbolizer(harness), tmp_path / "map", "1000 10 first\n2000 10 sec")
    assert perf_map.names(0x1000, 0x2000) == ["first", None]
    perf_map.append("ond\n")
    assert perf_map.names(0x1000, 0x2000) == ["first", "second"]


def test_later_entries_replace_all_that_they_overlap(harness, tmp_path):
    perf_map = PerfMap(Symbolizer(harness), tmp_path / "map")
    rng = random.Random(1)
    live = {}

    for batch in range(30):
        for number in range(20):
            start = rng.randrange(1000)
            code = range(start, start + rng.randrange(1, 40))
            live = {old: name for old, name in live.items() if not set(old) & set(code)}
            live[code] = f"f{batch}.{number}"
            perf_map.append(f"{start:x} {len(code):x} {live[code]}\n")
        expected = {address: name for code, name in live.items() for address in code}
        assert perf_map.names(*range(1050)) == [expected.get(at) for at in range(1050)]


def test_bad_lines_are_skipped(harness, tmp_path):
    bad = ["", "words", "1000", "1000 0 empty", "-1 10 minus", "ffffffffffffffff 2000 wraps", "\0"]
    overlong = "x" * 65536 + "1000 10 tail of an overlong line"
    text = "\n".join(["2000 10 before", *bad, overlong, "3000 10 " + "y" * 5000, ""])
    perf_map = PerfMap(Symbolizer(harness), tmp_path / "map", text)
    assert perf_map.names(0x1000, 0x2000, 0x3000) == [None, "before", "y" * 1024]


def test_processes_have_their_own_maps(harness, tmp_path):
    symbolizer = Symbolizer(harness)
    first = PerfMap(symbolizer, tmp_path / "first", "1000 10 first\n")
    second = PerfMap(symbolizer, tmp_path / "second", "1000 10 second\n")
    absent = symbolizer.module(first.path, "jit", identity=None, reach=False)

    assert first.names(0x1000) + second.names(0x1000) == ["first", "second"]
    assert symbolizer.names(absent, 0x1000) == []
    symbolizer.command("reach", absent, first.path)
    assert symbolizer.names(absent, 0x1000) == ["first"]


def test_a_file_that_shrinks_or_grows_hugely_is_read_afresh(harness, tmp_path):
    perf_map = PerfMap(Symbolizer(harness), tmp_path / "map", "1000 10 a long old name\n")
    assert perf_map.names(0x1000) == ["a long old name"]
    perf_map.path.write_text("2000 10 new\n")
    assert perf_map.names(0x1000, 0x2000) == [None, "new"]
    os.truncate(perf_map.path, 1 << 36)  # sparse
    perf_map.append("\n3000 10 newest\n")
    assert perf_map.names(0x2000, 0x3000) == [None, "newest"]
    perf_map.path.unlink()


def test_a_growing_map_is_bounded_and_keeps_what_is_in_use(harness, tmp_path):
    symbolizer = Symbolizer(harness, cache_bytes=1 << 20)
    perf_map = PerfMap(symbolizer, tmp_path / "map", "0 1 hot\n")

    for first in range(1, 50_000, 1000):
        perf_map.append("".join(f"{at:x} 1 f{at}\n" for at in range(first, first + 1000)))
        assert perf_map.names(0, first) == ["hot", f"f{first}"]
        assert symbolizer.cache_bytes() <= 1 << 19

    assert perf_map.names(2) == [None]
    [message] = symbolizer.finish()
    assert "--symbol-cache" in message

"""The worker process: corrupt files, crashes, hangs, and the bounds on what is kept."""

import os
import random
import re
import shutil
import signal
import time
from pathlib import Path

import processes
import pytest
from harness import Harness, needs_root
from processes import wait_until
from symbols import (
    CHAIN,
    SOURCES,
    Symbolizer,
    build,
    c_flags,
    look_up,
    mark_object,
    marks,
    names,
    own_libc,
    sections_of,
    split_debug,
    symbols_of,
    tool,
)

HOUR_MS = 3_600_000


class WarmSymbolizer:
    """A symbolizer whose worker has answered one address of a program."""

    def __init__(self, harness, **options):
        self.program = build("chain.c")
        self.marks = marks(self.program)
        self.symbolizer = Symbolizer(harness, **options)
        self.module = self.symbolizer.module(self.program)
        assert self.names("chain") == CHAIN
        [self.worker] = self.symbolizer.children()

    def names(self, label):
        return self.symbolizer.names(self.module, *self.marks[label])


@pytest.fixture
def hanging_program(tmp_path):
    """A program whose .dwo file is a FIFO, on which libdw blocks for ever."""
    sources = [SOURCES / "chain.c", mark_object()]
    tool("gcc", *c_flags(), "-gsplit-dwarf", *sources, "-o", "hanging", cwd=tmp_path)
    [dwo] = tmp_path.glob("*.dwo")
    dwo.rename(dwo.with_suffix(".real"))
    os.mkfifo(dwo)
    return tmp_path / "hanging"


def hanging_worker(symbolizer, other_than):
    """Waits for a new worker to hang. Its request is already queued, so any sleep is the hang."""

    def find():
        for pid in symbolizer.children():
            if pid != other_than and processes.state(pid) == "S":
                # The worker also sleeps if the request isn't sent yet. Once the driver sleeps, it
                # is.
                driver_waits = processes.state(symbolizer.process.pid) == "S"
                if driver_waits and processes.state(pid) == "S":
                    return pid
        return None

    return wait_until(find, "the worker to hang")


@needs_root  # only root can inspect a process that is not dumpable
def test_the_worker_inherits_no_descriptors_or_secrets(harness):
    warm = WarmSymbolizer(
        harness, env={"RINGPROF_AUTH_TOKEN": "secret", "PYROSCOPE_AUTH_TOKEN": "secret"}
    )
    worker = Path(f"/proc/{warm.worker}")

    held = sorted(re.sub(r":\[\d+\]", "", os.readlink(fd)) for fd in (worker / "fd").iterdir())

    assert held == sorted(["/dev/null"] * 3 + ["socket", str(warm.program)])
    assert "secret" not in processes.environment(warm.worker).values()
    assert re.search(r"Max core file size +0 +0", (worker / "limits").read_text())
    assert os.getpgid(warm.worker) != os.getpgid(warm.symbolizer.process.pid)


def test_the_worker_dies_with_its_parent_even_when_stopped(harness):
    warm = WarmSymbolizer(harness)
    os.kill(warm.worker, signal.SIGSTOP)
    warm.symbolizer.process.kill()
    wait_until(lambda: not processes.is_running(warm.worker), "the worker to die")


def test_the_worker_exits_when_idle_and_restarts_only_for_new_addresses(harness):
    warm = WarmSymbolizer(harness)
    warm.symbolizer.command("timeouts", HOUR_MS, 20)
    assert warm.names("clone") == ["cloned"]
    wait_until(lambda: not warm.symbolizer.children(), "the worker to leave")
    warm.symbolizer.command("timeouts", HOUR_MS, HOUR_MS)

    same_build_id = warm.symbolizer.module(warm.program)
    assert warm.symbolizer.names(same_build_id, *warm.marks["chain"]) == CHAIN
    assert processes.descendants(warm.symbolizer.process.pid) == []
    assert warm.names("cold") == ["partly_cold"]
    assert warm.symbolizer.finish() == []


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_killed_or_stopped_between_requests_loses_no_names(harness, signal_number):
    warm = WarmSymbolizer(harness)
    warm.symbolizer.command("timeouts", 1000, HOUR_MS)
    os.kill(warm.worker, signal_number)

    [frames] = warm.symbolizer.resolve(warm.module, warm.marks["clone"])

    assert frames[0].line > 0
    assert warm.symbolizer.finish() == []


def test_after_a_hang_the_symbol_table_is_used(harness, hanging_program):
    at = marks(hanging_program)
    symbolizer = Symbolizer(harness)
    module = symbolizer.module(hanging_program)
    symbolizer.command("timeouts", 1000, HOUR_MS)

    assert symbolizer.names(module, *at["chain"]) == ["outermost"]
    symbolizer.command("timeouts", HOUR_MS, HOUR_MS)
    assert symbolizer.names(module, *at["clone"]) == ["cloned"]
    healthy = build("chain.c")
    assert symbolizer.names(symbolizer.module(healthy), *marks(healthy)["chain"]) == CHAIN
    [message] = symbolizer.finish()
    assert f"{hanging_program} took too long; using its symbol table alone" in message


def test_after_two_crashes_the_symbol_table_is_used(harness, hanging_program):
    symbolizer = Symbolizer(harness)
    symbolizer.command("timeouts", HOUR_MS, HOUR_MS)
    symbolizer.send("resolve", symbolizer.module(hanging_program), *marks(hanging_program)["chain"])

    worker = None
    for signal_number in (signal.SIGKILL, signal.SIGABRT):
        worker = hanging_worker(symbolizer, other_than=worker)
        os.kill(worker, signal_number)

    assert names(symbolizer.answers(1)[0]) == ["outermost"]
    [message] = symbolizer.finish()
    assert "crashed; using its symbol table alone" in message


def test_when_the_symbols_hang_too_there_are_no_names(harness, tmp_path):
    program = build("chain.c", "gcc -Wl,--build-id=none")
    stripped = split_debug(program, tmp_path / "app", tmp_path / "app.dbg", link=True)
    os.truncate(tmp_path / "app.dbg", 1 << 36)  # sparse; its checksum takes minutes
    symbolizer = Symbolizer(harness)
    symbolizer.command("timeouts", 100, HOUR_MS)
    module = symbolizer.module(stripped)

    for addresses in marks(program).values():
        assert symbolizer.resolve(module, addresses) == [[]]

    (tmp_path / "app.dbg").unlink()
    assert symbolizer.children() == []
    [message] = symbolizer.finish()
    assert "its functions go unnamed" in message


def test_after_the_deadline_only_cached_addresses_are_answered(harness, hanging_program):
    warm = WarmSymbolizer(harness)
    symbolizer = warm.symbolizer
    symbolizer.command("timeouts", HOUR_MS, HOUR_MS)
    hanging = symbolizer.module(hanging_program)
    symbolizer.command("deadline", 200)

    assert symbolizer.names(hanging, *marks(hanging_program)["chain"]) == []
    assert warm.names("chain") == CHAIN
    assert warm.names("clone") == []
    symbolizer.command("deadline", HOUR_MS)
    assert warm.names("clone") == ["cloned"]
    assert symbolizer.finish() == []


def test_many_addresses_in_any_order_each_get_their_own_answer(harness):
    """Asks for more addresses than fit in one request, from many units, each of them twice."""
    symbols = symbols_of(own_libc(), "-D").values()
    addresses = sorted({symbol.address + step for symbol in symbols for step in range(3)})
    assert len(addresses) > 4096
    one_by_one, at_once = WarmSymbolizer(harness).symbolizer, WarmSymbolizer(harness).symbolizer
    libc = one_by_one.module(own_libc())
    expected = {address: one_by_one.resolve(libc, [address])[0] for address in addresses[::40]}

    asked = random.Random(1).sample(addresses * 2, 2 * len(addresses))
    answers = at_once.resolve(at_once.module(own_libc()), asked)

    assert any(expected.values())
    for address, frames in zip(asked, answers, strict=True):
        assert frames == expected.get(address, frames)
    assert at_once.finish() == []


def test_the_cache_is_bounded_and_keeps_what_is_in_use(harness):
    limit = 64 << 10
    warm = WarmSymbolizer(harness, cache_bytes=limit)
    symbolizer = warm.symbolizer
    libc = symbolizer.module(own_libc())
    addresses = sorted({symbol.address for symbol in symbols_of(own_libc(), "-D").values()})
    assert warm.names("clone") == ["cloned"]

    for first in range(0, len(addresses), 50):
        assert all(symbolizer.resolve(libc, addresses[first : first + 50]))
        assert warm.names("chain") == CHAIN
        assert symbolizer.cache_bytes() <= limit

    assert symbolizer.cache_bytes() > limit / 2
    symbolizer.command("deadline", 0)  # from now on, only the cache answers
    assert warm.names("chain") == CHAIN
    assert warm.names("clone") == []


def test_the_symbolizers_of_one_process_share_the_bound(harness: Harness, tmp_path: Path) -> None:
    limit = 64 << 10
    symbolizer = Symbolizer(harness, cache_bytes=limit)
    libc = symbolizer.module(own_libc())
    addresses = sorted({symbol.address for symbol in symbols_of(own_libc(), "-D").values()})

    for part in (addresses[:600], addresses[600:1200]):
        assert all(symbolizer.resolve(libc, part))
        assert limit * 0.9 < symbolizer.cache_bytes() <= limit
        symbolizer.command("switch")

    (tmp_path / "map").write_text("".join(f"{n:x} 1 function_{n}\n" for n in range(1, 2000)))
    jit = symbolizer.module(tmp_path / "map", "jit", identity=None)
    for _ in range(2):
        assert symbolizer.names(jit, 1999) == ["function_1999"]
        symbolizer.command("switch")
    assert limit * 0.8 < symbolizer.cache_bytes() <= limit


def test_symbolizers_share_answers_and_a_worker_but_not_a_deadline(harness):
    warm = WarmSymbolizer(harness)
    symbolizer = warm.symbolizer
    symbolizer.command("switch")
    assert warm.names("clone") == ["cloned"]
    assert symbolizer.children() == [warm.worker]

    symbolizer.command("deadline", 0)
    assert warm.names("chain") == CHAIN
    assert warm.names("cold") == []
    symbolizer.command("switch")
    assert warm.names("cold") == ["partly_cold"]
    assert symbolizer.finish() == []


def test_a_hang_for_one_symbolizer_does_not_hold_up_another(harness, hanging_program):
    symbolizer = Symbolizer(harness)
    symbolizer.command("timeouts", HOUR_MS, HOUR_MS)
    symbolizer.command(
        "start", symbolizer.module(hanging_program), *marks(hanging_program)["chain"]
    )
    hanging_worker(symbolizer, other_than=None)

    healthy = build("chain.c")
    module = symbolizer.module(healthy)
    assert symbolizer.names(module, *marks(healthy)["chain"]) == CHAIN
    assert len(symbolizer.children()) == 2

    symbolizer.command("switch")
    symbolizer.command("deadline", 0)
    symbolizer.command("switch")
    symbolizer.send("join")
    assert symbolizer.answers(1) == [[]]
    assert symbolizer.names(module, *marks(healthy)["clone"]) == ["cloned"]
    assert len(symbolizer.children()) == 1
    assert symbolizer.finish() == []


def test_a_hang_for_one_symbolizer_costs_another_no_lines(harness, hanging_program):
    at = marks(hanging_program)["chain"]
    symbolizer = Symbolizer(harness)
    module = symbolizer.module(hanging_program)
    symbolizer.command("timeouts", 1000, HOUR_MS)
    assert symbolizer.names(module, *at) == ["outermost"]

    [dwo] = hanging_program.parent.glob("*.dwo")
    dwo.with_suffix(".real").rename(dwo)
    symbolizer.command("timeouts", HOUR_MS, HOUR_MS)
    symbolizer.command("switch")

    assert symbolizer.names(module, *at) == CHAIN
    [message] = symbolizer.finish()
    assert "took too long" in message


@pytest.mark.parametrize("resumes", [True, False])
def test_a_busy_worker_is_waited_for_only_while_that_pays(harness, resumes):
    """Opening the file took 4 s, and the worker that has it open is busy with another request."""
    warm = WarmSymbolizer(harness)
    symbolizer = warm.symbolizer
    symbolizer.command("timeouts", HOUR_MS, HOUR_MS)
    os.kill(warm.worker, signal.SIGSTOP)
    symbolizer.send("resolve", warm.module, 1)
    time.sleep(4)
    os.kill(warm.worker, signal.SIGCONT)
    symbolizer.answers(1)
    os.kill(warm.worker, signal.SIGSTOP)
    symbolizer.command("start", warm.module, *warm.marks["cold"])
    time.sleep(0.3)

    symbolizer.command("deadline", HOUR_MS if resumes else 3000)
    symbolizer.send("resolve", warm.module, *warm.marks["clone"])
    if resumes:
        time.sleep(0.3)
        os.kill(warm.worker, signal.SIGCONT)

    assert names(symbolizer.answers(1)[0]) == ["cloned"]
    assert len(symbolizer.children()) == (1 if resumes else 2)
    os.kill(warm.worker, signal.SIGCONT)
    symbolizer.send("join")
    assert names(symbolizer.answers(1)[0]) == ["partly_cold"]
    assert symbolizer.finish() == []


def test_two_threads_at_once_get_the_answers_of_one(harness, tmp_path):
    """With a cache so small that each pushes out the other's answers. Each round's thread ends, and
    takes the workers that it started with it."""
    symbols = symbols_of(own_libc(), "-D").values()
    addresses = sorted({symbol.address + step for symbol in symbols for step in range(3)})
    expected = dict(zip(addresses, look_up(harness, own_libc(), addresses), strict=True))
    symbolizer = Symbolizer(harness, cache_bytes=256 << 10)
    libc = symbolizer.module(own_libc())
    perf_map = tmp_path / "map"
    perf_map.touch()
    jit = symbolizer.module(perf_map, "jit", identity=None)

    for seed in range(4):
        asked = random.Random(seed).sample(addresses, 4500)
        symbolizer.command("start", libc, *asked)
        assert symbolizer.resolve(libc, asked[::-1]) == [expected[at] for at in asked[::-1]]
        symbolizer.send("join")
        assert symbolizer.answers(len(asked)) == [expected[at] for at in asked]

        with perf_map.open("a") as file:
            file.write("".join(f"{at % 500:x} 1 round_{seed}\n" for at in range(50_000)))
        symbolizer.command("start", jit, *range(500))
        answers = symbolizer.resolve(jit, range(500))
        symbolizer.send("join")
        answers += symbolizer.answers(500)
        assert [names(frames) for frames in answers] == [[f"round_{seed}"]] * 1000
    assert symbolizer.finish() == []


@needs_root  # only root can inspect a process that is not dumpable
def test_the_worker_keeps_few_files_open(harness, tmp_path):
    program = build("chain.c", "gcc -Wl,--build-id=none")
    [address] = marks(program)["chain"]
    symbolizer = Symbolizer(harness)

    for number in range(100):
        copy = shutil.copy(program, tmp_path / str(number))
        assert symbolizer.names(symbolizer.module(copy, identity=None), address) == CHAIN

    [worker] = symbolizer.children()
    assert len(os.listdir(f"/proc/{worker}/fd")) <= 4 + 32


def corrupt(rng, original, regions):
    image = bytearray(original)
    if rng.random() < 0.05:
        return image[: rng.randrange(len(image))]
    start, size = rng.choice(regions)
    for _ in range(rng.choice([1, 3, 20])):
        junk = rng.choice([rng.randbytes(1), rng.randbytes(8), bytes(4), b"\xff" * 8])
        at = start + rng.randrange(size)
        image[at : at + len(junk)] = junk
    return image


@pytest.mark.parametrize(
    ("source", "command"),
    [("chain.c", "gcc"), ("chain.c", "gcc -gz"), ("scopes.cpp", "g++"), ("scopes.cpp", "clang++")],
)
def test_corrupt_files_lose_only_their_own_names(harness, tmp_path, source, command):
    warm = WarmSymbolizer(harness)
    symbolizer = warm.symbolizer
    program = build(source, command)
    original = program.read_bytes()
    sections = sections_of(program)
    section_headers = int.from_bytes(original[40:48], "little")
    regions = [(0, 1024), (section_headers, len(original) - section_headers)] * 3 + [
        (offset, size)
        for name, (_, offset, size) in sections.items()
        if re.search("debug|sym|str|plt|eh_frame|version", name)
    ]
    addresses = range(sections[".init"][0], sections[".fini"][0] + 8, 8)
    outcomes = set()
    symbolizer.command("timeouts", 2000, HOUR_MS)

    for seed in range(150):
        path = tmp_path / f"seed-{seed}"
        path.write_bytes(corrupt(random.Random(seed), original, regions))
        answers = symbolizer.resolve(symbolizer.module(path, identity=None), addresses)
        outcomes.add(repr(answers))
        path.unlink()

    symbolizer.command("timeouts", HOUR_MS, HOUR_MS)
    assert len(outcomes) > 20, "the damage reached what is read"
    assert warm.symbolizer.resolve(warm.module, warm.marks["clone"])[0][0].line > 0
    assert all("reading the symbols of" in line for line in symbolizer.finish())

"""Names don't depend on the order in which copies of one build are seen."""

import contextlib
import itertools
import os
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

import pprof
import processes
import pytest
from exporting import Folder, Host
from harness import LIBRARY, Harness, preload, workload
from symbols import CHAIN, Symbolizer, build, marks, split_debug, symbols_of, tool

PROGRAM = workload("exporter/plugin-host-old-sha1")


@pytest.mark.parametrize(
    "order", itertools.permutations(["full", "stripped", "linked"]), ids="-".join
)
def test_each_copy_is_named_from_what_it_has(
    harness: Harness, tmp_path: Path, order: tuple[str, ...]
) -> None:
    program = build("chain.c")
    copies = {
        "full": (shutil.copy(program, tmp_path / "app"), CHAIN),
        "stripped": (split_debug(program, tmp_path / "a/app", tmp_path / "b/app.dbg", True), []),
        "linked": (split_debug(program, tmp_path / "b/app", tmp_path / "b/app.dbg", True), CHAIN),
    }
    symbolizer = Symbolizer(harness)

    for name in order:
        path, expected = copies[name]
        assert symbolizer.names(symbolizer.module(path), *marks(program)["chain"]) == expected


@contextlib.contextmanager
def exporter_stopped(folder: Folder) -> Iterator[None]:
    """Stops the exporter for the length of the block, if there is one."""
    if exporter := folder.exporter:
        exporter.send_signal(signal.SIGSTOP)
        processes.wait_until(lambda: processes.state(exporter.pid) == "T", "the exporter to stop")
    yield
    if exporter:
        exporter.send_signal(signal.SIGCONT)


def leaves_by_process(path: Path) -> dict[int, str]:
    """The hottest leaf function of each process, by pid."""
    totals = pprof.read(path).cpu_by(lambda sample: (int(sample.labels["pid"]), sample.stack[0]))
    return dict(key for key, _ in reversed(totals.most_common()))


@pytest.mark.parametrize(
    ("mode", "order"),
    [
        ("session", ("stripped", "full", "gone")),
        ("session", ("gone", "stripped", "full")),
        ("session", ("full", "gone", "stripped")),
        ("sidecar", ("gone", "stripped", "full")),
    ],
)
def test_processes_have_the_same_names_in_any_order(
    harness: Harness, tmp_path: Path, mode: str, order: tuple[str, ...]
) -> None:
    folder = Folder(harness)
    folder.path.chmod(0o700)
    variable = "RINGPROF_SESSION" if mode == "session" else "RINGPROF_SIDECAR"
    env = {**preload(LIBRARY), variable: folder.path, "RINGPROF_LABELS": "pid"}
    flags = ["--owner", os.getpid()] if mode == "session" else []
    pids = {}

    for name in order:
        path = tmp_path / name
        tool("objcopy", *(["--strip-all"] if name == "stripped" else []), PROGRAM, path)
        if name != "gone" and not folder.exporter:
            folder.serve(*flags, "--interval", "1h", "-o", "p.pb.gz")
        with exporter_stopped(folder) if name == "gone" else contextlib.nullcontext():
            host = Host(harness, [path], env=env)
            host.do("burn")
            host.end()
            if name == "gone":
                path.unlink()
        pids[name] = host.pid
    folder.finish()

    leaves = leaves_by_process(harness.folder / "p.pb.gz")
    start = symbols_of(PROGRAM)["burn_in_old"].address
    assert {name: leaves[pid] for name, pid in pids.items()} == {
        "full": "burn_in_old",
        "gone": "burn_in_old",
        "stripped": f"stripped+{start:#x}",
    }

"""Messages about output files stay true when a file is removed or the disk is full."""

import os
import re
import signal
from pathlib import Path

import captures
import processes
import pytest
from exact_heaps import HOARDER, kept
from exporting import Folder, Host
from harness import RINGPROF, Harness, preload, unshare, workload
from receiver import Receiver

BURN = workload("burn")


def written(messages: str) -> list[str]:
    return sorted(Path(path).name for path in re.findall(r"wrote ([^\s,]+)", messages))


def start_run(harness: Harness, *flags: str) -> Host:
    # Set through `env`: `run` would preload its hooks ahead of a sanitizer's malloc.
    exact_heap = ["RINGPROF_PROFILE=heap", "RINGPROF_HEAP_INTERVAL=1"]
    argv = [RINGPROF, "run", *flags, "env", *exact_heap, HOARDER]
    host = Host(harness, argv, env=preload())
    host.do("keep 2")
    processes.wait_until(lambda: harness.ringprof("flush", check=False).returncode == 0)
    return host


def test_the_summary_is_printed_with_both_a_server_and_a_file(
    harness: Harness, receiver: Receiver
) -> None:
    result = harness.ringprof("run", "--server", receiver.url, "-o", "p.folded", BURN)
    assert re.search(r"% .* burn_cpu\n", result.stderr) and written(result.stderr) == ["p.folded"]


@pytest.mark.parametrize("change", ["deleted", "moved", "truncated"])
def test_a_capture_that_is_removed_is_started_again_with_a_warning(
    harness: Harness, change: str
) -> None:
    host = start_run(harness, "-o", "p.rcap")
    path = harness.folder / "p.rcap"
    earlier = harness.folder / "earlier.rcap"
    if change == "moved":
        path.rename(earlier)
        path.touch()
    else:
        earlier.write_bytes(path.read_bytes())
        os.unlink(path) if change == "deleted" else os.truncate(path, 0)
    host.do("keep 3")
    messages = host.process.communicate()[1]
    assert f"p.rcap was {change} while" in messages
    assert f"p.rcap, without the samples from before it was {change}" in messages

    for files, expected in [([path], (3, 5)), ([earlier, path], (5, 5))]:
        assert (
            harness.ringprof("replay", "-q", "--profile=heap", *files, "-o", "r.pb.gz").stderr == ""
        )
        assert kept(harness.folder / "r.pb.gz") == expected


def test_a_flush_rewrites_deleted_files_even_with_no_new_samples(
    harness: Harness, folder: Folder
) -> None:
    folder.serve("-o", "p.folded", "-o", "p.rcap")
    folder.host().do("write 3")
    assert folder.ask() == ""
    before = (harness.folder / "p.folded").read_text()
    for name in ("p.folded", "p.rcap"):
        (harness.folder / name).unlink()
    harness.ringprof("flush")
    assert (harness.folder / "p.folded").read_text() == before
    assert captures.inspect(harness, "p.rcap")["samples"] == 0
    assert "p.rcap was deleted" in folder.finish()


def test_on_a_full_disk_no_file_is_reported_as_written(harness: Harness) -> None:
    (harness.folder / "full").mkdir()
    names = ["p.rcap", "p.folded", "p.pb.gz", "p.html"]
    outputs = [f"--output=full/{name}" for name in names] + ["-o", "ok.folded", "-o", "ok.rcap"]
    fill = 'mount -t tmpfs -o size=4k none full; echo old >full/p.folded; exec "$@"'
    prefix = [*unshare("--mount"), "sh", "-ec", fill, "-", RINGPROF]
    for command, status in [
        (["run", *outputs, BURN], 0),
        (["replay", captures.make(harness), *outputs], 1),
    ]:
        result = harness.run([*prefix, *command], env=preload(), check=False)
        assert result.returncode == status
        assert written(result.stderr) == ["ok.folded", "ok.rcap"], result.stderr
        for name in names:
            assert f"full/{name}: No space left on device" in result.stderr


def test_a_capture_that_stopped_growing_is_called_incomplete(harness: Harness) -> None:
    host = start_run(harness, "-o", "p.rcap")
    [exporter] = harness.exporters()
    limit = (harness.folder / "p.rcap").stat().st_size
    harness.run(["prlimit", f"--pid={exporter}", f"--fsize={limit}"])
    host.do("keep 3")
    messages = host.process.communicate()[1]
    assert "p.rcap is incomplete" in messages and written(messages) == [], messages


def test_each_file_of_one_output_is_reported_separately(harness: Harness) -> None:
    (harness.folder / "p.wall.folded").mkdir()
    run = harness.ringprof("run", "--profile=cpu,wall", "-o", "p.folded", "-o", "p.rcap", BURN)
    replay = harness.ringprof("replay", "p.rcap", "-o", "p.folded", check=False)
    assert replay.returncode == 1
    assert (written(run.stderr), written(replay.stderr)) == (["p.folded", "p.rcap"], ["p.folded"])
    for messages in (run.stderr, replay.stderr):
        assert set(re.findall(r"can't write .*/(.*):", messages)) == {"p.wall.folded"}


def test_a_post_mortem_that_cannot_be_written_fails_the_flush(
    harness: Harness, folder: Folder
) -> None:
    folder.serve("--post-mortem", "dead/rings")
    host = folder.host()
    host.do("write 1")
    assert folder.ask() == ""
    (harness.folder / "dead").touch()
    host.process.send_signal(signal.SIGKILL)
    host.process.wait()
    assert "a post-mortem is missing" in processes.wait_until(folder.ask)
    assert "its last samples are in" not in folder.finish()

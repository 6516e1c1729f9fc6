"""Stripped programs: separate debug files, dwz, MiniDebugInfo and debuginfod."""

import lzma
import os
import shutil
import subprocess
import time

import pytest
from harness import unshare
from processes import wait_until
from symbols import (
    CHAIN,
    Symbolizer,
    build,
    build_id,
    look_up,
    marks,
    names,
    path_by_build_id,
    sections_of,
    silent_server,
    split_debug,
    tool,
)

NO_BUILD_ID = "gcc -Wl,--build-id=none"
# The same code at the same addresses: if this were used, it would give names.
OTHER_BUILD_ID = "gcc -Wl,--build-id=0x" + "ab" * 20


def chain_in(harness, path, **options):
    [frames] = look_up(harness, path, marks(path)["chain"], **options)
    return names(frames)


@pytest.mark.parametrize("place", ["build-id", "app.debug", "app", "{bin}/app.debug"])
@pytest.mark.parametrize("reach", [True, False])
def test_debug_path_is_searched(harness, tmp_path, place, reach):
    program, folder = build("chain.c"), tmp_path / "debug files"
    debug = folder / place.format(bin=str(tmp_path / "bin").lstrip("/"))
    if place == "build-id":
        debug = path_by_build_id(folder, program)
    stripped = split_debug(program, tmp_path / "bin/app", debug)
    symbolizer = Symbolizer(harness, [tmp_path / "absent", folder])

    module = symbolizer.module(stripped, reach=reach)

    assert symbolizer.names(module, *marks(program)["chain"]) == CHAIN


@pytest.mark.parametrize("place", ["bin", "bin/.debug", "debug"])
@pytest.mark.parametrize("command", ["gcc", NO_BUILD_ID])
def test_debuglink_is_followed(harness, tmp_path, place, command):
    debug = tmp_path / place / "linked.dbg"
    stripped = split_debug(build("chain.c", command), tmp_path / "bin/app", debug, link=True)
    assert chain_in(harness, stripped, debug_path=[tmp_path / "debug"]) == CHAIN


def test_a_linked_file_with_another_checksum_is_not_used(harness, tmp_path):
    debug = tmp_path / "app.dbg"
    stripped = split_debug(build("chain.c", NO_BUILD_ID), tmp_path / "app", debug, link=True)
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert chain_in(harness, stripped) == []


def test_a_file_with_another_build_id_is_never_used(harness, tmp_path):
    program, other = build("chain.c"), build("chain.c", OTHER_BUILD_ID)
    assert marks(program) == marks(other)
    by_id = path_by_build_id(tmp_path / "debug", program)
    split_debug(other, tmp_path / "unused", by_id)
    shutil.copy(by_id, tmp_path / "app.dbg")
    tool("objcopy", "-S", "--add-gnu-debuglink=app.dbg", program, "app", cwd=tmp_path)

    assert chain_in(harness, tmp_path / "app", debug_path=[tmp_path / "debug"]) == []
    symbolizer = Symbolizer(harness)
    replaced = symbolizer.module(other, identity=build_id(program))
    assert symbolizer.names(replaced, *marks(program)["chain"]) == []


def test_the_search_skips_unusable_files(harness, tmp_path):
    program = build("chain.c")
    folders = [tmp_path / name for name in ("pipe", "text", "symbols-only", "good")]
    pipe, text, symbols_only, good = (path_by_build_id(folder, program) for folder in folders)
    for path in (pipe, text, symbols_only):
        path.parent.mkdir(parents=True)
    os.mkfifo(pipe)
    text.write_text("not ELF")
    tool("objcopy", "--strip-debug", program, symbols_only)
    stripped = split_debug(program, tmp_path / "app", good)

    assert chain_in(harness, stripped, debug_path=folders) == CHAIN
    assert chain_in(harness, stripped, debug_path=folders[:3]) == ["outermost"]


@pytest.mark.parametrize("command", ["gcc", NO_BUILD_ID])
def test_names_appear_once_the_file_is_available(harness, command):
    program = build("chain.c", command)
    [address] = marks(program)["chain"]
    symbolizer = Symbolizer(harness)
    module = symbolizer.module(program, reach=False)

    assert symbolizer.names(module, address) == []
    symbolizer.command("reach", module, program)
    assert symbolizer.names(module, address) == CHAIN


def test_files_without_build_ids_are_told_apart(harness, tmp_path):
    program = build("chain.c", NO_BUILD_ID)
    [address] = marks(program)["chain"]
    symbolizer = Symbolizer(harness)

    for name in ("first", "other"):
        tool("objcopy", "-g", f"--redefine-sym=outermost={name}", program, tmp_path / "new")
        (tmp_path / "new").rename(tmp_path / "app")
        assert symbolizer.names(symbolizer.module(tmp_path / "app"), address) == [name]


def test_mini_debug_info_names_functions(harness, tmp_path):
    program = build("chain.c")
    split_debug(program, tmp_path / "stripped", tmp_path / "mini")
    tool("objcopy", "--strip-debug", tmp_path / "mini")
    # The padding makes it outgrow the first buffer.
    packed = lzma.compress((tmp_path / "mini").read_bytes() + bytes(300_000))

    for contents, expected in ((packed, ["outermost"]), (packed[:-40], [])):
        (tmp_path / "mini.xz").write_bytes(contents)
        tool("objcopy", "--add-section=.gnu_debugdata=mini.xz", "stripped", "app", cwd=tmp_path)
        assert chain_in(harness, tmp_path / "app") == expected


def shrink_with_dwz(folder, link):
    """A stripped program, whose debug file in `folder` needs `folder`/common.debug."""
    program = build("chain.c")
    stripped = split_debug(program, folder.parent / "app", folder / "app.debug")
    shutil.copy(folder / "app.debug", folder / "copy")
    tool("dwz", "-m", "common.debug", "-M", link, "app.debug", "copy", cwd=folder)
    (folder / "copy").unlink()
    assert ".gnu_debugaltlink" in sections_of(folder / "app.debug")
    return stripped


@pytest.mark.parametrize("place", ["relative", "as in Debian", "build-id"])
def test_dwz_files_are_found(harness, tmp_path, place):
    folder = tmp_path / "debug"
    link = "../dwz/common" if place == "relative" else "/usr/lib/debug/.dwz/arch/package.debug"
    stripped = shrink_with_dwz(folder, link)
    target = {
        "relative": tmp_path / "dwz/common",
        "as in Debian": folder / ".dwz/arch/package.debug",
        "build-id": path_by_build_id(folder, folder / "common.debug"),
    }[place]
    target.parent.mkdir(parents=True)
    (folder / "common.debug").rename(target)
    addresses = marks(stripped)["chain"]

    answers = look_up(harness, stripped, addresses, debug_path=[folder])

    assert answers == look_up(harness, build("chain.c"), addresses)


def test_a_dwz_file_with_another_build_id_is_not_used(harness, tmp_path):
    common = tmp_path / "debug/common.debug"
    stripped = shrink_with_dwz(common.parent, common)
    identity = bytes.fromhex(build_id(common))
    common.write_bytes(common.read_bytes().replace(identity, identity[::-1]))

    assert chain_in(harness, stripped, debug_path=[common.parent]) == ["outermost"]


def start_debuginfod(harness, folder):
    """Serves `folder`. Returns the server's URL, and a command prefix that can reach it.

    debuginfod listens on every interface, so it gets a network that has only loopback.
    """
    if not all(shutil.which(name, path=harness.env["PATH"]) for name in ("debuginfod", "ip")):
        pytest.skip("debuginfod or iproute2 is not installed")
    private = unshare("--net")
    script = 'ip link set lo up && echo up && exec debuginfod -d :memory: -c 1 -p 8002 -F "$0"'
    server = harness.start([*private, "sh", "-c", script, folder], stderr=subprocess.DEVNULL)
    assert server.stdout.readline() == "up\n"
    user = ["--user", "--preserve-credentials"] if "--map-root-user" in private else []
    enter = ["nsenter", "--target", server.pid, "--net", *user]
    url = "http://127.0.0.1:8002"

    def serves(path):
        shutil.rmtree(harness.folder / "probe", ignore_errors=True)  # the client caches misses
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": harness.folder / "probe"}
        argv = [*enter, "debuginfod-find", "debuginfo", build_id(path)]
        return harness.run(argv, env=env, check=False).returncode == 0

    wait_until(lambda: all(map(serves, folder.iterdir())), "debuginfod to index its files")
    return url, enter


def test_debuginfod_supplies_the_debug_file_and_its_dwz_file(harness, tmp_path):
    stripped = shrink_with_dwz(tmp_path / "served", "/usr/lib/debug/.dwz/absent.debug")
    [address] = marks(stripped)["chain"]
    url, enter = start_debuginfod(harness, tmp_path / "served")

    unasked = Symbolizer(harness, prefix=enter)
    assert unasked.names(unasked.module(stripped), address) == []
    assert len(unasked.children()) == 1
    assert not list(tmp_path.glob(".*/**/debuginfo"))

    symbolizer = Symbolizer(harness, prefix=enter, env={"DEBUGINFOD_URLS": url})
    for reach in (True, False):
        module = symbolizer.module(stripped, reach=reach)
        wait_until(lambda m=module: symbolizer.names(m, address) == CHAIN, "the downloads")
    assert len(list(tmp_path.glob(".*/**/debuginfo"))) == 2
    unknown = symbolizer.module("/absent", identity="cd" * 20, reach=False)
    assert symbolizer.names(unknown, address) == []
    assert symbolizer.finish() == []


def answer_one_request(server, body, status="200 OK"):
    connection, _ = server.accept()
    with connection:
        request = connection.recv(65536).decode()
        head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)
    return request


def test_a_slow_download_improves_later_answers(harness, tmp_path):
    program = build("chain.c")
    [address] = marks(program)["chain"]
    tool("objcopy", "--strip-debug", program, tmp_path / "app")
    server, url = silent_server()
    with server:
        symbolizer = Symbolizer(harness, env={"DEBUGINFOD_URLS": url})
        module = symbolizer.module(tmp_path / "app")

        assert symbolizer.names(module, address) == ["outermost"]
        # If each of these waited for its download, as the first did, the watchdog would end the
        # test.
        for number in range(100):
            other = symbolizer.module("/absent", identity=f"{number:040}", reach=False)
            assert symbolizer.names(other, address) == []
        children = symbolizer.children()
        assert len(children) == 1 + 4

        assert build_id(program) in answer_one_request(server, program.read_bytes())
        wait_until(lambda: symbolizer.names(module, address) == CHAIN, "the better answer")
        assert symbolizer.finish() == []
        assert harness.pids() == []


def test_a_download_leaves_time_for_other_names_before_the_deadline(harness):
    program = build("chain.c")
    [address] = marks(program)["chain"]
    server, url = silent_server()
    with server:
        symbolizer = Symbolizer(harness, env={"DEBUGINFOD_URLS": url})
        absent = symbolizer.module("/absent", identity="cd" * 20, reach=False)
        present = symbolizer.module(program)
        assert symbolizer.names(present, 0) == []  # start the worker before the deadline runs
        symbolizer.command("deadline", 1900)  # less than the wait for a download

        assert symbolizer.names(absent, address) == []
        assert symbolizer.names(present, address) == CHAIN


def test_a_symbolizer_waits_for_a_download_that_another_has_started(harness):
    program = build("chain.c")
    [address] = marks(program)["chain"]
    server, url = silent_server()
    with server:
        symbolizer = Symbolizer(harness, env={"DEBUGINFOD_URLS": url})
        module = symbolizer.module(program, reach=False)
        assert symbolizer.names(module, address) == [], "it has used up its own time to wait"

        symbolizer.command("switch")
        symbolizer.send("resolve", module, address)
        time.sleep(0.2)
        answer_one_request(server, program.read_bytes())

        assert names(symbolizer.answers(1)[0]) == CHAIN
        assert symbolizer.finish() == []


@pytest.mark.parametrize("reply", ["another file", "error"])
def test_a_bad_reply_from_debuginfod_gives_no_names(harness, reply):
    program = build("chain.c")
    [address] = marks(program)["chain"]
    server, url = silent_server()
    with server:
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_RETRY_LIMIT": 0}
        symbolizer = Symbolizer(harness, env=env)
        module = symbolizer.module(program, reach=False)
        symbolizer.send("resolve", module, address)
        if reply == "error":
            answer_one_request(server, b"", "500 Broken")
        else:
            answer_one_request(server, build("chain.c", OTHER_BUILD_ID).read_bytes())

        assert symbolizer.answers(1) == [[]]
        wait_until(lambda: len(symbolizer.children()) == 1, "the download to end")
        assert symbolizer.names(module, address) == []
        assert len(symbolizer.children()) == 1

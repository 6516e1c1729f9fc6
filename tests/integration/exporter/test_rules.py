"""Stack rules on a real run, and rule files as people save them."""

import gzip

import pprof
import pytest
from folded import Folded
from harness import workload
from receiver import Receiver

RULES = "# ours\ndrop-tag secret\n\nrename burn_* -> busy_$1  # why\nrename-tag env -> stage\n"


@pytest.mark.parametrize(
    "saved",
    [
        RULES.encode(),
        RULES.replace("\n", "\r\n").replace(" ", "\t").encode("utf-16"),
        RULES.replace("drop-tag secret", "Drop tag “secret”")
        .replace("\n", "\r")
        .encode("utf-8-sig"),
    ],
    ids=["plain", "windows", "word processor"],
)
def test_no_output_holds_what_the_rules_removed(harness, saved):
    (harness.folder / "rules").write_bytes(saved)
    flags = ["--tag", "secret=hunter2,env=prod", "--rules-file", "rules", "-o", "a.pb.gz"]
    flags += ["-o", "a.html", "-o", "a.speedscope.json"]
    env = {"RINGPROF_RULES": "drop module:libc.so*"}
    result = harness.profile([workload("burn"), "100"], flags=flags, env=env)
    assert "busy_cpu" in result.folded.functions
    assert "__libc_start_main" not in result.folded.functions
    profile = pprof.read(harness.folder / "a.pb.gz")
    assert profile.cpu_by(lambda sample: sample.labels.get("stage")) == {"prod": profile.total()}
    written = gzip.decompress((harness.folder / "a.pb.gz").read_bytes()) + result.stderr.encode()
    written += b"".join((harness.folder / n).read_bytes() for n in ("a.html", "a.speedscope.json"))
    assert b"burn_cpu" not in written and b"hunter2" not in written


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("remove x", '"remove" is not an action'),
        ("drop", "the pattern is missing"),
        ("drop /(/", "wrong regular expression"),
        ("drop /(a{99}){99}/", "it repeats more than"),
        ("drop /(" + "[ab]" * 200 + "){200}/", "it is too large"),
        ("drop /" + "(" * 300 + "a" + ")" * 300 + "/", "its groups nest too deeply"),
        ("rename a", "renaming needs"),
        ("rename a -> $1", "the pattern has no * or group"),
        ("drop-tag a, b", "give one tag's name"),
        ("drop-tag service_name", "service_name always stays"),
    ],
)
def test_a_wrong_rule_is_refused_by_its_line_before_the_command_starts(harness, rule, cause):
    (harness.folder / "rules").write_text(f"drop a\r\n\r\n{rule}\r\n")
    result = harness.ringprof("run", "--rules-file", "rules", "echo", "ran", check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"line 3: {cause}" in result.stderr


def test_an_empty_file_is_refused(harness):
    (harness.folder / "rules").write_text("\n")
    result = harness.ringprof("run", "--rules-file", "rules", "true", check=False)
    assert result.returncode == 2 and "it is empty" in result.stderr


def test_pushes_and_replays_follow_rules_and_keep_their_totals(harness):
    with Receiver() as receiver:
        flags = ["--server", receiver.url, "--stop-timeout", "50s", "-o", "a.rcap"]
        flags += ["--rule", "rename burn_cpu -> busy"]
        live = harness.profile([workload("burn"), "100"], flags=flags).folded
        pushed = {frame for sample in receiver.samples for frame in sample.stack}
        assert "busy" in pushed and "burn_cpu" not in pushed
        assert receiver.total() == live.total_ns
    harness.ringprof("replay", "a.rcap", "--rule", "drop *", "-o", "dropped.folded")
    dropped = Folded(harness.folder / "dropped.folded")
    assert dropped.total_ns == live.total_ns
    assert dropped.self_ns("[dropped]") >= live.self_ns("busy") > 0
    assert all(name.startswith("[") for name in dropped.functions)

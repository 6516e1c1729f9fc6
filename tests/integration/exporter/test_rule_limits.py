"""Rules whose patterns are costly to compile or to match."""

import pprof
import pytest
from foreign_pprof import write_pprof
from harness import ASAN_RUNTIME, RINGPROF, Harness, preload, workload

SIGNS = "+" * 900


@pytest.mark.parametrize("pattern", [f"^burn_c{SIGNS}pu", "^" + "(" * 40 + "burn_c" + ")+" * 40])
def test_nested_repetitions_take_little_memory_in_any_process(
    harness: Harness, pattern: str
) -> None:
    # The limit holds for the command, the host and the exporter. A sanitizer needs terabytes.
    limit = [] if ASAN_RUNTIME else ["prlimit", f"--data={2 << 30}"]
    flags = ["-o", "p.pb.gz", "--rule", f"rename /{pattern}/ -> busy"]
    harness.run([*limit, RINGPROF, "run", *flags, workload("burn"), "100"], env=preload())
    names = {name for s in pprof.read(harness.folder / "p.pb.gz").samples for name in s.stack}
    assert "busy" in names and "burn_cpu" not in names


def test_a_match_that_hits_the_limit_is_reported_once_and_other_names_still_match(
    harness: Harness,
) -> None:
    names = ["a" * 3000 + "!b", "a" * 3001 + "!b", "aab"]
    write_pprof(harness.folder / "none", ["cpu/seconds"], {})
    write_pprof(harness.folder / "some", ["cpu/seconds"], {name: [1] for name in names})
    rule = "rename /^(a*){200}b/ -> renamed"
    result = harness.ringprof("diff", "--rule", rule, "none", "some")
    assert result.stderr.count(f'the rule "{rule}" was not applied to "aaaa') == 1
    assert [line[-7:] for line in result.stdout.splitlines() if " new " in line] == [
        "aaaaa!b",
        "aaaaa!b",
        "renamed",
    ]

"""Rules whose patterns are costly to compile or to match."""

import pprof
import pytest
from harness import ASAN_RUNTIME, RINGPROF, workload

SIGNS = "+" * 900


@pytest.mark.parametrize("pattern", [f"^burn_c{SIGNS}pu", "^" + "(" * 40 + "burn_c" + ")+" * 40])
def test_piled_up_repetitions_take_little_memory_in_any_process(harness, pattern):
    # The limit holds for the command, the host and the exporter. A sanitizer needs terabytes.
    limit = [] if ASAN_RUNTIME else ["prlimit", f"--data={512 << 20}"]
    flags = ["-o", "p.pb.gz", "--rule", f"rename /{pattern}/ -> busy"]
    harness.run([*limit, RINGPROF, "run", *flags, workload("burn"), "100"])
    names = {name for s in pprof.read(harness.folder / "p.pb.gz").samples for name in s.stack}
    assert "busy" in names and "burn_cpu" not in names


def test_a_match_that_reaches_the_limit_is_said_once_and_other_names_are_ruled(harness):
    for path, names in {"none": [], "some": ["a" * 3000 + "!b", "a" * 3001 + "!b", "aab"]}.items():
        profile = pprof.message_class()(string_table=["", "cpu", "seconds", *names])
        profile.sample_type.add(type=1, unit=2)
        for number in range(1, len(names) + 1):
            profile.function.add(id=number, name=2 + number)
            profile.location.add(id=number).line.add(function_id=number)
            profile.sample.add(location_id=[number], value=[1])
        (harness.folder / path).write_bytes(profile.SerializeToString())
    rule = "rename /^(a*){200}b/ -> renamed"
    result = harness.ringprof("diff", "--rule", rule, "none", "some")
    assert result.stderr.count(f'the rule "{rule}" was not applied to "aaaa') == 1
    assert [line[-7:] for line in result.stdout.splitlines() if " new " in line] == [
        "aaaaa!b",
        "aaaaa!b",
        "renamed",
    ]

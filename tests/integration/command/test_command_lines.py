"""The forms of flags that releases have accepted or refused, for every command."""

import re
import shlex
import shutil

import pytest
from harness import ASAN_RUNTIME, EXPORTER, SOURCE

# With a sidecar's folder, `run` starts no exporter and only passes the host's settings on.
RUN = "run --sidecar rings"
# No exporter serves the folder `none`, so this message shows that the flags were accepted.
UNSERVED = "none"

# Exit status | command line | a part of what it prints. `a` and `b` are captures.
CASES = f"""
0 | --help | Usage: ringprof SUBCOMMAND
0 | -h | Usage: ringprof SUBCOMMAND
0 | help | Usage: ringprof SUBCOMMAND
0 | help top | Usage: ringprof top
0 | --version | ringprof 0.
0 | version | ringprof 0.
2 | help tpo | did you mean top?
2 | --vers | unknown subcommand

0 | {RUN} --rate 50 env | RINGPROF_RATE=50
0 | {RUN} --rate=50 env | RINGPROF_RATE=50
0 | {RUN} --rate 7 --rate 50 env | RINGPROF_RATE=50
0 | {RUN} --RATE=50 env | RINGPROF_RATE=50
0 | {RUN} --Ring_Max 2MiB env | RINGPROF_RING_MAX=2097152
0 | {RUN} --app=My_App env | RINGPROF_APP=My_App
0 | {RUN} --app={"Long" * 50} env | RINGPROF_APP={"Long" * 50}
0 | {RUN} --app=a=b env | RINGPROF_APP=a=b
0 | {RUN} --app= env | RINGPROF_APP=env
0 | {RUN} --app '' env | RINGPROF_APP=env
0 | {RUN} --app=-- env | RINGPROF_APP=--
0 | {RUN} --app --help env | RINGPROF_APP=--help
0 | {RUN} --app -x env | RINGPROF_APP=-x
0 | {RUN} --tag a=b,c --tag=d=e env | {{"a":"b,c","d":"e"}}
0 | {RUN} --tags a=b,c=d env | {{"a":"b","c":"d"}}
0 | {RUN} --profile wall,memory,cpu env | RINGPROF_PROFILE=cpu,heap,wall
0 | {RUN} --labels tid,pid env | RINGPROF_LABELS=pid,thread_id
0 | {RUN} --no-subprocesses env | RINGPROF_SUBPROCESSES=0
0 | {RUN} --no-Native_Frames env | RINGPROF_NATIVE_FRAMES=0
0 | {RUN} --subprocesses=no env | RINGPROF_SUBPROCESSES=0
0 | {RUN} --no-subprocesses --subprocesses env | RINGPROF_SUBPROCESSES=1
0 | {RUN} --no-enabled env | RINGPROF_ENABLED=0
0 | {RUN} echo --rate 5 --help -- x | --rate 5 --help -- x
0 | {RUN} -- echo -- x | -- x
0 | {RUN} -q echo off | off
0 | {RUN} --quiet echo off | off
0 | run -o x.folded true | x.folded
0 | run -ox.folded true | x.folded
0 | run -o=x.folded true | /x.folded
0 | run -o =x.folded true | /=x.folded
0 | run --output=x.folded -q -qoff true | x.folded
0 | run --output x.folded -q -q=off true | x.folded
0 | run --help --nothing | Usage: ringprof run
0 | run --rate 5 -h | Usage: ringprof run
127 | run -- --help | --help: command not found
127 | run -- -- true | --: command not found
2 | run | run needs a command
2 | run -- | run needs a command
2 | run --nothing --help | unknown option --nothing
2 | run --help=x | unknown option --help
2 | run -help | unknown option -help
2 | run --rat 5 true | did you mean --rate?
2 | run --unwind=fp true | unknown option --unwind;
2 | run --unwind | unknown option --unwind;
2 | run --auth=secret true | unknown option --auth;
2 | run --hel | unknown option --hel;
2 | run -depth 5 true | did you mean --depth?
2 | run -x true | unknown option -x
2 | run -: true | unknown option -:
2 | run --=x true | unknown option --;
2 | run ---rate 5 true | did you mean --rate?
2 | run -p 1 | can't attach
2 | run --wall true | --profile wall
2 | run --no-rate true | unknown option --no-rate
2 | run --no-quiet=on true | --no-quiet
2 | run --rate | --rate needs a value: a whole number
2 | run -o | --output needs a value
2 | run --app -- true | --app needs a value
2 | run --rate -5 true | --rate: can't use "-5"
2 | run --quiet= true | --quiet: can't use ""
2 | run -qo x.folded true | --quiet: can't use "o"
2 | run --profile all true | one or more of cpu, heap and wall, such as cpu,heap
2 | run --profile= true | one or more of cpu, heap and wall
2 | run --server 'ftp://me:secret@x' true | can't use the value

0 | doctor --rate=50 -q -- | all are valid
0 | doctor -h | Usage: ringprof doctor
2 | doctor x | doctor takes only options
2 | doctor x --help | doctor takes only options
2 | doctor --pid 1 | can't attach

1 | status --dir none | {UNSERVED}
1 | status --json --dir=none | {UNSERVED}
1 | status --dir x --dir none | {UNSERVED}
1 | status --dir -- | --
0 | status --dir none -h x | Usage: ringprof status
2 | status --dir | --dir needs a value
2 | status --dir= | --dir needs a value
2 | status --dir none --json=1 | --json takes no value
2 | status --dir none --js | unknown option --js;
2 | status --dir none --app x | unknown option --app;
2 | status --dir none -q | unknown option -q;
2 | status --dir none x | unexpected "x"
1 | flush --dir none | {UNSERVED}
2 | flush --dir none --json | unknown option --json;
1 | top --dir none --by tag:a --type=wall --app a --seconds 1s --once --json | {UNSERVED}
2 | top --dir none --seconds -1 | --seconds needs a number from 0.1 to 60
2 | top --dir none --type x | cpu, wall, inuse_space, inuse_objects, alloc_space or alloc_objects,
1 | set pause --dir none | {UNSERVED}
1 | set --dir none rate --all 50 resume | {UNSERVED}
1 | set --dir none rate=50 --app a --pid 1 --id b | {UNSERVED}
1 | set --dir none --rate 50 --pause | {UNSERVED}
2 | set --dir none --resume pause | give either pause or resume
2 | set --dir none pause rate 5 x | unexpected "x"
2 | set --dir none --rate 0 | rate: can't use "0"
2 | set --dir none --pid -1 pause | --pid needs a positive number
2 | set --dir none | set what?
1 | memory --dir none --app a --pid=1 --id b | {UNSERVED}
1 | memory a --history b --json --app nobody | no process with memory figures matches
2 | memory a --dir none | not both
2 | memory --dir none --history | --history needs a capture

0 | replay a | of wall time
0 | replay a --profile wall -o x.folded b | x.folded
0 | replay --Profile=heap a | allocated
0 | replay -ox.folded -- a | x.folded
0 | replay -- -a | of wall time
0 | replay a --from -5s --to -1ms | of wall time
0 | replay a --from=-5s --to +1h | of wall time
0 | replay a --last -5s | of wall time
0 | replay a --from @0 --to now | of wall time
0 | replay a --app hoarder --app=x --pid 25212 --thread 25212 | of wall time
0 | replay a --tag thread_state=blocked | clock_nanosleep
0 | replay a --rule 'rename * -> one' --rules 'drop x' | one
0 | replay a -q --quiet --shift-to-now --no-module-in-names --log_level=off | of wall time
0 | replay a --help --nothing | Usage: ringprof replay
1 | replay a -- --help | --help
2 | replay | replay needs a capture
2 | replay a --last 1s --from 1s | --from: that end of the time range is given twice
2 | replay a --from 2s --to 1s | ends before it starts
2 | replay a --last 14:05 | --last needs a time such as 5s or 1m30s, not
2 | replay a --to x | --to needs a time
2 | replay a --to | --to needs a value
2 | replay a --app= | --app needs a value
2 | replay a --tag =x | --tag needs KEY=VALUE
2 | replay a --tag x | --tag needs KEY=VALUE
2 | replay a --tags a=b | --tags is an option of `ringprof run`
2 | replay a --no-subprocesses | is an option of `ringprof run`
2 | replay a --shift | unknown option --shift;
2 | replay a --sever x | did you mean --server?
2 | replay a --dir x | unknown option --dir;
2 | replay a --json | --json goes with --spans
1 | snapshot --dir none --dir=. --last 1s --shift-to-now -q -ox.rcap | can't read the rings in none
0 | snapshot x --help | Usage: ringprof snapshot
2 | snapshot --dir none x | snapshot takes only options
0 | inspect a --json b | "kind": "capture"
0 | inspect --debug_path x --symbol-cache=1MiB --log-level off -- a | capture, version 1
0 | inspect a -q | capture, version 1
2 | inspect a --last 1s | unknown option --last;
2 | inspect a -o x.html | -o is an option of `ringprof run`

0 | diff a b | CPU time
0 | diff a --type wall b | Wall time
0 | diff --TYPE=wall -- a b | Wall time
0 | diff a b --normalize --total --top 0 | by total share
0 | diff a b --Normalized --top=3 | by self share
0 | diff a b -ox.html --output y.html --rule 'drop x' --debug_path x | CPU time
0 | diff a --help | Usage: ringprof diff
2 | diff a | diff needs two files
2 | diff a b a | diff needs two files
2 | diff a b --type | --type needs a sample type, such as cpu, wall, inuse_space,
2 | diff a b --top | --top needs a whole number
2 | diff a b --top -1 | --top needs a whole number
2 | diff a b --top 1x | --top needs a whole number
2 | diff a b --norm | unknown option --norm;
2 | diff a b -o x.folded | diff writes only .html files
2 | diff a b -q | -q is an option of `ringprof run`

0 | exporter --version | ringprof-exporter 0.
0 | exporter --version -h | Usage: ringprof-exporter
0 | exporter --dir=x --tag a=b --tags c=d -ox.html --Log_Level off --summary --version | 0.
0 | exporter --owner 1 --command=1 --stderr-inode 18446744073709551615 --version | 0.
2 | exporter | --dir or RINGPROF_SIDECAR must name
2 | exporter --dir x | would go nowhere
2 | exporter --dir | --dir needs a value
2 | exporter --owner 0 | --owner needs a positive number
2 | exporter --owner -1 | --owner needs a positive number
2 | exporter --command 2147483648 | --command needs a positive number
2 | exporter --tagg a=b | did you mean --tag?
2 | exporter --summ | unknown option --summ;
2 | exporter --version --nothing | unknown option --nothing;
2 | exporter --version x | x
"""

RULES = {"rule", "rules-file"}
LOGIN = {"auth-user", "auth-password", "auth-password-file", "auth-token", "auth-token-file"}
CONNECTION = {"server", "tenant", "header", "ca-file", "proxy", "push-timeout", "stop-timeout"}
FORMAT = {"interval", "protocol", "otlp-dialect", "otlp-path", "label-names", "module-in-names"}
SERVER = LOGIN | CONNECTION | FORMAT
NAMING = {"debug-path", "symbol-cache", "log-level"}
CAPTURES = {"capture-size", "capture-files", "post-mortem", "post-mortem-files"}
RUNNING = {"spool", "spool-max", "spool-max-age", "listen", "log-file"} | CAPTURES
# The settings whose flags each command takes, perhaps with a meaning of its own.
REPLAY = {"output", "quiet", "profile", "app", "tag"} | RULES | SERVER | NAMING
TAKES = {
    "replay": REPLAY,
    "snapshot": REPLAY,
    "inspect": {"quiet"} | NAMING,
    "diff": {"output", "debug-path", "app", "tag", "profile"} | RULES,
    "exporter": {"output", "tag"} | RULES | SERVER | NAMING | RUNNING,
    "status": set(),
    "flush": set(),
    "top": {"app"},
    "set": {"app", "rate"},
    "memory": {"app"},
}


def cases():
    return [line.split(" | ") for line in CASES.splitlines() if line]


def call(harness, words, **options):
    if words[0] == "exporter":
        return harness.run([EXPORTER, *words[1:]], check=False, **options)
    return harness.ringprof(*words, check=False, **options)


@pytest.mark.parametrize("env", [{}, {"POSIXLY_CORRECT": "1"}], ids=["plain", "posixly_correct"])
def test_each_command_line_means_what_it_did_when_released(harness, env):
    for name in ("a", "b", "-a"):
        shutil.copy(SOURCE / "tests/formats/version-1-types.rcap", harness.folder / name)
    wrong = []
    for status, line, part in cases():
        # The malloc hooks would call a sanitized collector before its sanitizer is ready.
        if ASAN_RUNTIME and re.match("RINGPROF_PROFILE=.*heap", part):
            continue
        result = call(harness, shlex.split(line), env=env)
        printed = result.stdout + result.stderr
        if result.returncode != int(status) or part not in printed or "secret" in result.stderr:
            wrong.append((line, result.returncode, printed[-300:]))
    assert wrong == []


@pytest.mark.parametrize("command", TAKES)
def test_a_command_refuses_the_settings_that_it_does_not_use(harness, command):
    listed = harness.ringprof("run", "--help").stdout
    names = set(re.findall(r"(?m)^  (?:-\w, )?--(?:\[no-\])?([a-z-]+)", listed)) - {"help"}

    def is_refused(name):
        # The last flag ends the call before the command does anything.
        said = call(harness, [command, f"--{name}=0", "--nothing"]).stderr
        return f"unknown option --{name};" in said or f"--{name} is an option of" in said

    assert len(names) > 50
    assert {name for name in names if not is_refused(name)} == TAKES[command]


def test_a_flag_without_effect_is_warned_of(harness):
    result = harness.ringprof("inspect", "-q", SOURCE / "tests/formats/version-1.rcap")
    assert result.stderr == "ringprof: --quiet has no effect on this command\n"

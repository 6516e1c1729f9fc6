"""Servers that drop privileges, fork workers or sandbox them. Each listens only on loopback."""

import contextlib
import http.client
import re
import shutil
import socket
import struct
from pathlib import Path

import processes
from comparison import (  # noqa: F401 (fixtures)
    Program,
    Varies,
    comparison_fixture,
    in_each_mode,
    public_build_fixture,
)
from harness import SERVERS, unshare
from modes import NOBODY, open_to_all

POSTGRES = "usr/lib/postgresql/15"
GUEST = 61002

APPLICATION = """
def application(environ, start_response):
    start_response("200 OK", [])
    return [b"%s %d\\n" % (environ["PATH_INFO"].encode(), sum(i * i for i in range(200_000)))]
"""


def rights_of_threads(trial, name):
    """The distinct sets of credentials among all threads of the processes with this name.

    The helper thread may have fewer rights than the main thread. Its rights are merged with the
    main thread's, so that it differs only if it has more.
    """
    found = set()
    for pid in trial.harness.pids():
        process = Path(f"/proc/{pid}")
        if (process / "comm").read_text() != f"{name}\n":
            continue
        first = rights_of(process)
        for thread in process.glob("task/*"):
            rights = rights_of(thread)
            if (thread / "comm").read_text() == "ringprof\n":
                rights = {key: more_permissive(key, rights[key], first[key]) for key in rights}
            found.add("".join(f"{key}:\t{value}\n" for key, value in sorted(rights.items())))
    return "".join(sorted(found))


def rights_of(thread):
    pattern = r"\b(Uid|Gid|Groups|Cap\w+|NoNewPrivs|Seccomp):\t(.*)"
    return dict(re.findall(pattern, (thread / "status").read_text()))


def more_permissive(key, own, other):
    if key.startswith("Cap"):
        return f"{int(own, 16) | int(other, 16):016x}"
    return min(own, other) if key in ("NoNewPrivs", "Seccomp") else own


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=processes.DEADLINE_SECONDS)


def free_privileged_port():
    for port in range(1023, 900, -1):
        with contextlib.suppress(OSError), socket.socket() as unused:
            unused.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no privileged port is free")


def prepare_sshd(trial, port):
    """sshd wants a user and a folder of its own. It gets them in a private mount namespace."""
    for key in ("host", "guest"):
        trial.run_unprofiled(["ssh-keygen", "-t", "ed25519", "-N", "", "-f", trial.scratch / key])
    (trial.scratch / "passwd").write_text(
        "root:*:0:0::/root:/bin/sh\n"
        f"sshd:*:{NOBODY}:{NOBODY}::/run/sshd:/usr/sbin/nologin\n"
        f"guest:*:{GUEST}:{GUEST}::/:/bin/sh\n"
    )
    (trial.scratch / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {trial.scratch}/host\nPidFile none\n"
        f"AuthorizedKeysFile {trial.scratch}/guest.pub\nAllowUsers guest\nStrictModes no\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\nLogLevel ERROR\n"
    )
    (trial.scratch / "sshd").symlink_to(shutil.which("sshd", path=trial.harness.env["PATH"]))
    mounts = "mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd"
    mounts += ' && mount --bind "$0" /etc/passwd && exec "$@"'
    return [*unshare("--mount"), "sh", "-c", mounts, trial.scratch / "passwd"]


def log_in(trial, port):
    options = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]
    options += ["IdentitiesOnly=yes", "LogLevel=ERROR"]
    ssh = ["ssh", "-F", "none", "-i", trial.scratch / "guest", *(f"-o{each}" for each in options)]
    script = "id -un; head -c 30000000 /dev/zero >&2; cat; exit 3"
    command = [*ssh, "-p", port, "guest@127.0.0.1", script]
    result = trial.harness.run(command, input="hello\n", check=False)
    errors = result.stderr.replace("\0", "")
    return f"{result.stdout}{len(result.stderr)} bytes, status {result.returncode}\n{errors}"


def ask_dnsmasq(trial, port):
    query = struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + b"\4shop\4test\0" + struct.pack(">2H", 1, 1)
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(processes.DEADLINE_SECONDS)
        client.sendto(query, ("127.0.0.1", port))
        address = socket.inet_ntoa(client.recv(512)[-4:])
    return f"{address}\n{rights_of_threads(trial, 'dnsmasq')}"


def use_memcached(trial, port):
    with connect(port) as client, client.makefile("rb") as replies:
        for _ in range(100):
            sets = (b"set key%d 0 0 5 noreply\r\nvalue\r\n" % number for number in range(2000))
            client.sendall(b"".join(sets) + b"get key1999\r\n")
            answer = b"".join(replies.readline() for _ in range(3)).decode()
        return answer + rights_of_threads(trial, "memcached")


def prepare_postgres(trial, _port):
    """Copies the installation, which the server's user may not be able to reach."""
    source = SERVERS if (SERVERS / POSTGRES).exists() else Path("/")
    for part in (POSTGRES, "usr/share/postgresql/15"):
        unused = shutil.ignore_patterns("bitcode", "man", "llvmjit*")
        shutil.copytree(source / part, trial.scratch / part, ignore=unused)
    open_to_all(trial.scratch / "usr")
    initdb = trial.scratch / POSTGRES / "bin/initdb"
    trial.run_unprofiled([initdb, "--no-sync", "-U", "test", "-D", trial.scratch / "data"])


def use_postgres(trial, port):
    def run(program, *arguments, **options):
        command = [trial.scratch / POSTGRES / "bin" / program, "-h", "127.0.0.1", "-p", port]
        return trial.run_unprofiled([*command, "-U", "test", *arguments], **options)

    processes.wait_until(lambda: "accepting" in run("pg_isready", check=False), "it to be ready")
    run("pgbench", "--initialize", "postgres")
    # With a seed, the same transactions run every time, and their order does not change the sums.
    report = run("pgbench", "--random-seed=1", "--client=3", "--transactions=200", "postgres")
    query = "select count(*), sum(delta), (select sum(abalance) from pgbench_accounts)"
    sums = run("psql", "-Atc", f"{query} from pgbench_history", "postgres")
    return "".join(re.findall(r"number of .*\n", report)) + sums


def prepare_uwsgi(trial, _port):
    (trial.scratch / "application.py").write_text(APPLICATION)


def use_uwsgi(_trial, port):
    answers = []
    for number in range(20):
        client = http.client.HTTPConnection("127.0.0.1", port, timeout=processes.DEADLINE_SECONDS)
        client.request("GET", f"/{number}")
        answers.append(client.getresponse().read().decode())
        client.close()
    return "".join(answers)


PROGRAMS = [
    Program(
        "sshd",
        ["{scratch}/sshd", "-D", "-e", "-f", "{scratch}/sshd_config"],
        shows="guest\nhello\n30000000 bytes, status 3",
        user="root",
        prepare=prepare_sshd,
        client=log_in,
        process_count=2,
    ),
    Program(
        # It has no upstream server. It keeps a capability, to bind its low port again later.
        "dnsmasq",
        ["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]
        + ["--port={port}", "--listen-address=127.0.0.1", "--bind-dynamic", "--user=nobody"]
        + ["--pid-file=", "--log-facility=-", "--address=/shop.test/127.0.0.7"],
        shows=rf"127\.0\.0\.7\n.*CapEff:\t0+[1-9a-f].*Uid:\t{NOBODY}",
        user="root",
        client=ask_dnsmasq,
        choose_port=free_privileged_port,
        varies=(Varies(r"^.*dnsmasq\[\d+\]", "each line has the time and the process id"),),
    ),
    Program(
        "memcached",
        ["memcached", "-u", "nobody", "-l", "127.0.0.1", "-p", "{port}", "-U", "0", "-t", "2"],
        shows=rf"VALUE key1999 0 5\r\nvalue.*Uid:\t{NOBODY}",
        user="root",
        client=use_memcached,
        busy_in="memcached",
    ),
    Program(
        "postgres",
        ["{scratch}/" + POSTGRES + "/bin/postgres", "-D", "{scratch}/data", "-F", "-k", ""]
        + ["-h", "127.0.0.1", "-p", "{port}", "--log-line-prefix=", "--log-checkpoints=off"]
        + ["--jit=off", "--autovacuum=off"],
        shows=r"is shut down.*processed: 600/600.*\n600\|(-?\d+)\|\1\n",
        user="unprivileged",
        prepare=prepare_postgres,
        client=use_postgres,
        process_count=5,
        busy_in="PostgresMain",
        varies=(
            Varies(r"(?<=shut down at ).*|(?<=PID )\d+", "a time, or a process id"),
            Varies(r"^FATAL: .* is starting up\n", "the first client may come too early"),
        ),
    ),
    Program(
        "uwsgi",
        ["uwsgi", "--plugin", "python3", "--http-socket", "127.0.0.1:{port}", "--master"]
        + ["--processes", "2", "--threads", "2", "--wsgi-file", "{scratch}/application.py"]
        + ["--die-on-term", "--disable-logging"],
        shows="goodbye to uWSGI.*/19 2666646666700000\n",
        user="unprivileged",
        prepare=prepare_uwsgi,
        client=use_uwsgi,
        process_count=3,
        busy_in="application",
        varies=(
            Varies(r"(?<=pid: )\d+|0x[0-9a-f]+", "a process id, or an address"),
            Varies(r"(?<=bit\) on ).*|\d+(?= seconds)", "a time"),
            Varies(r"(?<=^worker )\d(?= buried)", "the workers end in any order"),
        ),
    ),
]


@in_each_mode(PROGRAMS)
def test_same_as_unprofiled(comparison, program, mode):
    comparison.check(program, mode)

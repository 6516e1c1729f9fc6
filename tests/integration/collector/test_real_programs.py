"""Debian's own programs, unmodified: stripped, and built without frame pointers."""

import http.client
import random
import shutil
import socket
import subprocess

import pprof
import pytest
from folded import Folded
from harness import preload, workload
from hosts import is_complete, profile_with_labels
from processes import free_port, wait_until

FAST = ["--rate", 1000]
SQL = """
    create table t(a, b);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 400000)
    insert into t select i, hex(randomblob(16)) from n;
    create index by_b on t(b);
    select count(distinct substr(b, 1, 5)) from t;
"""
PERL = """
    use List::Util qw(sum); use POSIX qw(floor);
    my %seen;
    until ((times)[0] > 0.7) {
        $seen{join "", map { chr(97 + floor(rand 26)) } 1 .. 6}++ for 1 .. 2000;
        sum(map { /^[a-m]+(.)/ ? ord $1 : 0 } sort { $a cmp $b } keys %seen);
    }
"""
PYTHON = """
import decimal, hashlib, json, time, zlib
while time.process_time() < 0.7:
    text = json.dumps([str(decimal.Decimal(n).sqrt()) for n in range(300)]).encode()
    hashlib.sha512(zlib.compress(text) * 30).digest()
    [time.time() for _ in range(3000)]
"""
COMMANDS = {
    "sqlite3": ["sqlite3", ":memory:", SQL],
    "xz": ["xz", "-6", "--force", "--keep", "words"],
    "xz-threads": ["xz", "-6", "-T2", "--block-size=256KiB", "--force", "--keep", "words"],
    "perl": ["perl", "-e", PERL],
    "python": ["/usr/bin/python3", "-c", PYTHON],
    "gzip": ["gzip", "-7", "--force", "--keep", "words"],
}


@pytest.fixture(autouse=True)
def words(harness):
    choices = random.Random(1).choices([f"{n:b} " for n in range(4096)], k=150_000)
    (harness.folder / "words").write_text("".join(choices))


def assert_roots_are_reached(stacks):
    """Checks that 99% of the sampled time has complete stacks. [unsampled] time has no stack."""
    sampled = {stack: weight for stack, weight in stacks.items() if stack[-1] != "[unsampled]"}
    assert sum(sampled.values()) > 0.5 * sum(stacks.values())
    broken = {stack: weight for stack, weight in sampled.items() if not is_complete(stack)}
    assert sum(broken.values()) <= 0.01 * sum(sampled.values()), broken


@pytest.mark.parametrize("name", ["sqlite3", "xz", "xz-threads", "perl"])
def test_stacks_reach_their_root(harness, name):
    assert_roots_are_reached(harness.profile(COMMANDS[name], FAST).folded.stacks)


@pytest.mark.parametrize("name", ["sqlite3", "xz", "perl", "python", "gzip"])
def test_our_unwinder_agrees_with_libunwind_frame_for_frame(harness, name):
    report = harness.folder / "oracle"
    variables = {**preload(workload("hosts/libunwind-oracle.so")), "ORACLE_REPORT": report}
    harness.run(COMMANDS[name], env=variables)
    samples, _, agreed = map(int, report.read_text().splitlines()[-1].split())
    # The two guess differently in code without unwind rules, such as a library's _init.
    assert samples >= 20 and agreed >= samples - 1, report.read_text()


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_redis_under_load(harness):
    port, output = free_port(), harness.folder / "redis.folded"
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    server = harness.start_ringprof("run", *FAST, "-o", output, "--", *command)
    wait_until(lambda: accepts(port), "redis to listen")
    client = ["-h", "127.0.0.1", "-p", port]
    harness.run(
        ["redis-benchmark", *client, "-n", 60000, "-P", 8, "-t", "set,get,zadd,lpush,lrange_100"]
    )
    harness.run(["redis-cli", *client, "shutdown", "nosave"])
    server.communicate()
    folded = Folded(output)
    assert server.returncode == 0
    assert_roots_are_reached(folded.stacks)
    assert folded.share("aeMain") > 0.8
    assert {"main", "readQueryFromClient", "processCommand", "call"} <= folded.functions


def test_nginx_with_workers(harness):
    port, output = free_port(), harness.folder / "nginx.pb.gz"
    page = "word $request_id " * 200
    temp_paths = " ".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (harness.folder / "nginx.conf").write_text(f"""
        worker_processes 2; pid nginx.pid; events {{}}
        http {{
            access_log off; gzip on; gzip_comp_level 9; gzip_types *; {temp_paths}
            server {{ listen 127.0.0.1:{port} reuseport; return 200 "{page}"; }}
        }}
    """)
    command = ["nginx", "-p", harness.folder, "-c", "nginx.conf", "-e", "error.log"]
    harness.ringprof("run", *FAST, "--labels", "pid", "-o", output, "--", *command)
    wait_until(lambda: accepts(port), "nginx to listen")
    for _ in range(40):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        for _ in range(100):
            connection.request("GET", "/", headers={"Accept-Encoding": "gzip"})
            assert connection.getresponse().read()
        connection.close()
    harness.run([*command, "-s", "quit"])
    wait_until(lambda: not harness.pids(), "nginx and its exporter to end")

    profile = pprof.read(output)
    assert_roots_are_reached(profile.cpu_by(lambda sample: sample.stack[::-1]))
    serving = {s.labels["pid"] for s in profile.samples if "ngx_http_core_run_phases" in s.stack}
    assert len(serving) == 2


GO = """
package main

// static void in_c(void) { for (volatile long i = 0; i < 100000; i++); }
import "C"
import ("fmt"; "io"; "runtime"; "runtime/pprof"; "sync"; "time")

//go:noinline
func spin() (sum int) { for i := 0; i < 1000000; i++ { sum += i % 7 }; return }

func main() {
    var group sync.WaitGroup
    pprof.StartCPUProfile(io.Discard)
    for i := 0; i < 4; i++ {
        group.Add(1)
        go func() {
            for j := 0; j < 150; j++ { spin(); C.in_c(); time.Sleep(1) }
            group.Done()
        }()
    }
    runtime.GC()
    group.Wait()
    pprof.StopCPUProfile()
    fmt.Println("done")
}
"""
JAVA = """
public class Work {
    public static void main(String[] arguments) throws Exception {
        Runnable work = () -> {
            String[] holes = new String[64];
            for (int i = 0; i < 3_000_000; i++) {
                try { holes[i % 64].length(); }
                catch (NullPointerException e) { holes[i % 63] = "x" + i; }
            }
        };
        Thread other = new Thread(work);
        other.start(); work.run(); other.join();
        System.out.println("done");
    }
}
"""
NODE = """
const start = process.cpuUsage();
while (process.cpuUsage(start).user < 500000) JSON.parse(JSON.stringify([...Array(9999).keys()]));
setTimeout(() => console.log("done"), 10);
"""


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return shutil.which(program)


def test_a_go_host_that_also_profiles_itself(harness):
    (harness.folder / "main.go").write_text(GO)
    subprocess.run(
        [require("go"), "build", "-o", "host", "main.go"], cwd=harness.folder, check=True
    )
    result = harness.profile(["./host"], FAST)
    assert result.stdout == "done\n"
    assert result.folded.share("main.spin") > 0.3


def test_a_jvm_host(harness):
    (harness.folder / "Work.java").write_text(JAVA)
    result = harness.profile([require("java"), "-XX:-UsePerfData", "Work.java"], FAST)
    assert result.stdout == "done\n"
    assert result.folded.share("[unsampled]") < 0.3


def test_a_node_host(harness):
    result = profile_with_labels(harness, [require("node"), "-e", NODE], FAST)
    assert result.stdout == "done\n"
    assert any("JsonStringif" in name for name in result.profile.function_names())

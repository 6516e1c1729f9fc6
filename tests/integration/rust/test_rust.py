"""The Rust crate, in real programs. One file, so that cargo builds them once."""

import base64
import os
import re
import shutil
import subprocess
import uuid

import pprof
import processes
import pytest
import sdk_labels
import spans
from harness import ASAN_RUNTIME, BUILD, EXPORTER, RINGPROF, SOURCE
from hosts import MS, about_ms, reported
from real_pyroscope import SERVER, flame_graph, needs_server
from receiver import Receiver

CRATE = SOURCE / "collector/bindings/rust"
PROGRAMS = BUILD / "cargo/debug"
SCENARIOS = PROGRAMS / "scenarios"
STRESS_SECONDS = os.environ.get("RINGPROF_STRESS_SECONDS", "1")

pytestmark = [
    pytest.mark.skipif(bool(ASAN_RUNTIME), reason="a sanitized library needs a sanitized program"),
    pytest.mark.skipif(
        not shutil.which("cargo"), reason="there is no cargo: tools/dev/install-rust"
    ),
]


def cargo(folder, *arguments, check=True, **variables):
    command = [SOURCE / "tools/dev/cargo", BUILD, *map(str, arguments)]
    env = {**os.environ, **variables}
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module", autouse=True)
def programs():
    cargo(SOURCE / "tests/workloads/rust", "build")


@pytest.fixture(autouse=True)
def exporter_on_path(harness):
    harness.env["PATH"] += f":{EXPORTER.parent}"


def profile(harness, *arguments):
    result = harness.run([SCENARIOS, *arguments], env={"RINGPROF_OUTPUT": "out.pb.gz"})
    assert result.stderr == ""
    return reported(result.stdout), pprof.read(harness.folder / "out.pb.gz").samples


def under(samples, function):
    return [s for s in samples if any(name.split("::")[-1] == function for name in s.stack)]


def total(samples, sample_type="cpu"):
    return sum(sample.values.get(sample_type, 0) for sample in samples)


def labels(samples, *keys):
    return {tuple(sample.labels.get(key) for key in keys) for sample in samples}


def test_a_tokio_programs_split_is_right_by_function_and_by_tag(harness):
    spent, samples = profile(harness, "split")
    for route in ("checkout", "search"):
        share = sum(ns for name, ns in spent.items() if route in name) / sum(spent.values())
        tagged = [sample for sample in samples if sample.labels.get("route") == route]
        assert total(under(samples, route)) / total(samples) == pytest.approx(share, abs=0.03)
        assert total(tagged) / total(samples) == pytest.approx(share, abs=0.03)
        assert labels(under(samples, route), "route") == {(route,)}


def test_requests_and_spans_follow_their_futures(harness):
    harness.run([SCENARIOS, "requests"], env={"RINGPROF_OUTPUT": "run.rcap"})
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    found = spans.by_route(harness, "run.rcap")
    cpu_ms = {"/works": 100, "/waits": 0, "/traced": 160, "/scoped": 100, "/cancelled": 0}

    assert set(found) == set(cpu_ms) and found["/traced"]["id"] == "ab" * 8
    for route, span in found.items():
        assert span["cpu_ns"] == about_ms(cpu_ms[route]) and not span["open"], route
    assert found["/cancelled"]["duration_ns"] > found["/scoped"]["duration_ns"] > 100 * MS


def test_no_sample_is_under_a_wrong_tag_as_tasks_switch_spawn_and_are_cancelled(harness):
    _, samples = profile(harness, "switching")
    expected = {
        "under_red": ("red", "large", None),
        "under_blue": ("blue", None, "ab" * 8),
        "under_child": ("blue", "small", "ab" * 8),
        "under_held": ("held", None, None),
        "under_dropped": ("cancelled", None, None),
        "under_none": (None, None, None),
    }
    for function, tags in expected.items():
        assert labels(under(samples, function), "colour", "size", "span_id") == {tags}, function


def test_forked_workers_are_each_there_with_their_tags(harness):
    samples = under(profile(harness, "forked")[1], "in_worker")
    assert len(labels(samples, "pid")) == len(labels(samples, "pid", "worker")) == 3
    for worker in "012":
        own = [sample for sample in samples if sample.labels["worker"] == worker]
        assert total(own) == about_ms(150)
        assert labels(own, "pool") == {("web",)}


def test_threads_are_tagged_from_inside_and_outside(harness):
    _, samples = profile(harness, "thread_tags")
    steps = {"first": "given", "second": None, "third": "own", "fourth": "carried"}
    for step, job in steps.items():
        assert labels(under(samples, f"{step}_step"), "job") == {(job,)}


def test_the_builders_options_reach_the_server_as_written(harness):
    headers = {
        "Authorization": "Basic " + base64.b64encode(b'user: "pass, word" ').decode(),
        "X-Scope-OrgID": "team",
        "X-Extra": 'a=b, "c"',
    }
    with Receiver(required_headers=headers) as receiver:
        result = harness.run([SCENARIOS, "options", receiver.url, "60s"])
        samples = under(receiver.samples, "renamed")
    assert result.stderr.count("\n") == 1
    assert result.stderr.endswith(": a tag was left out: a tag's key must have 1 to 128 bytes\n")
    assert reported(result.stdout)["flushed"] == "true"
    assert total(samples) == about_ms(200) and len(receiver.pushes) > 1
    assert labels(samples, "service_name", "note", "version", "long", "odd", "pid") == {
        ("scenarios", 'a=b,c "d" \\ é', "1.2", "é" * 254 + "...", "a\ufffdb", None)
    }


@sdk_labels.each_choice
def test_label_names_are_sent_as_given_by_default(harness, variable, option, name):
    with Receiver() as receiver:
        variables = {"RINGPROF_SERVER": receiver.url, "RINGPROF_LABEL_NAMES": variable}
        assert harness.run([SCENARIOS, "sdk_labels", option], env=variables).stderr == ""
    added = {
        "process.runtime.name": "rust",
        "otel.scope.name": "com.grafana.pyroscope/rust",
        "otel.scope.version": "2.1.1",
    }
    sdk_labels.check(receiver.samples, name, added)
    labels = {key.replace("_", "."): value for key, value in receiver.samples[0].labels.items()}
    assert re.match(r"rustc 1\.\d+\.\d+", labels["process.runtime.version"])


def test_a_tag_with_a_longer_name_hides_no_added_label(harness):
    tags = {"parent.process.runtime.name": "x"}
    sdk_labels.check_room(harness, [SCENARIOS, "sdk_labels", ""], {}, tags)


def test_a_server_that_is_down_fails_the_flush_but_not_the_stop(harness):
    with Receiver(listening=False) as receiver:
        result = harness.run([SCENARIOS, "options", receiver.url, "100ms"])
    assert reported(result.stdout)["flushed"] == "false"


def test_an_agent_can_restart_and_conflicting_agents_are_refused(harness):
    with Receiver() as receiver:
        said = reported(
            harness.run([SCENARIOS, "lifetimes"], env={"RINGPROF_SERVER": receiver.url}).stdout
        )
    steps = ("first", "second", "third", "fourth")
    assert [bool(under(receiver.samples, f"{step}_step")) for step in steps] == [1, 0, 1, 0]
    assert "a different `tags`" in said["other_tags"]
    assert "disagree on `rate`: 1000 and 100" in said["other_rate"]
    assert "explode" in said["bad_rule"]


def test_wall_time_shows_a_sleep_and_a_tag_that_was_given_during_it(harness):
    samples = under(profile(harness, "wall")[1], "wait_for_database")
    assert total(samples, "wall") > 400 * MS
    assert labels(samples, "job") == {(None,), ("late",)}


@pytest.mark.parametrize("over_hooks", [False, True])
def test_the_heap_profile_and_the_counters_are_exact(harness, over_hooks):
    flags = ["--profile", "heap", "--heap-interval", 1, "-o", "out.pb.gz"]
    if over_hooks:
        counters = reported(harness.ringprof("run", *flags, "--", SCENARIOS, "heap").stdout)
        samples = pprof.read(harness.folder / "out.pb.gz").samples
    else:
        counters, samples = profile(harness, "heap")
    kinds = ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
    expected = {
        "keep_blocks": [100, 100_000, 100, 100_000],
        "free_blocks": [50, 15_000, 0, 0],
        "grow_block": [2, 70_010, 1, 70_000],
    }
    for function, values in expected.items():
        own = under(samples, function)
        assert [total(own, kind) for kind in kinds] == values
        assert labels(own, "owner") == {("cache",)}
        assert {sample.stack[0].split("::")[-1] for sample in own} == {function}
    assert counters == {
        "allocations": 152,
        "allocated_bytes": 185_010,
        "frees": 51,
        "live_bytes": 170_000,
    }


def jemalloc_conf(text):
    """Sets both variables: Debian's jemalloc reads the first, whatever its symbols' prefix."""
    return {"MALLOC_CONF": text, "_RJEM_MALLOC_CONF": text}


def test_jemalloc_and_cpu_agents_run_side_by_side(harness):
    with Receiver() as receiver:
        env = {"RINGPROF_SERVER": receiver.url, **jemalloc_conf("prof:true,lg_prof_sample:10")}
        harness.run([PROGRAMS / "jemalloc"], env=env)
    assert total(under(receiver.samples, "compute")) > 0
    last = max(
        (p for p in receiver.pushes if p.labels["__name__"] == "memory"),
        key=lambda p: p.profile.time_nanos,
    )
    kept = total(under(last.samples, "keep_blocks"), "inuse_space")
    assert kept == pytest.approx(200 * 64 * 1024, rel=0.02)
    assert total(under(last.samples, "free_blocks"), "inuse_space") == 0


def test_a_jemalloc_whose_profiler_is_off_is_refused_with_advice(harness):
    result = harness.run([PROGRAMS / "jemalloc"], check=False)
    assert result.returncode == 1 and "_RJEM_MALLOC_CONF=prof:true" in result.stderr


def test_panics_threads_forks_restarts_and_an_exit_without_shutdown(harness):
    with Receiver() as receiver:
        env = {"RINGPROF_SERVER": receiver.url}
        harness.run(
            [SCENARIOS, "stress", STRESS_SECONDS], env=env, timeout=float(STRESS_SECONDS) + 120
        )
        processes.wait_until(lambda: not harness.pids(), "the exporters to end")
    samples = receiver.samples
    assert total(under(samples, "before_exit")) > 100 * MS
    assert labels(under(samples, "after_panic"), "depth", "task", "brief") == {(None,) * 3}
    assert labels(under(samples, "before_exit"), "depth", "task", "brief") == {(None,) * 3}


def test_the_manuals_tokio_example(harness):
    harness.run([PROGRAMS / "tagged_tasks"])
    for file in ("shop.pb.gz", "shop.heap.pb.gz"):
        samples = pprof.read(harness.folder / file).samples
        rendering = [s for s in samples if s.labels.get("step") == "render"]
        assert labels(rendering, "route") == {("/search",), ("/checkout",)}


def test_a_missing_exporter_is_explained_and_cargo_run_finds_the_checkouts(harness):
    env = {"PATH": "/nowhere", "RINGPROF_OUTPUT": "out.folded"}
    error = harness.run([SCENARIOS, "wall"], env=env, check=False).stderr
    assert "can't find ringprof-exporter" in error and "cargo install" in error

    as_cargo_run = harness.run(
        [SCENARIOS, "wall"], env={**env, "CARGO_MANIFEST_DIR": "."}, check=False
    )
    assert (as_cargo_run.returncode == 0) == (SOURCE / "build/exporter" / EXPORTER.name).exists()


def test_the_crate_has_the_projects_version(harness):
    version = re.search(r'^version = "(.*)"', (CRATE / "Cargo.toml").read_text(), re.M)[1]
    assert version in harness.run([RINGPROF, "--version"]).stdout.split()


def not_source(folder, names):
    generated = [name for name in names if os.path.exists(f"{folder}/{name}/build.ninja")]
    return [*generated, ".git", "target", "__pycache__"]


@pytest.fixture(scope="module")
def project():
    """A project written for the pyroscope crate, with one line changed. It builds the collector."""
    folder = BUILD / "cargo/switched"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(SOURCE, folder / "origin", ignore=not_source)
    # Fixed authors and dates give the same commit each time, so cargo can reuse its last build.
    who = {"NAME": "test", "EMAIL": "test@example.invalid", "DATE": "2001-01-01T00:00:00Z"}
    env = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
    for command in ("init", "add .", "commit -m all"):
        subprocess.run(
            ["git", *command.split()],
            cwd=folder / "origin",
            env={"PATH": os.environ["PATH"], **env},
            check=True,
            capture_output=True,
        )

    (folder / "src").mkdir()
    shutil.copy(SOURCE / "docs/examples/switched.rs", folder / "src/main.rs")
    (folder / "Cargo.toml").write_text(f"""
        [package]
        name = "switched"
        edition = "2021"

        [dependencies]
        pyroscope.package = "ringprof"
        pyroscope.git = "{(folder / "origin").as_uri()}"
        pyroscope.features = ["backend-pprof-rs"]

        [profile.dev]
        incremental = false
    """)
    cargo(folder, "build", RINGPROF_LIB_DIR="")
    return folder


def test_as_a_git_dependency_it_runs_the_pyroscope_crates_program(harness, project):
    assert "libringprof" not in harness.run(["readelf", "-d", PROGRAMS / "switched"]).stdout
    with Receiver() as receiver:
        harness.run([PROGRAMS / "switched", receiver.url, "shop"])
    samples = under(receiver.samples, "price_basket")
    assert total(samples) > 0.7 * receiver.total()
    assert labels(samples, "service_name", "region", "route", "role") == {
        ("shop", "eu", "/checkout", "main")
    }


def test_cargo_installs_the_exporter(harness, project):
    """Reuses the Meson build. Set RINGPROF_BUILD_DIR to an empty string to build from scratch."""
    build = os.environ.get("RINGPROF_BUILD_DIR", str(BUILD))
    source = ["--git", (project / "origin").as_uri(), EXPORTER.name]
    cargo(
        project, "install", "--debug", "--root", harness.folder, *source, RINGPROF_BUILD_DIR=build
    )
    with Receiver() as receiver:
        harness.run(
            [PROGRAMS / "switched", receiver.url, "shop"], env={"PATH": harness.folder / "bin"}
        )
    assert under(receiver.samples, "price_basket")


def test_a_report_callback_does_not_compile_and_names_the_rules(project):
    source = (project / "src/main.rs").read_text()
    (project / "examples").mkdir()
    (project / "examples/callback.rs").write_text(
        source.replace(".build()", ".func(|report: ()| report).build()")
    )
    result = cargo(project, "build", "--example", "callback", check=False, RINGPROF_LIB_DIR="")
    assert result.returncode != 0 and "by stack rules" in result.stderr


@needs_server
def test_the_pyroscope_crates_program_reaches_a_real_pyroscope(harness, project):
    app = f"ringprof-test-{uuid.uuid4().hex}"
    harness.run([PROGRAMS / "switched", SERVER, app])
    processes.wait_until(
        lambda: "switched::price_basket" in flame_graph(app, route="/checkout", region="eu")[1],
        "the profile",
        240,
    )

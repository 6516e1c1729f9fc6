"""Ruby frames, wherever ringprof is installed."""

import json

import pprof
import processes
import pytest
from harness import BUILD, slow
from hosts import about_ms
from rubies import LIBRARY, PROGRAMS, each_ruby, first_ruby  # noqa: F401

WORK = f"-r{PROGRAMS / 'work.rb'}"


def install(harness, folder):
    root = harness.folder / folder
    harness.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root])
    return next(root.glob("**/bin/ringprof"))


def check_frames_and_load_path(harness, ruby, command, flags):
    program = [ruby.path, "-w", *flags, WORK, "-e", "spin(60); p $LOAD_PATH"]
    run = [command, "run", "-q", "-o", "a.pb.gz", "--", "env", "RUBYLIB=/mine", "RUBYOPT=-W1"]
    result = harness.run([*run, *program])
    unprofiled = harness.run(program, env={"RUBYLIB": "/mine"})
    assert (result.stdout, result.stderr) == (unprofiled.stdout, "")
    assert pprof.read(harness.folder / "a.pb.gz").cpu_under("Object#spin") == about_ms(60)


@pytest.mark.parametrize("folder", ["with a blank", "with:colon", "with\ta tab:and a colon"])
def test_a_folder_that_the_variables_cannot_quote(harness, any_ruby, folder):
    check_frames_and_load_path(harness, any_ruby, install(harness, folder), [])


@slow
def test_a_folder_with_a_blank_works_with_each_version_and_without_rubygems(harness, ruby):
    command = install(harness, "with a blank")
    for flags in ([], ["--disable-gems"], ["--disable=rubyopt"]):
        check_frames_and_load_path(harness, ruby, command, flags)


def test_a_ruby_that_starts_after_the_session_still_runs(harness, any_ruby):
    """A daemon may start one, after `ringprof run` has removed the symlinks that it made."""
    show = [any_ruby.path, "-rjson", "-e", "print ENV.slice('RUBYOPT', 'RUBYLIB').to_json"]
    result = harness.run([install(harness, "a blank:a colon"), "run", "-q", "--", *show])
    later = harness.run([any_ruby.path, "-e", "print 'ran'"], env=json.loads(result.stdout))
    assert (later.stdout, later.stderr) == ("ran", "")


def test_the_gem_follows_subprocesses_from_a_folder_with_a_blank(harness, any_ruby):
    command = install(harness, "with a blank")
    (boot,) = command.parents[1].glob("**/ringprof_boot.rb")
    extension = boot.with_name(f"ringprof_{any_ruby.version.replace('.', '_')}.so")
    script = f"""
        require '{extension}'
        require 'ringprof'
        2.times {{ Ringprof.configure {{ |c| c.detect_subprocesses = true }} }}
        system('{any_ruby.path}', '{WORK}', '-e', 'spin(60)') or abort
    """
    variables = {"RINGPROF_OUTPUT": "a.pb.gz", "RINGPROF_TAGS": "zone=eu"}
    variables["RINGPROF_EXPORTER"] = command.with_name("ringprof-exporter")
    assert harness.run([any_ruby.path, f"-I{LIBRARY}", "-e", script], env=variables).stderr == ""
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")
    samples = [
        s for s in pprof.read(harness.folder / "a.pb.gz").samples if "Object#spin" in s.stack
    ]
    assert sum(sample.cpu for sample in samples) == about_ms(60)
    assert {(s.labels["zone"], s.labels["process.runtime.name"]) for s in samples} == {
        ("eu", "ruby")
    }

"""What samples of a Ruby program show, in each version."""

import os
import shutil
import signal

import captures
import pprof
import pytest
from harness import BUILD, LIBRARY, RINGPROF, workload
from hosts import about_ms, contains_in_order, profile_with_labels, reported, stacks_through
from rubies import BINDING, PROGRAMS, each_ruby, first_ruby, require_gems  # noqa: F401
from sidecars import sidecar_fixture  # noqa: F401

UNREAD = "[ruby stack not readable]"


def line_of(name, text):
    lines = (PROGRAMS / name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_known_split_with_lines_gc_and_native_leaves(harness, ruby):
    command = [ruby.path, "--disable-gems", PROGRAMS / "split.rb"]
    result = profile_with_labels(harness, command, ["-q", "--rate", 250, "-o", "split.rcap"])
    profile, truth = result.profile, reported(result.stdout)
    assert result.stderr == ""
    total = sum(profile.cpu_under(method) for method in truth)
    for method, cpu_ns in truth.items():
        share = profile.cpu_under(method) / total
        assert share == pytest.approx(cpu_ns / sum(truth.values()), abs=0.03), method

    def under(method):
        return [sample for sample in profile.samples if method in sample.stack]

    def part(samples, condition):
        return sum(s.cpu for s in samples if condition(s)) / sum(s.cpu for s in samples)

    hottest = max(under("Shop::Cart#total"), key=lambda sample: sample.cpu)
    assert [(frame.function, frame.file, frame.line) for frame in hottest.frames] == [
        (function, str(PROGRAMS / name), line_of(name, text))
        for function, name, text in [
            ("Object#count_to", "work.rb", "the hot line"),
            ("Object#spin", "work.rb", "def spin"),
            ("Object#for_ms", "work.rb", "yield until"),
            ("Object#spin", "work.rb", "def spin"),
            ("Shop::Cart#total", "split.rb", "def total"),
            ("<main>", "split.rb", "new.total"),
        ]
    ]
    assert part(under("Shop::Cart.sweep"), lambda sample: sample.stack[0] == "(gc)") > 0.85
    assert part(under("Shop::Cart#total"), lambda sample: "(gc)" in sample.stack) < 0.1
    in_zlib = ("deflate", "Zlib::Deflate.deflate", "Shop::Cart.pack")
    assert part(under("Shop::Cart.pack"), lambda s: contains_in_order(s.stack, *in_zlib)) > 0.8
    assert not any("rb_vm_exec" in sample.stack for sample in under("<main>"))

    replayed = captures.replay(harness, "split.rcap")
    assert all(replayed.inclusive_ns(method) == profile.cpu_under(method) for method in truth)


def test_native_threads_and_ruby_subprocesses(harness, ruby):
    child = f"{ruby.path} --disable-gems -r{PROGRAMS}/work.rb -e 'def child = spin(60); child'"
    script = f"require '{workload('ruby/native_thread.so')}'; system(%({child})) or abort"
    folded = harness.profile([ruby.path, "--disable-gems", "-e", script]).folded
    assert not any("<main>" in stack for stack in stacks_through(folded, "native_main"))
    assert folded.inclusive_ns("native_main") == about_ms(100)
    stack = stacks_through(folded, "spin_in_c")
    assert any(contains_in_order(each, "<main>", "Kernel#require", "spin_in_c") for each in stack)
    assert folded.inclusive_ns("Object#child") == about_ms(60)


def test_a_killed_program_keeps_its_names_for_a_sidecar_and_for_replay(harness, sidecar, ruby):
    script = ruby.script("def doomed = spin(80); doomed; Process.kill(:KILL, $$)")
    run = harness.ringprof("run", "--sidecar", sidecar.path, "--", *script, check=False)
    assert run.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    (ring,) = sidecar.rings()
    assert captures.replay(harness, ring).inclusive_ns("Object#doomed") == about_ms(80)
    sidecar.serve()
    sidecar.flush()
    assert sidecar.finish().cpu_under("Object#doomed") == about_ms(80)


def test_blocked_threads_show_their_ruby_frames_and_tags(harness, ruby):
    command = ruby.command(PROGRAMS / "blocked.rb")
    result = harness.run(command, env={"RINGPROF_OUTPUT": "out.pb.gz"})
    assert pprof.read(harness.folder / "out.pb.gz").total("cpu") > 0
    samples = pprof.read(harness.folder / "out.wall.pb.gz").samples
    doze_ns = reported(result.stdout)["doze_ns"]
    for method, caller, job in [
        ("Kernel#sleep", "Object#doze", None),
        ("IO#read", "Object#wait_on_pipe", "pipe"),
        ("Thread::Queue#pop", "Object#wait_early", None),
    ]:
        found = [sample for sample in samples if contains_in_order(sample.stack, method, caller)]
        assert sum(sample.values["wall"] for sample in found) > doze_ns / 2, caller
        assert {sample.labels.get("job") for sample in found} == {job}


def test_malloc_samples_have_ruby_frames(harness, ruby):
    script = ruby.script("def hoard = Array.new(40) { 'x' * 2_000_000 }; hoard")
    # At this interval no block of that size is missed.
    flags = ["--profile", "heap", "--heap-interval", "32KiB"]
    samples = profile_with_labels(harness, script, flags).profile.samples
    ours = [s for s in samples if contains_in_order(s.stack, "String#*", "Object#hoard", "<main>")]
    assert sum(sample.values["alloc_space"] for sample in ours) == pytest.approx(80e6, rel=0.01)


def test_a_read_that_faults_is_survived_by_every_kind_of_sample(harness, ruby):
    script = f"def broken = require('{workload('ruby/broken_frame.so')}'); broken; print 'well'"
    command = [ruby.path, "--disable-gems", "-e", script]
    result = profile_with_labels(harness, command, ["--profile", "cpu,heap,wall"])
    assert result.stdout == "well"
    assert result.profile.cpu_under("Object#broken") == about_ms(100)
    assert result.profile.cpu_under("spin_in_c") == 0  # so the stack came from a safe point
    for kind, sample_type, least in [("heap", "alloc_space", 60e6), ("wall", "wall", 100e6)]:
        samples = pprof.read(harness.folder / f"labelled.{kind}.pb.gz").samples
        assert sum(s.values[sample_type] for s in samples if UNREAD in s.stack) > least


def test_stacks_come_from_safe_points_when_sigsegv_is_taken_over(harness, ruby):
    reporter = workload("ruby/crash_reporter.so")
    script = ruby.script(f"require '{reporter}'; def late = spin(120); late")
    folded = harness.profile(script).folded
    assert folded.inclusive_ns("Object#late") == about_ms(120)
    assert UNREAD not in folded.functions


def test_compaction_shows_as_gc_under_its_caller(harness, ruby):
    script = ruby.script("def squeeze = for_ms(120) { GC.compact }; squeeze")
    folded = harness.profile(script).folded
    in_gc = sum(n for stack, n in folded.stacks.items() if {"Object#squeeze", "(gc)"} <= set(stack))
    assert in_gc > 0.6 * folded.inclusive_ns("Object#squeeze") > 0
    assert UNREAD not in folded.functions


def test_c_methods_are_named_without_locks_beside_ractors(harness, ruby):
    script = """
        print Ringprof::Native.lookups_lock?, ' '
        Ractor.new { sleep }
        print Ringprof::Native.lookups_lock?
        for_ms(100) { 7**30_000 }
    """
    result = harness.profile(ruby.script(script))
    folded = result.folded
    assert result.stdout == "false true"
    assert any(function.endswith("**") for function in folded.functions), folded
    assert "[unknown]" not in folded.functions


@pytest.mark.parametrize("loaded_by", ["run", "gem"])
def test_no_thread_keeps_the_signal_stack_that_ruby_frees(harness, ruby, loaded_by):
    probe = f"load '{PROGRAMS}/signal_stacks.rb'"
    helper = [workload("ruby/signal_stack.so")]
    if loaded_by == "run":  # even without the binding
        result = harness.profile([ruby.path, "--disable=gems,rubyopt", "-e", probe, *helper])
    else:
        result = harness.run(
            ruby.command("-e", probe, *helper), env={"RINGPROF_OUTPUT": "a.folded"}
        )
    assert result.stdout.split() == [str(80 << 10)] * 3


def test_a_signal_handler_may_last_for_several_sampling_periods(harness, ruby):
    script = "require ARGV[0]; print 'done'"
    result = harness.profile(ruby.command("-e", script, workload("ruby/long_handler.so")))
    assert result.stdout == "done"


def test_a_real_crash_still_gets_rubys_report(harness, any_ruby):
    script = any_ruby.script(
        "Process.setrlimit(:CORE, 0); spin(30); Process.kill(:SEGV, $$); sleep"
    )
    result = harness.profile(script, check=False)
    assert result.returncode != 0 and "[BUG] Segmentation fault" in result.stderr


def test_a_deep_stack_keeps_its_leaf(harness, any_ruby):
    script = any_ruby.script("def down(n) = n.zero? ? spin(60) : down(n - 1); down(3000)")
    folded = harness.profile(script, ["--depth", 1000]).folded
    assert {stack[0] for stack in stacks_through(folded, "Object#count_to")} == {"[truncated]"}


def test_native_frames_can_be_left_out(harness, any_ruby):
    script = ["--disable-gems", "-e", f"require '{workload('ruby/native_thread.so')}'"]
    folded = harness.profile([any_ruby.path, *script], ["--no-native-frames"]).folded
    assert folded.inclusive_ns("Kernel#require") == about_ms(100)
    assert not any("spin_in_c" in stack for stack in stacks_through(folded, "<main>"))


def test_under_bundler(harness, any_ruby):
    require_gems(any_ruby, "bundler")
    (harness.folder / "Gemfile").write_text("")
    bundle = [any_ruby.path, "-e", "load Gem.bin_path('bundler', 'bundle')", "exec"]
    script = any_ruby.script(
        "defined?(Bundler) or abort; def bundled = spin(60); bundled", gems=True
    )
    assert harness.profile([*bundle, *script]).folded.inclusive_ns("Object#bundled") == about_ms(60)


@pytest.mark.parametrize(
    ("name", "flags", "is_read"),
    [
        ("ruby", ["--disable=gems,rubyopt"], False),
        ("ruby", ["-I", "lib", "--disable", "all"], False),
        ("ruby", ["--disable-gems", "-I", "all"], True),
        ("editor", ["--disable-all"], False),
        ("editor", ["--disable-gems"], True),
    ],
)
def test_a_replaced_rubyopt_is_restored_and_an_ignored_one_is_reported(
    harness, any_ruby, name, flags, is_read
):
    (harness.folder / name).symlink_to(any_ruby.path)
    script = [f"-r{PROGRAMS / 'work.rb'}", "-e", "def mended = spin(40); mended"]
    result = harness.profile(["env", "RUBYOPT=-W0", f"./{name}", *flags, *script], ["-q"])
    assert result.stderr.count(f"native frames only for {name}") == (not is_read)
    assert ("Object#mended" in result.folded.functions) == is_read


def test_a_version_without_an_extension_gets_a_warning(harness, any_ruby):
    tree = harness.folder / "build"
    for path in (RINGPROF, LIBRARY, LIBRARY.with_suffix(".so.0"), BINDING / "ringprof_boot.rb"):
        (tree / path.parent.relative_to(BUILD)).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tree / path.relative_to(BUILD))
    os.symlink(BUILD / "exporter", tree / "exporter")
    command = [tree / "tools/ringprof", "run", "-q", "-o", "a.pb.gz", "--"]
    result = harness.run([*command, *any_ruby.script("spin(60); print 'ran'")])
    assert result.stdout == "ran"
    assert "shows native frames only" in result.stderr and "-Drubies" in result.stderr
    assert pprof.read(harness.folder / "a.pb.gz").cpu_under("ruby_run_node") == about_ms(60)

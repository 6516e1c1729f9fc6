"""The calls of the gem, from the source tree."""

import base64
import shutil
import sys
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor

import pprof
import processes
import pytest
from harness import SOURCE
from hosts import about_ms, profile_with_labels, reported
from real_pyroscope import SERVER, flame_graph, needs_server
from receiver import Receiver
from rubies import PROGRAMS, each_ruby, first_ruby, require_gems  # noqa: F401


def run(harness, ruby, text, **options):
    return harness.run(ruby.script(f"require 'ringprof'\n{text}"), **options)


def wait_for_exporters(harness):
    processes.wait_until(lambda: not harness.pids(), "the exporter to end")


def run_to_file(harness, ruby, text, **variables):
    result = run(harness, ruby, text, env={"RINGPROF_OUTPUT": "gem.pb.gz", **variables})
    wait_for_exporters(harness)
    result.profile = pprof.read(harness.folder / "gem.pb.gz")
    return result


def labels_under(samples, method, key):
    return {sample.labels.get(key) for sample in samples if method in sample.stack}


def test_forked_workers_and_a_daemon_ship_without_shutdown(harness, ruby):
    with Receiver() as server:
        script = f"""
            setup = proc {{ |c| c.server_address = '{server.url}'; c.report_pid = true }}
            Pyroscope.configure(&setup) or abort
            def first = spin(60)
            def second = spin(60)
            def daemon = spin(60)
            first
            report 'first', fork {{ first; exit! }}
            report 'second', fork {{ Pyroscope.configure(&setup) or abort; second }}
            Process.waitall
            report 'parent', $$
            Process.daemon(true, true)
            report 'daemon', $$
            daemon
        """
        pids = {k: str(v) for k, v in reported(run(harness, ruby, script).stdout).items()}
        wait_for_exporters(harness)
        samples = server.samples
    assert labels_under(samples, "Object#first", "pid") == {pids["parent"], pids["first"]}
    for name in ("second", "daemon"):
        assert labels_under(samples, f"Object#{name}", "pid") == {pids[name]}
        assert sum(s.cpu for s in samples if f"Object#{name}" in s.stack) == about_ms(60)


def test_every_field_of_the_official_gem(harness, any_ruby):
    headers = {
        "Authorization": "Basic " + base64.b64encode(b"me:pass word").decode(),
        "X-Scope-OrgID": "team",
        "X-Extra": "a, b=c",
    }
    with Receiver(required_headers=headers) as server:
        script = f"""
            started = Pyroscope.configure do |c|
              c.application_name = 'loses'
              c.app_name = 'wins'
              c.server_address = '{server.url}'
              c.basic_auth_username = 'me'
              c.basic_auth_password = 'pass word'
              c.tenant_id = 'team'
              c.http_headers = {{ 'X-Extra' => 'a, b=c' }}
              c.tags = {{ region: :eu, 'odd' => %(a,b="c"\\\\ é), 'number' => 7 }}
              c.sample_rate = 200
              c.log_level = 'warn'
              c.oncpu = c.report_pid = c.report_thread_id = true
              c.compression = 'gzip'
              c.report_encoding = 'pprof'
              c.autoinstrument_rails = false
            end
            def tagged = spin(50)
            def by_hand = spin(50)
            value = Pyroscope.tag_wrapper('region' => 'us') {{ tagged && Ringprof.current_tags }}
            Pyroscope._add_tags('by' => 'hand')
            by_hand
            Pyroscope._remove_tags('by' => 'hand')
            p [started, value.to_a, Pyroscope.flush, Pyroscope.stop, Pyroscope.shutdown]
            p Pyroscope.current_config
        """
        result = run(harness, any_ruby, script)
        samples = server.samples
        assert {push.profile.period for push in server.pushes} == {5_000_000}
    assert result.stdout.startswith('[true, [["region", "us"]], true, true, false]\n')
    assert "wins" in result.stdout and "pass word" not in result.stdout
    assert result.stderr == ""
    assert labels_under(samples, "Object#tagged", "region") == {"us"}
    labels = next(sample.labels for sample in samples if "Object#by_hand" in sample.stack)
    expected = {"service_name": "wins", "region": "eu", "odd": 'a,b="c"\\ é', "number": "7"}
    assert {**expected, "by": "hand"}.items() <= labels.items()
    assert {"pid", "thread_id"} <= labels.keys()


def test_a_token_a_restart_and_subprocesses(harness, any_ruby):
    child = f"'{any_ruby.path}', '--disable-gems', '-r{PROGRAMS}/work.rb', '-e'"
    with Receiver(required_headers={"Authorization": "Bearer sesame"}) as server:
        script = f"""
            before = ENV.to_h
            {{ 'alone' => nil, 'family' => true }}.each do |name, detect|
              Pyroscope.configure do |c|
                c.application_name = name
                c.server_address = '{server.url}'
                c.auth_token = 'sesame'
                c.detect_subprocesses = detect
              end
              spin(30)
              abort if ENV.to_h.to_s['sesame']
              system({child}, 'def child = spin(60); child') or abort
            end
            Pyroscope.shutdown
            abort unless ENV.to_h == before
        """
        assert run(harness, any_ruby, script).stderr == ""
        assert labels_under(server.samples, "Object#spin", "service_name") == {"alone", "family"}
        assert labels_under(server.samples, "Object#child", "service_name") == {"family"}


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("sample_rate = 'fast'", "rate"),
        ("server_address = 'ftp://x'", "server"),
        ("tags = 'a=b'", "tags must be a Hash"),
        ('application_name = "a\\0b"', "NUL"),
        ("settings = { speed: 1 }", 'no setting named "speed"'),
    ],
)
def test_a_bad_field_is_named_and_the_program_goes_on(harness, any_ruby, field, message):
    script = f"p Ringprof.configure {{ |c| c.{field} }}, Ringprof.tag_wrapper(a: 1) {{ 2 }}"
    result = run(harness, any_ruby, script, env={"RINGPROF_OUTPUT": "never.folded"})
    assert result.stdout == "false\n2\n"
    assert result.stderr.startswith("ringprof: not profiling: ") and message in result.stderr


def test_a_bad_tag_is_dropped_and_the_others_are_kept(harness, any_ruby):
    script = """
        Ringprof.configure
        def odd = spin(30)
        tags = { 'k' * 200 => 1, 'long' => 'é' * 400, wide: 'é'.encode('UTF-16LE'), none: nil }
        2.times { Ringprof.tag_wrapper(tags) { Ringprof.tag_wrapper(nil) { odd } } }
    """
    result = run_to_file(harness, any_ruby, script)
    assert result.stderr.count("\n") == 1
    assert result.stderr.endswith(": a tag was left out: a tag's key must have 1 to 128 bytes\n")
    labels = next(s.labels for s in result.profile.samples if "Object#odd" in s.stack)
    assert (labels["long"], labels["wide"], labels.get("none")) == ("é" * 254 + "...", "é", None)


def test_when_disabled_it_does_nothing(harness, any_ruby):
    script = "p Ringprof.configure, Ringprof.tag_wrapper(a: 1) { Ringprof.current_tags.to_a }"
    result = run(harness, any_ruby, script, env={"RINGPROF_ENABLED": "0"})
    assert (result.stdout, result.stderr) == ('true\n[["a", "1"]]\n', "")
    assert not harness.sessions()


def test_ringprof_run_keeps_its_settings(harness, any_ruby):
    script = """require 'ringprof'
        Ringprof.configure { |c| c.app_name = 'ignored' } && Ringprof.shutdown or abort
        Ringprof.tag_wrapper(job: 'after') { spin(40) }"""
    samples = profile_with_labels(
        harness, any_ruby.script(script), ["--app", "run"]
    ).profile.samples
    assert labels_under(samples, "Object#spin", "job") == {"after"}
    assert labels_under(samples, "Object#spin", "service_name") == {"run"}


def test_the_middleware_bounds_its_routes(harness, any_ruby):
    script = """
        app = Ringprof::Middleware.new(->(env) { [env[:status], {}, Ringprof.current_tags.values] })
        get = lambda do |path, status = 200|
          app.call('REQUEST_METHOD' => 'GET', 'PATH_INFO' => path, status: status)[2]
        end
        puts get['/v2/users/17/a@b.c/3f2504e0-4f89-11d3-9a0c-0305e82c3301.json'], get['/'][1]
        600.times { |i| get["/missing-#{i}", 404] }
        puts get['/new'][1]
        600.times { |i| get["/page-#{i}"] }
        puts get['/newer'][1], get['/new'][1]
        own = Ringprof::Middleware.new(->(_) { [200, {}, Ringprof.current_tags.keys] }, &:itself)
        puts own.call(tenant: 1)[2]
    """
    assert run(harness, any_ruby, script).stdout.split() == [
        *("GET", "/v2/users/:id/:id/:id", "/", "/new", "other", "/new", "tenant")
    ]


def test_the_rbs_signatures_match_the_calls_at_run_time(harness, any_ruby):
    require_gems(any_ruby, "rbs")
    script = """
        require 'rbs/test/setup'
        require 'ringprof'
        Ringprof.configure { |c| c.tags = { a: 1 }; c.sample_rate = 50; c.report_pid = true }
        Ringprof.tag_wrapper({ b: 2 }) { Ringprof.current_tags }
        Ringprof::Middleware.new(->(_) { [200, {}, []] }).call({})
        Ringprof.flush && Ringprof.shutdown && Ringprof.current_config or abort
        begin
          Ringprof._add_tags([])
        rescue RBS::Test::Tester::TypeError
          puts 'checked'
        end
    """
    variables = {
        "RINGPROF_OUTPUT": "a.folded",
        "RBS_TEST_TARGET": "Ringprof,Ringprof::Config,Ringprof::Middleware",
        "RBS_TEST_OPT": f"-I {SOURCE}/collector/bindings/ruby/sig",
    }
    command = any_ruby.script(script, gems=True)
    assert harness.run(command, env=variables).stdout == "checked\n"


@pytest.mark.parametrize("when", ["early", "late"])
def test_rails_actions_are_tagged(harness, any_ruby, when):
    require_gems(any_ruby, "railties", "actionpack")
    command = any_ruby.command(PROGRAMS / "rails_app.rb", when, gems=True)
    assert harness.run(command, env={"RINGPROF_OUTPUT": "rails.pb.gz"}).stdout == "200\n200\n"
    wait_for_exporters(harness)
    samples = pprof.read(harness.folder / "rails.pb.gz").samples
    assert labels_under(samples, "OrdersController#index", "action") == {"orders/index"}
    assert labels_under(samples, "OrdersController#check_login", "action") == {"orders/index"}
    assert labels_under(samples, "ItemsController#show", "action") == {"items/show"}
    assert {s.stack[-1] for s in samples if "ItemsController#show" in s.stack} == {"<main>"}


@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["plain", "preload"])
def test_puma_with_forked_workers(harness, any_ruby, preload):
    require_gems(any_ruby, "puma", "rack")
    flags = ["-w", 2, "-t", "1:1", "-b", "tcp://127.0.0.1:0", *preload, PROGRAMS / "config.ru"]
    start = "$stdout.sync = true; load Gem.bin_path('puma', 'puma')"
    with Receiver() as server:
        command = any_ruby.command("-e", start, "--", *flags, gems=True)
        puma = harness.start(command, env={"RINGPROF_SERVER": server.url})
        url = next(line for line in puma.stdout if "Listening on" in line).split()[-1]
        for _ in range(2):
            assert any("booted" in line for line in puma.stdout)

        def get(path):
            with urllib.request.urlopen(url + path, timeout=60) as answer:
                return answer.read().split()[0].decode()

        served = []
        with ThreadPoolExecutor(4) as pool:
            while min(map(served.count, served), default=0) < 3 or len(set(served)) < 2:
                served += pool.map(get, ["/orders/1", "/orders/22", "/export", "/export"])
                assert len(served) < 400
        puma.terminate()
        puma.communicate()
        wait_for_exporters(harness)
        samples = server.samples
    assert labels_under(samples, "Object#spin", "pid") == set(served)
    assert labels_under(samples, "Shop.serve_order", "route") == {"/orders/:id"}
    assert labels_under(samples, "Shop.stream_rows", "route") == {"/export"}


@needs_server
def test_the_official_usage_reaches_a_real_pyroscope(harness, ruby):
    app = f"ringprof-test-{uuid.uuid4().hex}"
    command = ruby.command(SOURCE / "docs/examples/tagged.rb")
    assert harness.run(command, env={"APP": app, "SERVER": SERVER}).stderr == ""

    def has_checkout():
        _, names = flame_graph(app, region="eu", controller="checkout")
        return "Object#checkout" in names

    processes.wait_until(has_checkout, "the server to show the profile", 240)


@pytest.mark.parametrize("disabled", [0, 1])
def test_the_gems_command_keeps_the_callers_huge_pages(harness, ruby, disabled):
    program = harness.folder / "ringprof/bin/ringprof"
    program.parent.mkdir(parents=True)
    program.symlink_to(shutil.which("grep"))
    arguments = ["THP_enabled", "/proc/self/status"]
    script = SOURCE / "collector/bindings/ruby/exe/ringprof"
    caller = f"""if True:
        import ctypes, subprocess, sys
        assert ctypes.CDLL(None).prctl(41, *map(ctypes.c_ulong, ({disabled}, 0, 0, 0))) == 0
        subprocess.run(sys.argv[1:])
    """
    unprofiled, through_gem = (
        harness.run([sys.executable, "-c", caller, *command, *arguments])
        for command in ([program], ruby.command("-w", f"-I{harness.folder}", script))
    )
    assert (through_gem.stdout, through_gem.stderr) == (unprofiled.stdout, "")

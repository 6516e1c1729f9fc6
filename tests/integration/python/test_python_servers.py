"""Real servers and frameworks, with the route middleware."""

import signal
import socket
import textwrap
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import processes
import pytest
import pythons
from hosts import MS
from pythons import interpreter, labels_in
from receiver import Receiver

pytestmark = pythons.unsanitized


class Server:
    """In `arguments`, {} is replaced by the descriptor of the listening socket."""

    def __init__(self, harness, arguments):
        self.harness = harness
        self.receiver = Receiver()
        env = {**pythons.environment(), "RINGPROF_SERVER": self.receiver.url}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            command = [interpreter(), "-m", *arguments.format(listener.fileno()).split()]
            self.process = harness.start(command, env=env, pass_fds=[listener.fileno()])

    def __enter__(self):
        return self

    def get(self, *paths):
        def get_one(path):
            with urllib.request.urlopen(self.url + path, timeout=60) as answer:
                return answer.read().decode()

        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(get_one, paths))

    def __exit__(self, *_):
        with self.receiver:
            self.process.send_signal(signal.SIGTERM)
            errors = self.process.communicate()[1]
            processes.wait_until(lambda: not self.harness.pids(), "the exporters to end")
        assert "Traceback" not in errors and "ringprof:" not in errors, errors


@pytest.mark.parametrize("flags", ["--preload", "--threads 2"])
def test_gunicorn_with_flask(harness, flags):
    pytest.importorskip("flask")
    with Server(harness, f"gunicorn --bind fd://{{}} --workers 2 {flags} flask_app:app") as server:
        answers = []

        def both_have_worked():
            answers.extend(server.get(*(f"/items/{number}" for number in range(4))))
            return sum(answers.count(pid) >= 3 for pid in set(answers)) == 2

        processes.wait_until(both_have_worked, "both workers to answer")
        assert server.get("/stream/a") == ["done"]
    stored = server.receiver
    assert {str(pid) for pid in labels_in(stored, "item", "pid")} == set(answers)
    assert labels_in(stored, "item", "route") == {"/items/<int:number>"}
    assert labels_in(stored, "item", "method") == {"GET"}
    assert labels_in(stored, "stream.<locals>.parts", "route") == {"/stream/<name>"}


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_uvicorn_with_fastapi_and_numpy(harness, loop):
    pytest.importorskip(loop)
    with Server(harness, f"uvicorn --fd {{}} --loop {loop} fastapi_app:app") as server:
        server.get(
            *(f"/{to}/{i}" for i in range(4) for to in ("turns", "v2/other", "sort", "pool"))
        )
    for function, route in {
        "turns": "/turns/{name}",
        "other_turns": "/v2/other/{name}",
        "sort_numbers": "/sort/{name}",
        "in_pool": "/pool/{name}",
    }.items():
        assert labels_in(server.receiver, function, "route") == {route}
    in_numpy = [
        sample.cpu
        for sample in pythons.samples_in(server.receiver, "sort_numbers")
        if any(f.mapping and "_multiarray_umath" in f.mapping.path for f in sample.frames)
    ]
    assert sum(in_numpy) > 50 * MS


def test_django_by_wsgi_and_asgi_and_requests_that_match_nothing(harness):
    pytest.importorskip("django")
    code = """
        import asyncio, io, django.conf, django.http, flask, ringprof.asgi, ringprof.wsgi
        from django.urls import include, path
        from django.core import asgi, wsgi
        from work import spin
        django.conf.settings.configure(ROOT_URLCONF="__main__", ALLOWED_HOSTS=["*"], SECRET_KEY="k")
        def view(request, number): spin(40); return django.http.HttpResponse()
        def handler404(request, exception): spin(40); return django.http.HttpResponseNotFound()
        urlpatterns = [path("é/", include([path("<int:number>", view)]))]
        def plain(environ, start): spin(40); return []
        def call(app, method, path):
            environ = {"REQUEST_METHOD": method, "PATH_INFO": path.encode().decode("latin-1"),
                       "SERVER_NAME": "a", "SERVER_PORT": "80", "wsgi.input": io.BytesIO(),
                       "wsgi.url_scheme": "http"}
            list(app(environ, lambda *_: None))
        ringprof.configure(sample_rate=250)
        app = ringprof.wsgi.RouteMiddleware(wsgi.get_wsgi_application())
        call(app, "GET", "/é/1")
        call(app, "MADE-UP", "/secret")
        call(ringprof.wsgi.RouteMiddleware(plain, route=lambda environ: "mine"), "PUT", "/x")
        empty = flask.Flask("empty")
        empty.register_error_handler(404, lambda error: spin(40) or "")
        call(ringprof.wsgi.RouteMiddleware(empty), "HEAD", "/secret")
        async def receive(): return {"type": "http.request"}
        async def send(message): pass
        scope = {"type": "http", "method": "POST", "path": "/é/2", "headers": []}
        app = ringprof.asgi.RouteMiddleware(asgi.get_asgi_application())
        asyncio.run(app(scope, receive, send))
    """
    profile = pythons.run_embedded(harness, [interpreter(), "-c", textwrap.dedent(code)]).profile
    assert {
        (s.labels["method"], s.labels["route"]) for s in pythons.samples_in(profile, "spin")
    } == {
        ("GET", "/é/<int:number>"),
        ("POST", "/é/<int:number>"),
        ("other", "unmatched"),
        ("HEAD", "unmatched"),
        ("PUT", "mine"),
    }

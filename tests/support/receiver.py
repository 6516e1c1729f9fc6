"""A strict mock of Pyroscope on loopback.

    with Receiver(script=[Answer(503), RESET]) as receiver:
        ... push to receiver.url ...
        assert receiver.total() > 0

Leaving the block fails the test if any request broke a rule of push_rules.py or otlp_rules.py.
"""

import gzip
import json
import socket
import ssl
import struct
import subprocess
import threading
import time
import zlib
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import otlp_rules
import push_rules

PUSH_PATH = "/push.v1.PusherService/Push"
OTLP_PATH = "/v1development/profiles"


@dataclass
class Answer:
    status: int
    message: str = "scripted failure"  # sent in Pyroscope's JSON form, unless there is a `body`
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None


# The steps of a script, besides an Answer.
ACCEPT = "accept"
STALL = "never answer"
RESET = "reset the connection"
STORE_THEN_RESET = "store the profile, then reset the connection"


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes  # as sent
    client_port: int  # the same for requests on one connection
    arrived: float  # time.monotonic()


class Authority:
    """A throw-away certificate authority, and its certificate for a server."""

    def __init__(self, folder, names="IP:127.0.0.1,DNS:localhost"):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.ca_file = folder / "ca.pem"
        self._issue(folder, "ca")
        self._issue(
            folder,
            "server",
            *("-CA", "ca.pem", "-CAkey", "ca.key"),
            *("-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"),
        )
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(folder / "server.pem", folder / "server.key")

    @staticmethod
    def _issue(folder, name, *options):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(
            [*command.split(), "-subj", f"/CN=test {name}", *files, *options],
            cwd=folder,
            check=True,
            capture_output=True,
        )


class Receiver:
    """`script` says how to answer the first requests, and `otherwise` the rest. A step may also be
    a function that takes the request's first push_rules.Push and returns a step.

    A request without all of `required_headers` gets 401. With `listening=False` connections are
    refused until listen() is called. `tls` is an Authority. With `standard_path` it mocks an
    OpenTelemetry Collector instead, which takes OTLP at that path.
    """

    def __init__(
        self,
        script=(),
        otherwise=ACCEPT,
        prefix="",
        required_headers=(),
        tls=None,
        listening=True,
        standard_path=None,
    ):
        self.script = list(script)
        self.otherwise = otherwise
        self.requests = []
        self.violations = []
        self._is_collector = standard_path is not None
        self._paths = [standard_path] if standard_path else [prefix + PUSH_PATH, prefix + OTLP_PATH]
        self._required_headers = dict(required_headers)
        self._stored = {}
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._server = _Server(self, tls)
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}{prefix}"
        if listening:
            self.listen()

    def listen(self):
        self._server.server_activate()
        self._thread.start()

    def close(self):
        self._closing.set()
        if self._thread.is_alive():
            self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert not self.violations, self.violations

    @property
    def pushes(self):
        """What the server would keep: one push_rules.Push for each series and time."""
        with self._changed:
            return [push for push, _ in self._stored.values()]

    @property
    def samples(self):
        """Of all pushes, with their series' labels."""
        return [sample for push in self.pushes for sample in push.samples]

    def total(self):
        """CPU nanoseconds, with resends counted once."""
        return sum(push.profile.total() for push in self.pushes)

    def wait_for(self, condition, timeout=60):
        """Waits until condition(), which is tried again after every request."""
        with self._changed:
            assert self._changed.wait_for(condition, timeout), (
                f"still waiting after {len(self.requests)} requests; {self.violations}"
            )

    def _decide(self, request):
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            if request.path not in self._paths:
                return Answer(404, "no such path")
            for name, value in self._required_headers.items():
                if request.headers.get_all(name) != [value]:
                    return Answer(401, f"wrong or missing {name}")
            step = self.script.pop(0) if self.script else self.otherwise
            try:
                pushes = _decode(request, self._is_collector)
                step = step(pushes[0]) if callable(step) else step
                if step in (ACCEPT, STORE_THEN_RESET):
                    for push in pushes:
                        self._store(push, request.body)
            except (AssertionError, OSError, EOFError, zlib.error) as error:
                self.violations.append(str(error))
                return Answer(400, str(error))
            return step

    def _store(self, push, body):
        if not push.profile.samples:
            return
        key = (tuple(sorted(push.labels.items())), push.profile.time_nanos)
        key += tuple(push.profile.sample_types)  # each type is a series of its own
        _, first_body = self._stored.setdefault(key, (push, body))
        if first_body != body:
            raise push_rules.Violation(f"two profiles share {key}: the server would keep one")


def _decode(request, is_collector):
    is_otlp = is_collector or request.path.endswith(OTLP_PATH)
    content_type = "application/x-protobuf" if is_otlp else "application/proto"
    if request.headers.get_all("Content-Type") != [content_type]:
        raise push_rules.Violation(f"content type {request.headers.get_all('Content-Type')}")
    if request.headers.get_all("Content-Encoding") != ["gzip"]:
        raise push_rules.Violation("the body is not marked as gzipped")
    if is_collector:
        return otlp_rules.decode_standard(gzip.decompress(request.body))
    return [(otlp_rules if is_otlp else push_rules).decode(gzip.decompress(request.body))]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, receiver, tls):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.receiver = receiver
        self.tls = tls
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def finish_request(self, request, client_address):
        try:
            if self.tls:
                request = self.tls.context.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)
        except OSError:
            pass  # the client went away, or refused our certificate


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        receiver = self.server.receiver
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            self.close_connection = True
            return
        step = receiver._decide(
            Request(self.path, self.headers, body, self.client_address[1], time.monotonic())
        )
        if step == ACCEPT:
            self._answer(Answer(200, headers={"Content-Type": "application/proto"}, body=b""))
        elif isinstance(step, Answer):
            self._answer(step)
        else:
            if step == STALL:
                receiver._closing.wait()
            # Closing with a linger time of 0 sends a reset.
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True

    do_GET = do_POST

    def _answer(self, answer):
        body = answer.body
        if body is None:
            body = json.dumps({"code": "unknown", "message": answer.message}).encode()
        self.send_response(answer.status)
        for name, value in ({"Content-Type": "application/json"} | answer.headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

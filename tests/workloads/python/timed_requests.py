"""Requests through both middlewares, and spans of OpenTelemetry's, that take known times."""

import asyncio
import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace
from typing import Any

import ringprof
from ringprof import asgi, wsgi
from work import spin


def working() -> None:
    spin(20)


async def asgi_app(scope: dict[str, Any], *_: object) -> None:
    for _turn in range(6):
        if scope["path"] == "/works":
            working()
        await asyncio.sleep(0.01)


async def interleave() -> None:
    app = asgi.RouteMiddleware(asgi_app, route=lambda scope: scope["path"])
    scopes = [("http", "/works"), ("http", "/waits"), ("websocket", "/socket")]
    await asyncio.gather(*(app({"type": kind, "path": path}, None, None) for kind, path in scopes))


def wsgi_app(environ: dict[str, Any], _: object) -> Iterator[bytes]:
    def parts() -> Iterator[bytes]:
        spin(100)
        yield b""

    time.sleep(0.03)
    if environ["PATH_INFO"] == "/fails":
        raise ValueError
    return parts()


def stream() -> None:
    app = wsgi.RouteMiddleware(wsgi_app, route=lambda environ: environ["PATH_INFO"])
    with contextlib.suppress(ValueError):
        app({"PATH_INFO": "/fails"}, None)
    with contextlib.closing(app({"PATH_INFO": "/streams"}, None)) as body:
        list(body)


@dataclass(eq=False)
class Span:
    """The parts of the SDK's span that a processor sees."""

    name: str
    context: SimpleNamespace
    parent: None = None
    end_time: int | None = None
    attributes: dict[str, str] = field(default_factory=dict)

    def set_attribute(self, key: str, value: str) -> None:
        self.attributes[key] = value


def trace() -> None:
    sdk = ModuleType("sdk")
    vars(sdk).update(Context=dict, ReadableSpan=Span, Span=Span, SpanProcessor=object)
    for name in ("", ".context", ".sdk", ".sdk.trace"):
        sys.modules["opentelemetry" + name] = sdk
    from ringprof.otel import RingprofSpanProcessor

    processor = RingprofSpanProcessor()
    first = Span("GET", SimpleNamespace(span_id=1, trace_id=0x11))
    processor.on_start(first)
    inner = Span("message", SimpleNamespace(span_id=3, trace_id=0x33))
    processor.on_start(inner)
    spin(100)
    inner.end_time = 1
    processor.on_end(inner)
    first.attributes["http.route"] = "/late"
    first.end_time = 1
    ender = threading.Thread(target=processor.on_end, args=[first])
    ender.start()
    ender.join()

    second = Span("job", SimpleNamespace(span_id=2, trace_id=0x22))
    processor.on_start(second)
    with ringprof.tag_wrapper({"route": "/never-ends"}):
        time.sleep(0.03)


asyncio.run(interleave())
stream()
trace()

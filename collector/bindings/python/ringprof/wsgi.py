"""Tags the samples of a WSGI application with the request's route and method."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ringprof import _routes
from ringprof._native import tag_wrapper

__all__ = ["RouteMiddleware"]

Environ = dict[str, Any]


class RouteMiddleware:
    """Knows the routes of Flask and Django. For others, pass a `route` function.

    It returns a request's route, or None.
    """

    def __init__(
        self,
        app: Callable[[Environ, Any], Iterable[bytes]],
        route: Callable[[Environ], str | None] | None = None,
    ) -> None:
        self.app = app
        self._framework = _routes.unwrap(app)
        self._route = route or self._ask_framework

    def __call__(self, environ: Environ, start_response: Any) -> Iterable[bytes]:
        tags = _routes.tags_for(self._route(environ), environ.get("REQUEST_METHOD"))
        with tag_wrapper(tags):
            body = self.app(environ, start_response)
        # Servers have fast paths for these types, which a wrapper would hide from them.
        if isinstance(body, list | tuple) or type(body) is environ.get("wsgi.file_wrapper"):
            return body
        return _TaggedBody(body, tags)

    def _ask_framework(self, environ: Environ) -> str | None:
        if hasattr(self._framework, "url_map"):
            return _routes.of_flask(self._framework, environ)
        if _routes.is_django(self._framework):
            path = environ.get("PATH_INFO", "").encode("latin-1", "replace")
            return _routes.of_django(path.decode(errors="replace"))
        return None


class _TaggedBody:
    """Keeps the tags on a streamed response, which does its work while the server reads it."""

    def __init__(self, body: Iterable[bytes], tags: Mapping[str, object]) -> None:
        self._body = body
        self._tags = tags
        self._parts: Iterator[bytes] | None = None

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        with tag_wrapper(self._tags):
            if self._parts is None:
                self._parts = iter(self._body)
            return next(self._parts)

    def close(self) -> None:
        if hasattr(self._body, "close"):
            with tag_wrapper(self._tags):
                self._body.close()

"""Times the requests of a WSGI application, and tags their samples with the route and method."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ringprof import _routes
from ringprof._requests import Request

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
        request = Request(tags)
        try:
            with request.tagged():
                body = self.app(environ, start_response)
        except BaseException:
            request.end()
            raise
        # Servers have fast paths for these types, which a wrapper would hide from them.
        if isinstance(body, list | tuple) or type(body) is environ.get("wsgi.file_wrapper"):
            request.end()
            return body
        return _TaggedBody(body, request)

    def _ask_framework(self, environ: Environ) -> str | None:
        if hasattr(self._framework, "url_map"):
            return _routes.of_flask(self._framework, environ)
        if _routes.is_django(self._framework):
            path = environ.get("PATH_INFO", "").encode("latin-1", "replace")
            return _routes.of_django(path.decode(errors="replace"))
        return None


class _TaggedBody:
    """Keeps the request going for a streamed response, which works while the server reads it."""

    def __init__(self, body: Iterable[bytes], request: Request) -> None:
        self._body = body
        self._request = request
        self._parts: Iterator[bytes] | None = None

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        with self._request.tagged():
            if self._parts is None:
                self._parts = iter(self._body)
            return next(self._parts)

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                with self._request.tagged():
                    self._body.close()
        finally:
            self._request.end()

    def __del__(self) -> None:
        self._request.end()  # another middleware may not pass close() on

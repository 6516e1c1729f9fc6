"""Times the requests of an ASGI application, and tags their samples with the route and method."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from ringprof import _routes
from ringprof._native import tag_wrapper
from ringprof._requests import Request

__all__ = ["RouteMiddleware"]

Scope = MutableMapping[str, Any]


class RouteMiddleware:
    """Knows the routes of Starlette, FastAPI and Django. For others, pass a `route` function.

    It returns a request's route, or None.
    """

    def __init__(
        self,
        app: Callable[[Any, Any, Any], Awaitable[None]],
        route: Callable[[Scope], str | None] | None = None,
    ) -> None:
        self.app = app
        self._framework = _routes.unwrap(app)
        self._route = route or self._ask_framework

    async def __call__(self, scope: Scope, receive: Any, send: Any) -> None:
        is_request = scope["type"] in ("http", "websocket")
        tags = _routes.tags_for(self._route(scope), scope.get("method")) if is_request else {}
        # A WebSocket lasts as long as its client likes, so it is not timed.
        request = Request(tags) if scope["type"] == "http" else None
        try:
            with request.tagged() if request else tag_wrapper(tags):
                await self.app(scope, receive, send)
        finally:
            if request:
                request.end()

    def _ask_framework(self, scope: Scope) -> str | None:
        if _routes.is_django(self._framework):
            return _routes.of_django(scope["path"].removeprefix(scope.get("root_path", "")))
        routes = getattr(self._framework or scope.get("app"), "routes", None)
        return None if routes is None else _routes.of_starlette(routes, scope)

"""Tags the samples of an ASGI application with the request's route and method."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from ringprof import _routes
from ringprof._native import tag_wrapper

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
        with tag_wrapper(tags):
            await self.app(scope, receive, send)

    def _ask_framework(self, scope: Scope) -> str | None:
        if _routes.is_django(self._framework):
            return _routes.of_django(scope["path"].removeprefix(scope.get("root_path", "")))
        routes = getattr(self._framework or scope.get("app"), "routes", None)
        return None if routes is None else _routes.of_starlette(routes, scope)

"""Asks a web framework which route a request matches, before the framework handles it."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

UNMATCHED = "unmatched"
_METHODS = frozenset(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
_MAX_WRAPPERS = 32


def tags_for(route: str | None, method: object) -> dict[str, object]:
    """Clients choose the method and the path, so neither goes into a tag unchecked."""
    tags: dict[str, object] = {"route": route} if route else {}
    if method:
        tags["method"] = method if method in _METHODS else "other"
    return tags


def unwrap(app: Any) -> Any:
    """The framework's own object, behind other middleware or a bound method."""
    for _ in range(_MAX_WRAPPERS):
        if hasattr(app, "url_map") or hasattr(app, "routes") or is_django(app):
            return app
        holders = (getattr(app, name, None) for name in ("__self__", "app", "application"))
        app = next((holder for holder in holders if holder is not None), None)
    return None


def is_django(app: object) -> bool:
    handlers = sys.modules.get("django.core.handlers.base")
    return handlers is not None and isinstance(app, handlers.BaseHandler)


def of_flask(app: Any, environ: Mapping[str, Any]) -> str:
    try:
        request = app.request_class(environ, populate_request=False, shallow=True)
        return str(app.create_url_adapter(request).match(return_rule=True)[0].rule)
    except Exception:  # 404, 405, a redirect or a bad host, which Flask will answer itself
        return UNMATCHED


def of_django(path: str) -> str:
    try:
        return "/" + str(sys.modules["django.urls"].resolve(path or "/").route).lstrip("^/")
    except Exception:  # 404, or a broken URLconf, which Django will report itself
        return UNMATCHED


def of_starlette(routes: Iterable[Any], scope: Mapping[str, Any]) -> str:
    try:
        return _search(routes, scope) or UNMATCHED
    except Exception:  # a converter's error, which Starlette will run into itself
        return UNMATCHED


def _search(routes: Iterable[Any], scope: Mapping[str, Any]) -> str | None:
    # Newer FastAPI versions don't flatten included routers, and list their routes with this.
    flatten = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
    for route in flatten(routes):
        match, inner_scope = route.matches(dict(scope))
        if match.name != "FULL":
            continue
        pattern = str(getattr(route, "path", None) or "")
        inner_routes = getattr(route, "routes", None)
        if not inner_routes:
            return pattern or "/"
        rest = _search(inner_routes, {**scope, **inner_scope})
        return rest and pattern + rest
    return None

"""tag_wrapper as a decorator."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ringprof._native import tag_wrapper


def tagged(function: Callable[..., Any], tags: Mapping[str, object]) -> Callable[..., Any]:
    async def awaiting(*args: object, **kwargs: object) -> object:
        with tag_wrapper(tags):
            return await function(*args, **kwargs)

    def calling(*args: object, **kwargs: object) -> object:
        with tag_wrapper(tags):
            return function(*args, **kwargs)

    return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else calling)

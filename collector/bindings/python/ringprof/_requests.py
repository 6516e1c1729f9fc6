"""Times a middleware's request."""

from collections.abc import Mapping

from ringprof import _native


class Request:
    """Begins when it is made. Its samples are those of the blocks of `tagged()`."""

    __slots__ = ("_ref", "_tags")

    def __init__(self, tags: Mapping[str, object]) -> None:
        self._tags = tags
        self._ref = _native.begin_span(b"", tags)

    def tagged(self) -> "_native.TagBlock":
        return _native.span_block(self._ref, self._tags)

    def end(self) -> None:
        ref, self._ref = self._ref, b""
        if ref:
            _native.end_span(ref, b"", self._tags)

"""Links samples to OpenTelemetry traces. Needs the opentelemetry-sdk package."""

from collections import OrderedDict
from contextvars import ContextVar

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from ringprof import _native

__all__ = ["PyroscopeSpanProcessor", "RingprofSpanProcessor"]

# Grafana offers a span's profile when the span has this attribute.
_PROFILE_ATTRIBUTE = "pyroscope.profile.id"
# Spans that never end must not be kept for ever.
_MAX_OPEN_SPANS = 16
_MAX_TIMED_SPANS = 65536

# The open spans of this thread or task, oldest first. They may end in any order.
_open_spans: ContextVar[tuple[Span, ...]] = ContextVar("ringprof.spans", default=())
# The refs of all open spans, by their ids. Any thread may end a span.
_refs: OrderedDict[bytes, bytes] = OrderedDict()


class RingprofSpanProcessor(SpanProcessor):
    """Times the outermost spans that this process starts, and gives samples their ids and names."""

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if _is_outermost(span):
            ids = _ids_of(span)
            span.set_attribute(_PROFILE_ATTRIBUTE, ids[:8].hex())
            if len(_refs) >= _MAX_TIMED_SPANS:
                _refs.popitem(last=False)
            if ids not in _refs:  # or a second processor would time it again
                _refs[ids] = _native.begin_span(ids, _names_of(span))
            _follow_newest(*_open_spans.get(), span)

    def on_end(self, span: ReadableSpan) -> None:
        if _is_outermost(span):
            ids = _ids_of(span)
            _native.end_span(_refs.pop(ids, b""), ids, _names_of(span))
            _follow_newest(*_open_spans.get())

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True


def _is_outermost(span: ReadableSpan) -> bool:
    return span.parent is None or span.parent.is_remote


def _follow_newest(*spans: Span) -> None:
    spans = tuple(span for span in spans if span.end_time is None)[-_MAX_OPEN_SPANS:]
    _open_spans.set(spans)
    ids, name = (_ids_of(spans[-1]), spans[-1].name) if spans else (b"", "")
    _native.set_span(ids, "span_name", name, [_refs.get(_ids_of(span), b"") for span in spans])


def _names_of(span: ReadableSpan) -> dict[str, object]:
    """Instrumentations often learn the route only after the span has started."""
    route = (span.attributes or {}).get("http.route")
    return {"span_name": span.name, "http.route": route} if route else {"span_name": span.name}


def _ids_of(span: ReadableSpan) -> bytes:
    context = span.context
    span_id, trace_id = (context.span_id, context.trace_id) if context else (0, 0)
    return span_id.to_bytes(8, "big") + trace_id.to_bytes(16, "big")


PyroscopeSpanProcessor = RingprofSpanProcessor

"""Links samples to OpenTelemetry traces. Needs the opentelemetry-sdk package."""

from collections import OrderedDict

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from ringprof import _native

__all__ = ["PyroscopeSpanProcessor", "RingprofSpanProcessor"]

# Grafana offers a span's profile when the span has this attribute.
_PROFILE_ATTRIBUTE = "pyroscope.profile.id"
# Spans that never end must not be kept for ever.
_MAX_OPEN_SPANS = 100_000


class RingprofSpanProcessor(SpanProcessor):
    """Gives samples the ids and the name of the outermost span that this process has started."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[bytes, _native.TagBlock] = OrderedDict()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if span.parent is not None and not span.parent.is_remote:
            return
        if len(self._blocks) >= _MAX_OPEN_SPANS:
            self._blocks.popitem(last=False)
        ids = _ids_of(span)
        span.set_attribute(_PROFILE_ATTRIBUTE, ids[:8].hex())
        block = self._blocks[ids] = _native.span_block(ids, {"span_name": span.name})
        block.__enter__()

    def on_end(self, span: ReadableSpan) -> None:
        block = self._blocks.pop(_ids_of(span), None)
        if block:
            block.__exit__()

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True


def _ids_of(span: ReadableSpan) -> bytes:
    context = span.context
    span_id, trace_id = (context.span_id, context.trace_id) if context else (0, 0)
    return span_id.to_bytes(8, "big") + trace_id.to_bytes(16, "big")


PyroscopeSpanProcessor = RingprofSpanProcessor

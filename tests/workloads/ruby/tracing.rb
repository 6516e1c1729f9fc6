# frozen_string_literal: true

# A mock of the parts of OpenTelemetry's SDK that a span processor sees. A context here is just the
# parent span.
module OpenTelemetry
  module Trace
    SpanContext = Struct.new(:trace_id, :span_id, :remote?)

    # Calls the processor as the SDK's spans do.
    class Span
      attr_reader :name, :context, :parent_span_id, :attributes

      def initialize(name, processor, parent = nil)
        @name = name
        @processor = processor
        @parent_span_id = parent ? parent.context.span_id : "\0".b * 8
        @context = SpanContext.new(parent ? parent.context.trace_id : Random.bytes(16), Random.bytes(8), false)
        @attributes = {}
        processor.on_start(self, parent)
      end

      def set_attribute(key, value) = @attributes[key] = value
      def finish = @processor.on_finish(self)
    end

    RemoteSpan = Struct.new(:context)

    def self.current_span(context) = context
  end
end

def start_span(name, processor, parent = nil) = OpenTelemetry::Trace::Span.new(name, processor, parent)

def remote_parent
  OpenTelemetry::Trace::RemoteSpan.new(OpenTelemetry::Trace::SpanContext.new(Random.bytes(16), Random.bytes(8), true))
end

# frozen_string_literal: true

require 'uri'
require_relative '../ringprof'

module Ringprof
  # Links samples to OpenTelemetry traces, with the interface of the `pyroscope-otel` gem.
  module Otel
    # Times the outermost spans that this process starts, and gives samples their ids and names. Those
    # go to the fiber that started the span, wherever it is finished.
    class SpanProcessor
      # Grafana offers a span's profile when the span has this attribute.
      PROFILE_ATTRIBUTE = 'pyroscope.profile.id'
      URL_ATTRIBUTE = 'pyroscope.profile.url'
      URL_SECONDS = 3600
      NO_PARENT = ("\0" * 8).b.freeze
      # OpenTelemetry::SDK::Trace::Export::SUCCESS, which may not be loaded yet.
      SUCCESS = 0
      # Spans that are never finished must not keep their fibers for ever.
      MAX_OPEN_SPANS = 4096
      private_constant(*constants)

      attr_accessor :app_name, :pyroscope_endpoint, :root_span_only, :add_span_name, :add_url

      # The two arguments serve only the link in the attribute pyroscope.profile.url.
      def initialize(app_name = nil, pyroscope_endpoint = nil)
        @app_name = app_name
        @pyroscope_endpoint = pyroscope_endpoint && URI(pyroscope_endpoint.to_s.strip)
        @root_span_only = @add_span_name = @add_url = true
        @open_spans = {}.compare_by_identity
        @lock = Mutex.new
      end

      def on_start(span, parent_context)
        return if root_span_only && !outermost?(span, parent_context)

        span_id = span.context.span_id.unpack1('H*')
        span.set_attribute(PROFILE_ATTRIBUTE, span_id)
        span.set_attribute(URL_ATTRIBUTE, profile_url(span_id)) if add_url && app_name && pyroscope_endpoint
        follow(span, tags_of(span, span_id))
      rescue StandardError => e
        Ringprof.complain("a span is not linked to its samples: #{e.message}", once: true)
      end

      def on_finish(span)
        tags, timed, _fiber = @lock.synchronize { @open_spans.delete(span) }
        tags&.detach
        # Instrumentations often learn the route only after the span has started.
        timed&.finish(span.respond_to?(:attributes) && span.attributes&.slice('http.route'))
      end

      def force_flush(**)
        SUCCESS
      end

      def shutdown(**)
        @lock.synchronize { abandon_oldest until @open_spans.empty? }
        SUCCESS
      end

      private

      def outermost?(span, parent_context)
        span.parent_span_id == NO_PARENT || ::OpenTelemetry::Trace.current_span(parent_context).context.remote?
      end

      # pyroscope-otel calls the name `span`, and Grafana's other SDKs `span_name`.
      def tags_of(span, span_id)
        name = span.name if add_span_name
        { span_id:, trace_id: span.context.trace_id.unpack1('H*'), span_name: name, span: name }.compact
      end

      def follow(span, tags)
        # Under `ringprof run` the extension is the command's, which may be older than this gem.
        return Ringprof.complain('this `ringprof run` is too old to link spans', once: true) unless defined?(SpanTags)

        @lock.synchronize do
          abandon_oldest if @open_spans.size >= MAX_OPEN_SPANS
          timed = Span.new(tags, span.context.span_id.b + span.context.trace_id.b)
          @open_spans[span] = [timed.attach, timed, Fiber.current]
        end
      end

      def abandon_oldest
        tags, timed, _fiber = @open_spans.shift.last
        tags.detach
        timed.finish
      end

      def profile_url(span_id)
        now = Time.now.to_i
        url = URI(pyroscope_endpoint).dup
        url.query = URI.encode_www_form(query: %(#{app_name}{profile_id="#{span_id}"}), from: now,
                                        until: now + URL_SECONDS)
        url.to_s
      end
    end
  end
end

# frozen_string_literal: true

module Ringprof
  # Times a request, or a span of a trace. It begins when it is made.
  class Span
    # Under `ringprof run` the extension is the command's, which may be older than this gem.
    SUPPORTED = Tags.respond_to?(:begin_span)

    # Whether the current fiber is in a block of `tagged`.
    def self.in_request?
      SUPPORTED && Tags.in_request?
    end

    # `ids` are a span's and its trace's, as 24 bytes; nil for a request.
    def initialize(tags, ids = nil)
      @tags = tags.to_h
      @ids = ids
      @ref = Tags.begin_span(@tags, ids) if SUPPORTED
    end

    # Runs the block as part of this span.
    def tagged(&)
      Tags.allocate.apply(@tags, *@ref, &)
    end

    # Makes all that the current fiber does part of this span, until the result is detached.
    def attach
      SpanTags.allocate.attach(@tags, *@ref)
    end

    # Any thread may call it. `late_tags` go to the span's record, but to no sample.
    def finish(late_tags = nil)
      ref = @ref
      @ref = nil
      Tags.end_span(late_tags ? @tags.merge(late_tags) : @tags, @ids, ref) if ref
    end
  end
  private_constant :Span
end

# frozen_string_literal: true

# Works in spans of each kind. Prints each span's name, ids and attributes.
require 'ringprof/otel'
require_relative 'work'
require_relative 'tracing' unless defined?(OpenTelemetry)

%i[in_root in_child in_tagged after_root in_remote in_first in_second in_outer handed_over in_every].each do |name|
  Object.class_eval "def #{name} = spin(35) # def in_root = spin(35)", __FILE__, __LINE__
end

def show(span)
  ids = [span.context.span_id, span.context.trace_id].map { |id| id.unpack1('H*') }
  report span.name, [*ids, *span.attributes.values].join(',')
  span
end

Pyroscope.configure { |config| config.sample_rate = 500 } or abort
processor = Pyroscope::Otel::SpanProcessor.new('shop.cpu', 'http://pyroscope:4040')

root = show(start_span('root', processor))
child = show(start_span('child', processor, root))
in_child
child.finish
GC.start
in_root
Pyroscope.tag_wrapper(tenant: 'a') { in_tagged }
root.finish
after_root

remote = show(start_span('remote', processor, remote_parent))
in_remote
Thread.new { remote.finish }.join
handed_over

fibers = %w[first second].map do |name|
  Fiber.new do
    span = show(start_span(name, processor))
    2.times { send("in_#{name}") && Fiber.yield }
    span.finish
  end
end
3.times { fibers.each(&:resume) }

processor.root_span_only = processor.add_span_name = processor.add_url = false
outer = show(start_span('outer', processor))
every = show(start_span('every', processor, outer))
in_every
every.finish
in_outer
abort unless [processor.force_flush(timeout: 1), processor.shutdown(timeout: nil)] == [0, 0]
after_root
Pyroscope.shutdown

# frozen_string_literal: true

# Requests through the middleware, and spans of OpenTelemetry's, that take known times.
require 'ringprof/otel'
require_relative 'work'
require_relative 'tracing'

def working = spin(40)

Ringprof.configure or abort
app = Ringprof::Middleware.new(lambda do |env|
  case env['PATH_INFO']
  when '/works' then 3.times { working && Fiber.yield }
  when '/waits' then 3.times { Fiber.yield }
  when '/fails' then sleep(0.03) && raise(ArgumentError)
  when '/streams' then next [200, {}, Enumerator.new { |out| out << spin(100) }]
  end
  [200, {}, []]
end)

fibers = %w[/waits /works].map { |path| Fiber.new { app.call('PATH_INFO' => path) } }
4.times { fibers.each(&:resume) }
body = app.call('PATH_INFO' => '/streams').last
body.each { next }
body.close
begin
  app.call('PATH_INFO' => '/fails')
rescue ArgumentError
  nil
end

processor = Ringprof::Otel::SpanProcessor.new
span = start_span('GET', processor)
spin(100)
span.set_attribute('http.route', '/late')
Thread.new { span.finish }.join
report 'late', span.context.span_id.unpack1('H*')

start_span('job', processor)
Ringprof.tag_wrapper(route: '/never-ends') { sleep 0.03 }
Ringprof.shutdown

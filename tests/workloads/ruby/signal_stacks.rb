# frozen_string_literal: true

# signal_stacks.rb signal_stack.so: loads the probe on the main thread, on a thread that is older
# than the profiler, and on a new one.
require_relative 'work'

probe = -> { require(ARGV.fetch(0)) && $LOADED_FEATURES.pop }
go = Queue.new
older = Thread.new { go.pop && spin(60) && probe.call }
Thread.pass until older.stop?
if ENV.key?('RINGPROF_OUTPUT')
  require 'ringprof'
  Ringprof.configure
end
probe.call
go << true
older.join
Thread.new(&probe).join

# frozen_string_literal: true

# Threads that wait in known methods. The first is older than the profiler.
def wait_early(queue) = queue.pop
def wait_on_pipe(pipe) = pipe.read(1)
def doze = sleep(0.5)

early = Thread.new { wait_early(Queue.new) }
Thread.pass until early.stop?

require 'ringprof'
Ringprof.configure { |config| config.oncpu = false } or abort
reader, _writer = IO.pipe
piped = Thread.new { Fiber.new { Ringprof.tag_wrapper(job: 'pipe') { wait_on_pipe(reader) } }.resume }
Thread.pass until piped.stop?
20.times { GC.start } # its stack can't be read at the first poll
start = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
doze
puts "doze_ns #{Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) - start}"
Ringprof.shutdown or abort

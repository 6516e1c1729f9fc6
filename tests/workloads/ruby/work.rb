# frozen_string_literal: true

def cpu_ns = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :nanosecond)

# Runs the block again and again for this much of the thread's CPU time. Returns the time used.
def for_ms(milliseconds)
  start = cpu_ns
  yield until cpu_ns - start > milliseconds * 1_000_000
  cpu_ns - start
end

def count_to(limit)
  i = 0
  i += 1 while i < limit # the hot line
end

def spin(milliseconds) = for_ms(milliseconds) { count_to(20_000) }

def report(name, value) = $stdout.syswrite("#{name} #{value}\n")

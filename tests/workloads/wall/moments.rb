# frozen_string_literal: true

# Takes the steps of moments.c that wait and spin, and prints the same.

def now = Process.clock_gettime(Process::CLOCK_REALTIME, :nanosecond)

def wait_a(seconds) = sleep(seconds)
def wait_b(seconds) = IO.select(nil, nil, nil, seconds)
def wait_c(seconds) = sleep(seconds)
def wait_d(seconds) = sleep(seconds)

def spin(seconds)
  finish = now + (seconds * 1e9)
  nil while now < finish
end

ARGV.each do |step|
  name, milliseconds = step.split(':')
  start = now
  send(name, Integer(milliseconds) / 1000.0)
  puts "#{name} #{start} #{now}"
end

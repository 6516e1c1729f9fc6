# frozen_string_literal: true

# ruby_host.rb PROFILER SERVER libpauses.so WINDOWS: a busy program, as added_cpu.py expects one.
require 'fiddle'

profiler, server, library, windows = ARGV
PAUSES = Fiddle.dlopen(library)
DEPTH = 30
WINDOW_SECONDS = 10

def c_function(address, *arguments) = Fiddle::Function.new(address, arguments, Fiddle::TYPE_VOID, need_gvl: true)
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

# Define these as plain methods, since a call through Fiddle allocates. The loop is in Ruby so that
# work that a profiler defers to the next safe point falls into the same pause as its signal.
define = c_function(Fiddle::Handle::DEFAULT['rb_define_global_function'],
                    Fiddle::TYPE_VOIDP, Fiddle::TYPE_VOIDP, Fiddle::TYPE_INT)
%w[pauses_resume pauses_step].each { |name| define.call(name, PAUSES[name], 0) }

def watch(steps)
  pauses_resume
  while (steps -= 1).positive?
    i = 0
    i += 1 while i < 8
    pauses_step
  end
end

# A hundred stacks of distinct methods.
paths = Array.new(100) do |path|
  source = (1...DEPTH).map { |level| "def step#{level}(n) = step#{level - 1}(n)" }
  shape = Object.const_set("Path#{path}", Class.new)
  shape.class_eval([*source, 'def step0(n) = watch(n)'].join("\n"), "path#{path}.rb", 1)
  shape.new
end

start_stackprof = -> { StackProf.start(mode: :cpu, interval: 10_000, raw: true) }
require profiler unless profiler == 'none'
Ringprof.configure { |config| config.server_address = server } or abort if profiler == 'ringprof'
start_stackprof.call if profiler == 'stackprof'

c_function(PAUSES['pauses_begin']).call
Integer(windows).times do
  finish = now + (profiler == 'none' ? 1 : WINDOW_SECONDS)
  paths.sample.step29(rand(20_000..100_000)) while now < finish
  if profiler == 'stackprof' # on a thread, whose time is counted
    Thread.new { StackProf.stop && Marshal.dump(StackProf.results) && start_stackprof.call }.join
  end
  c_function(PAUSES['pauses_report']).call
end
$stdout.syswrite("\n")
$stdin.read

# frozen_string_literal: true

# stress.rb SECONDS: does everything that has crashed a Ruby profiler. Run it with storm.c and
# without_gvl.c loaded. It exits with threads still running, and without a shutdown.
require 'ringprof'
require_relative 'work'

Warning[:experimental] = false

# A thread that keeps giving up the GVL and taking it back.
module NativeWorker
  def self.start
    @stopping = false
    @thread = Thread.new { work_without_gvl && sleep(0.005) until @stopping }
  end

  # Runs the block without the thread on these versions of Ruby, and with it on the others.
  def self.stopped_on(*versions)
    return yield unless RUBY_VERSION.start_with?(*versions)

    @stopping = true
    @thread.join
    yield
    start
  end
end

def raise_at_depth(depth) = depth.zero? ? raise(IOError) : raise_at_depth(depth - 1)

def exceptions
  30.times do
    Ringprof.tag_wrapper(step: 'raise') { raise_at_depth(rand(40)) }
  rescue IOError
    catch(:out) { throw :out }
  end
end

def fibers
  numbers = Enumerator.new { |out| Ringprof.tag_wrapper(step: 'fiber') { loop { out << rand } } }
  100.times { numbers.next }
end

# A frame must never get the name of a method that had its address before.
def eval_churn
  10.times do
    name = "made_#{rand(50)}"
    source = "def #{name} = from_#{name}\ndef from_#{name} = count_to(300)"
    Class.new { class_eval(source, "#{name}.rb", 1) }.new.send(name)
  end
end

# Ruby moves the variables of nested blocks to the heap, frame by frame.
PROCS = RubyVM::InstructionSequence.compile(<<~RUBY)
  class Procs
    50.times { [1].each { [2].each { [3].each { proc { binding }.call } } } }
  end
RUBY

def procs = PROCS.eval
def threads = Array.new(2) { Thread.new { count_to(500) } }.each(&:join)
def dive = dive

def overflow
  Fiber.new { dive }.resume
rescue SystemStackError
  nil
end

def compact = GC.respond_to?(:compact) ? GC.compact : GC.start

# Even unprofiled, on Ruby 3.4 a forked child hangs if another thread held its interrupt_lock.
def fork_child = NativeWorker.stopped_on('3.4.') { Process.wait(fork { exit!(true) }) }

def ractors
  made = Array.new(2) { Ractor.new { Ringprof.tag_wrapper(step: 'ractor') { 200.times { (1..200).sum(&:abs) } } } }
  made.each { |ractor| ractor.respond_to?(:value) ? ractor.value : ractor.take }
end

def round(turn)
  10.times { %i[exceptions fibers eval_churn procs threads].each { |step| send(step) } }
  send(%i[compact overflow fork_child].fetch(turn % 3))
end

seconds = Float(ARGV.fetch(0))
Thread.new { sleep } # never stopped, so that a fork can catch a thread in the signal handler
NativeWorker.start
turns = (0..).each
3.times { round(turns.next) }
for_ms(seconds * 800) { round(turns.next) }
# Ractors come last, since Ruby takes locks everywhere once the first one exists.
# Even unprofiled, 3.3 and 3.4 deadlock if a thread wakes while one Ractor ends and another collects.
NativeWorker.stopped_on('3.3.', '3.4.') do
  ractors
  for_ms(seconds * 100) { ractors && procs && eval_churn }
end
# From Ruby 3.3, the storm's signals stop the time slices, so this thread gives up the GVL itself.
Thread.new { loop { procs && Thread.pass } }
sleep 0.01 # lets it start
puts 'done'

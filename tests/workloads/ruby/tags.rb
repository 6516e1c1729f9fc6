# frozen_string_literal: true

# Each method in_NAME runs only under the tag job=NAME, and `untagged` under none.
require 'ringprof'
require_relative 'work'

def in_red
  count_to(rand(40))
  Fiber.yield
end

def in_blue
  count_to(rand(40))
  Fiber.yield
end

def in_outer = count_to(rand(100))
def in_inner = count_to(rand(100))
def in_thread = count_to(2000)
def untagged = count_to(rand(100))

def nest
  Ringprof.tag_wrapper(job: 'outer', kept: :yes) do
    Ringprof.tag_wrapper(job: 'inner') { in_inner }
    Ringprof.tag_wrapper(job: 'inner') { raise ArgumentError }
  rescue ArgumentError
    in_outer
  end
end

# The second batch of fibers reuses the memory of fibers that never left their tag blocks.
def abandon
  20.times { Fiber.new { Ringprof.tag_wrapper(job: 'abandoned') { Fiber.yield } }.resume }
  GC.start(full_mark: false, immediate_sweep: false)
  20.times { Fiber.new { 20.times { untagged } }.resume }
end

fibers = [
  Fiber.new { Ringprof.tag_wrapper(job: 'red') { loop { in_red } } },
  Fiber.new { Ringprof.tag_wrapper(job: 'blue') { loop { in_blue } } }
]
other = Thread.new { Ringprof.tag_wrapper(job: 'thread') { for_ms(60) { in_thread } } }
for_ms(500) do
  200.times do
    fibers.each(&:resume)
    untagged
    nest
  end
  abandon
end
other.join

# frozen_string_literal: true

# Threads that are named in each way. Prints what a program can see of them.
require_relative 'work'

def in_first = spin(35)
def in_second = spin(35)
def renamed = spin(35)
def unnamed = spin(35)

gate = Queue.new
first = Thread.new { gate.pop && in_first }
first.name = 'puma threadpool 001'
gate << true
first.join
Thread.new do
  Thread.current.name = 'puma threadpool 002'
  in_second
  p File.read('/proc/thread-self/comm')
  Thread.current.name = 'größer als fünfzehn Bytes'.encode('ISO-8859-1')
  renamed
end.join
first.name = 'has ended'
Thread.new { unnamed }.join

p first.name, Thread.list.size, Thread.ancestors, Thread.instance_method(:name=).then { [_1.owner, _1.arity] }
begin
  first.name = "a\0b"
rescue ArgumentError => e
  p e.message
end

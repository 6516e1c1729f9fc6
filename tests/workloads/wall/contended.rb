# frozen_string_literal: true

# Threads that give up the GVL in a C method, and must get it back from one that spins.
def read_zeros(file)
  file.sysread(1) until DONE.closed?
end

def spin
  Time.now until DONE.closed?
end

def await_reply(pipe) = pipe.sysread(1)

DONE = Queue.new
reader, writer = IO.pipe
threads = [Thread.new { await_reply(reader) }]
sleep 0.1
threads += Array.new(4) { Thread.new { File.open('/dev/zero') { |file| read_zeros(file) } } }
threads << Thread.new { spin }
sleep 0.6
DONE.close
writer.write('x')
threads.each(&:join)

# frozen_string_literal: true

# See pools.c.
POOL_THREADS = 24
WAIT_SECONDS = 0.3
JOBS = Queue.new
LOCK = Mutex.new

def take_job = JOBS.pop
def take_lock = LOCK.lock
def take_nap = sleep(WAIT_SECONDS)

POOL_THREADS.times { Thread.new { take_job } }
is_held = Queue.new
Thread.new do
  LOCK.synchronize do
    is_held << true
    sleep WAIT_SECONDS
  end
end
is_held.pop
take_lock
take_nap

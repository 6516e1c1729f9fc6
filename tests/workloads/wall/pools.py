"""See pools.c."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

POOL_THREADS = 24
WAIT_SECONDS = 0.3
lock = threading.Lock()


def take_lock() -> None:
    lock.acquire()


def take_nap() -> None:
    time.sleep(WAIT_SECONDS)


with ThreadPoolExecutor(POOL_THREADS) as pool:
    # A pool starts a thread only while all the others are busy.
    all_started = threading.Barrier(POOL_THREADS)
    for started in [pool.submit(all_started.wait) for _ in range(POOL_THREADS)]:
        started.result()
    lock.acquire()
    threading.Timer(WAIT_SECONDS, lock.release).start()
    take_lock()
    take_nap()

"""Known allocations, and threads that wait. Prints the bytes that each function takes."""

import ctypes
import os
import sys
import threading
import time

import ringprof

libc = ctypes.CDLL(None)


def keep_small():
    kept = [None] * 20_000
    for at in range(len(kept)):
        kept[at] = bytes(400)
    return kept


def keep_large():
    return [bytes(100_000) for _ in range(100)]


def drop_at_once():
    for _ in range(100):
        bytes(100_000)


def by_malloc():
    for _ in range(100):
        libc.malloc(100_000)


def wait_early(event):
    with ringprof.tag_wrapper({"waiter": "early"}):
        event.wait()


def wait_late(event):
    with ringprof.tag_wrapper({"waiter": "late"}):
        event.wait()


def nap():
    start = time.monotonic_ns()
    time.sleep(0.6)  # line: nap
    print("nap", time.monotonic_ns() - start)


def main():
    done = threading.Event()
    threading.Thread(target=wait_early, args=[done], name="the thread from before").start()
    assert ringprof.configure(
        oncpu=False, mem_enabled=True, mem_heap_sample_size=8192, report_thread_name=True
    )
    threading.Thread(target=wait_late, args=[done], name="the thread from after").start()
    kept = keep_small(), keep_large()
    drop_at_once()
    by_malloc()
    nap()
    print("small", sum(map(sys.getsizeof, kept[0])) + sys.getsizeof(kept[0]), flush=True)
    done.set()
    assert ringprof.shutdown()
    os._exit(0)  # with all that is kept still live


main()

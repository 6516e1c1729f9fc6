"""What the Python workloads share."""

import contextlib
import ctypes
import functools
import os
import re
import threading
import time

CALLBACK = ctypes.CFUNCTYPE(None)


@functools.cache
def native():
    return ctypes.CDLL(os.environ["NATIVE_WORK"])


def spin(milliseconds):
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def _timer_value():
    ours = rf"signal: \d+/(\w+)\nnotify: signal/tid.{threading.get_native_id()}\n"
    # The list can skip an entry while other threads change it.
    for _ in range(1000):
        with open("/proc/self/timers") as timers:
            if found := re.search(ours, timers.read()):
                return int(found[1], 16)
    raise RuntimeError("this thread has no timer")


@contextlib.contextmanager
def fast_ticks():
    """Thousands of samples a second on this thread. Their weights mean nothing."""
    timer = ctypes.c_void_p()
    value = ctypes.c_void_p(_timer_value())
    period_ns = ctypes.c_long(int(os.environ.get("TICK_NS", 211_000)))
    assert native().fast_ticks_start(ctypes.byref(timer), value, period_ns) == 0
    try:
        yield
    finally:
        native().timer_delete(timer)

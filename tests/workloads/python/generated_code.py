"""Hot Python code, called directly and through C. Run it with the JIT, or with perf trampolines."""

import contextlib
import os
import sys
import time

import work


def leaf(number):
    return (number * number + 1) % 7


def count():
    total = 0
    for number in range(20_000):
        total += leaf(number)


def allocate():
    for _ in range(20_000):
        bytearray(2000)


def nap():
    """Sleeps only on the last iteration, when the loop is hot enough to be compiled."""
    for turn in range(20_000):
        time.sleep(0.1) if turn == 19_999 else leaf(turn)


def hot():
    end = time.thread_time() + 0.25
    while time.thread_time() < end:
        count()
    allocate()
    nap()


def through_c():
    work.native().native_call_back(work.CALLBACK(hot))


def is_generated():
    """Whether any anonymous mapping is executable."""
    with open("/proc/self/maps") as maps:
        return any(len(fields) == 5 and fields[1] == "r-xp" for fields in map(str.split, maps))


work.native()
with work.fast_ticks() if "fast" in sys.argv else contextlib.nullcontext():
    hot()
    through_c()
print(is_generated(), os.getpid())

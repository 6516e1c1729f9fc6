"""Greenlets that are started from deep inside C code, and resumed from other depths."""

import contextlib
import functools
import json
import sys
import time

import greenlet
import work

main = greenlet.getcurrent()
kept = []


def compute():
    while True:
        work.spin(4)
        kept.append(bytes(100_000))
        time.sleep(0.003)
        main.switch()


def inner_a():
    while True:
        for _ in range(20):
            pass
        main.switch()


def inner_b():
    while True:
        for _ in range(20):
            pass
        main.switch()


# These two have stacks of the same shape at the same addresses, so a mix of them would look valid.
def outer_a():
    next(iter(inner_a, None))


def outer_b():
    next(iter(inner_b, None))


def start(function):
    started = greenlet.greenlet(function)
    json.dumps(object(), default=lambda _: started.switch() and "")
    return started


def resume_deep(worker, depth):
    return list(map(resume_deep, [worker], [depth - 1])) if depth else worker.switch()


def drive():
    worker = start(compute)
    for turn in range(50):
        resume_deep(worker, turn % 5)
    start(functools.partial(work.native().native_spin, 100))

    pair = [start(outer_a), start(outer_b)]
    end = time.thread_time() + 0.3
    with work.fast_ticks() if "fast" in sys.argv else contextlib.nullcontext():
        while time.thread_time() < end:
            for each in pair * 50:
                each.switch()
            start(dict)


drive()

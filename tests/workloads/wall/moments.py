"""Takes the steps of moments.c that wait and spin, and prints the same."""

import sys
import threading
import time


def wait_a(seconds):
    time.sleep(seconds)


def wait_b(seconds):
    threading.Event().wait(seconds)


def wait_c(seconds):
    time.sleep(seconds)


def wait_d(seconds):
    time.sleep(seconds)


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


for step in sys.argv[1:]:
    name, milliseconds = step.split(":")
    start = time.time_ns()
    globals()[name](int(milliseconds) / 1000)
    print(name, start, time.time_ns())

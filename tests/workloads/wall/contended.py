"""Threads that give up the GIL in a C module, and must get it back from one that spins."""

import threading
import time
import zlib

# zlib keeps the GIL for less than 5 KiB.
DATA = bytes(8192)
done = threading.Event()


def pack() -> None:
    while not done.is_set():
        zlib.crc32(DATA)


def spin() -> None:
    while not done.is_set():
        pass


for target in [pack] * 4 + [spin]:
    threading.Thread(target=target).start()
time.sleep(0.5)
done.set()

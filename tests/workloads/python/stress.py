"""stress.py SECONDS: does everything at once at a very high sampling rate, and exits midway.

A function named for_X runs only under the tag `who`=X, and `untagged` under none.
"""

import asyncio
import contextlib
import contextvars
import gc
import itertools
import os
import sys
import threading
import time
import warnings

import ringprof
from work import fast_ticks

OTHER_VARIABLES = [contextvars.ContextVar(f"other{i}") for i in range(100)]
SERIALS = itertools.count()


def untagged():
    return sum(i for i in range(60))


def make(who):
    """Code that lives briefly, so that other code soon takes its address."""
    names = {}
    exec(compile(f"def for_{who}():\n  return sorted(range(300), key=abs)", who, "exec"), names)
    return names.pop(f"for_{who}")


FOR = {who: make(who) for who in ("outer", "inner", "task0", "task1", "task2", "hand")}


def churn():
    who = f"made{next(SERIALS) % 97}"
    function = make(who)
    with ringprof.tag_wrapper({"who": who}):
        function()
        function()


def fail(levels):
    if not levels:
        raise ValueError
    return fail(levels - 1)


def exceptions():
    with ringprof.tag_wrapper({"who": "outer"}):
        with contextlib.suppress(ValueError), ringprof.tag_wrapper({"who": "inner"}):
            FOR["inner"]()
            fail(20)
        FOR["outer"]()
    untagged()


def chain(levels):
    with contextlib.suppress(KeyError):
        yield from chain(levels - 1) if levels else range(10)


def generators():
    sum(chain(12))
    thrown = chain(5)
    next(thrown)
    with contextlib.suppress(StopIteration):
        thrown.throw(KeyError())


class Node:
    def __init__(self, levels):
        self.children = list(map(Node, range(levels)))

    def __del__(self):
        self.children = None


def deep(levels):
    return deep(levels - 1) + 1 if levels else 0


def calls():
    Node(5)
    deep(250)  # crosses a chunk boundary of CPython's data stack


async def task(who):
    with ringprof.tag_wrapper({"who": who}):
        for variable in OTHER_VARIABLES[: next(SERIALS) % 100]:
            variable.set(who)
        for _ in range(5):
            FOR[who]()
            await asyncio.sleep(0)
    untagged()


async def tasks():
    await asyncio.gather(*(task(f"task{i}") for i in range(3)))
    untagged()


def by_hand():
    ringprof.add_thread_tag("who", "hand")
    FOR["hand"]()
    ringprof.remove_thread_tag("who", "hand")
    untagged()


def one_round():
    for _ in range(8):
        churn()
        exceptions()
        generators()
        by_hand()
    calls()
    asyncio.run(tasks())
    gc.collect(0)


def rounds(count):
    with fast_ticks():
        for _ in range(count):
            one_round()


def fork():
    child = os.fork()
    if child == 0:
        rounds(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def main():
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    assert ringprof.configure()
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        threads = [threading.Thread(target=rounds, args=[5]) for _ in range(2)]
        for thread in threads:
            thread.start()
        rounds(5)
        for thread in threads:
            thread.join()
        fork()
    for _ in range(2):
        threading.Thread(target=rounds, args=[10**9], daemon=True).start()
    rounds(2)


main()

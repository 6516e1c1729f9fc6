"""Tag blocks that the garbage collector closes while other code is changing the context."""

import contextvars
import gc

import ringprof
from work import spin

VARIABLES = [contextvars.ContextVar(f"other{i}") for i in range(40)]


class Resetter:
    def __del__(self):
        VARIABLES[0].set([])


def suspended(who):
    with ringprof.tag_wrapper({"who": who}):
        yield


def litter(thing):
    cycle = [thing]
    cycle.append(cycle)


def abandon(who):
    generator = suspended(who)
    next(generator)
    litter(generator)


def collect_at_every_allocation():
    for turn in range(4000):
        gc.disable()
        gc.collect(0)
        abandon("gone") if turn % 2 else litter(Resetter())
        gc.set_threshold(gc.get_count()[0] + turn // 2 % 8)
        gc.enable()
        if turn % 2:
            VARIABLES[turn // 2 % 40].set([turn])
        else:
            ringprof.add_thread_tag("turn", turn)
        gc.disable()
        assert len(VARIABLES[0].get([])) <= 1


def bystander():
    contextvars.Context().run(abandon, "same")
    with ringprof.tag_wrapper({"who": "same"}):
        gc.collect()
        spin(50)


assert ringprof.configure()
contextvars.Context().run(collect_at_every_allocation)
bystander()

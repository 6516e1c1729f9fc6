"""Threads that are named in each way. Prints what a program can see of them."""

import _thread
import os
import sys

print(sorted({"threading", "importlib", "__future__", "typing"} & sys.modules.keys()))

import threading  # noqa: E402

import work  # noqa: E402

if "configure" in sys.argv:
    import ringprof

    ringprof.configure()


def at(step):
    """Spins in a function of this name."""
    code = work.spin.__code__
    names = {"co_name": step} | ({"co_qualname": step} if hasattr(code, "co_qualname") else {})
    type(at)(code.replace(**names), vars(work))(30)


def run(thread):
    thread.start()
    thread.join()
    return thread


def rename_self():
    at("before_rename")
    threading.current_thread().name = "renamed by itself"
    at("after_rename")


def wait_for_name(gate):
    gate.wait()
    at("renamed_by_other")
    with open("/proc/thread-self/comm") as comm:
        print(comm.read(), threading.current_thread().name, len(threading.enumerate()))


def without_threading(done):
    at("bare")
    done.set()


at("main")
run(threading.Thread(target=at, args=["long"], name="größer als fünfzehn Bytes"))
run(threading.Thread(target=at, args=["unnamed"]))
ended = run(threading.Thread(target=rename_self, name="at first"))

gate = threading.Event()
waiter = threading.Thread(target=wait_for_name, args=[gate])
waiter.start()
waiter.name = "renamed by main"
ended.name = "ended, and its ident is taken"
gate.set()
waiter.join()

done = threading.Event()
_thread.start_new_thread(without_threading, (done,))
done.wait()

print(type(threading.__loader__), type(threading.__spec__.loader), flush=True)
if os.fork() == 0:
    at("child")
    threading.current_thread().name = "worker"
    at("renamed_child")
    os._exit(0)
os.wait()

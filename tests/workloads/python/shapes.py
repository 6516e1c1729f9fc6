"""Known amounts of work in stacks of known shapes. It does not import the profiler."""

import time

from work import CALLBACK, native, spin


class Shop:
    def checkout(self):
        spin(430)  # line: dear
        spin(130)  # line: cheap

    def search(self):
        spin(240)


def without_gil():
    native().native_spin(100)


def called_back():
    spin(60)


def through_c():
    native().native_call_back(CALLBACK(called_back))


def on_native_thread():
    spin(60)


def größe_计算():
    spin(40)


def descend(levels):
    return descend(levels - 1) if levels else native().native_spin(50)


def main():
    for method in (Shop().checkout, Shop().search):
        start = time.thread_time_ns()
        method()
        print(method.__name__, time.thread_time_ns() - start)
    without_gil()
    through_c()
    native().native_thread(100, CALLBACK(on_native_thread))
    größe_计算()
    descend(300)


main()

"""Work in each kind of child process, and an exit without shutdown()."""

import multiprocessing
import os

import ringprof
from work import spin


def work_as(kind):
    with ringprof.tag_wrapper({"kind": kind}):
        spin(70)


def main():
    assert ringprof.configure(tags={"zone": "eu"}, report_pid=True, sample_rate=250)
    work_as("parent")
    if os.fork() == 0:
        work_as("os.fork")
        os._exit(0)
    os.wait()
    for method in multiprocessing.get_all_start_methods():
        worker = multiprocessing.get_context(method).Process(target=work_as, args=[method])
        worker.start()
        worker.join()
    work_as("last")


if __name__ == "__main__":
    main()

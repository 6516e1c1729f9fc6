"""From 3.12 on, os.fork() warns if there is any other thread. The collector's is safe to leave."""

import os
import sys

_MESSAGE = r"This process \(pid=\d+\) is multi-threaded, use of fork(pty)?\(\) may"


def _is_alone_with_collector() -> bool:
    try:
        threads = os.listdir("/proc/self/task")
        if len(threads) != 2:
            return False
        for thread in threads:
            with open(f"/proc/self/task/{thread}/comm", "rb") as name:
                if name.read() == b"ringprof\n":
                    return True
    except OSError:
        pass
    return False


def _before_fork() -> None:
    import warnings

    for entry in warnings.filters[:]:
        if getattr(entry[1], "pattern", None) == _MESSAGE:
            warnings.filters.remove(entry)  # type: ignore[attr-defined]
    if _is_alone_with_collector():
        warnings.filterwarnings("ignore", _MESSAGE, DeprecationWarning)


if sys.version_info >= (3, 12):
    os.register_at_fork(before=_before_fork)

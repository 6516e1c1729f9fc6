"""Registers Python's threads with the collector, and reports their names.

`ringprof run` loads this module without the package, so it imports nothing that is not loaded yet.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from ringprof import _native
else:
    _native = sys.modules["ringprof._native"]

_followed: "list[ModuleType]" = []
_reports_names = False


def report_names(is_wanted: bool) -> None:
    """Turns the reporting of names on or off, for running threads and for later ones."""
    global _reports_names
    _reports_names = is_wanted
    for threading in _followed:
        for thread in threading.enumerate():
            _report_name(threading, thread)


def name_main_thread() -> None:
    """Gives the calling thread the name that `threading` would, without importing that."""
    _native.name_thread(sys.modules["_thread"].get_ident(), 0, b"MainThread")


def follow(threading: "ModuleType") -> None:
    """Patches a `threading` module, so that we are called when a thread starts or is renamed."""
    if threading in _followed:
        return
    _followed.append(threading)
    # Each new thread calls this method on itself. It is not left on the thread's stack.
    set_native_id = threading.Thread._set_native_id
    name = threading.Thread.name

    def register(thread: "Any") -> None:
        set_native_id(thread)
        # A collector that was loaded by an import is too late to interpose pthread_create.
        if _native.session():
            _native.register_thread()
        _report_name(threading, thread)

    def rename(thread: "Any", value: str) -> None:
        name.fset(thread, value)
        # The ident of a thread that has ended soon passes to another.
        if thread in threading._limbo or threading._active.get(thread._ident) is thread:
            _report_name(threading, thread)

    threading.Thread._set_native_id = register
    threading.Thread.name = name.setter(rename)


def _report_name(threading: "ModuleType", thread: "Any") -> None:
    """Reads the private attributes, since a subclass's properties could raise."""
    if not (_reports_names and thread._ident and thread._native_id):
        return
    name = str(thread._name).replace("\0", "").encode(errors="backslashreplace")
    # Python invents this name for a thread that it did not start. The kernel's name is more useful.
    if isinstance(thread, threading._DummyThread) and name.startswith(b"Dummy-"):
        return
    is_real = _native.name_thread(thread._ident, thread._native_id, name)
    # gevent gives the main thread the ident of its greenlet.
    if not is_real and thread is threading.main_thread():
        _native.name_thread(0, os.getpid(), name)

"""Loads the extension without the package, whose import would slow every process's start."""

import _imp
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib import machinery
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any
else:  # the same classes, which the interpreter has loaded already
    import _frozen_importlib_external as machinery
    from _frozen_importlib import ModuleSpec

# PYTHONPATH may name this folder by a link that goes away when the command ends.
_PACKAGE = os.path.dirname(os.path.realpath(os.path.dirname(__file__)))
_EXTENSION = "ringprof._native"
_THREADS = "ringprof._threads"

_threads: "Any" = None


class RingprofFinder:
    """Makes `import ringprof` give the package that belongs to the collector in this process."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "ringprof":
            return None
        return machinery.PathFinder.find_spec(name, [os.path.dirname(_PACKAGE)])


class ThreadingFinder:
    """Detects when the program imports `threading`. We must not import it ourselves."""

    @staticmethod
    def find_spec(name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name != "threading" or ThreadingFinder not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(ThreadingFinder) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and hasattr(spec.loader, "exec_module"):
                spec.loader = _ThreadingLoader(spec)  # type: ignore[assignment]
            if spec:
                return spec
        return None


class _ThreadingLoader:
    """Wraps the real loader, so that we can patch `threading` right after it has run."""

    def __init__(self, spec: "ModuleSpec") -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _follow(module)


def _follow(threading: "ModuleType") -> None:
    # A program may have a module of its own by that name.
    if hasattr(getattr(threading, "Thread", None), "_set_native_id"):
        _threads.follow(threading)


def _report_thread_names() -> None:
    global _threads
    loader = machinery.SourceFileLoader(_THREADS, os.path.join(_PACKAGE, "_threads.py"))
    _threads = sys.modules[_THREADS] = type(sys)(_THREADS)
    loader.exec_module(_threads)
    _threads.name_main_thread()
    if "threading" in sys.modules:
        _follow(sys.modules["threading"])
    _threads.report_names(True)
    sys.meta_path.insert(0, ThreadingFinder)


def attach() -> str:
    """Returns the reason why there will be no Python frames, or an empty string."""
    path = os.path.join(_PACKAGE, "_native" + _imp.extension_suffixes()[0])
    if sys.implementation.name != "cpython" or "t" in sys.abiflags:
        return "it can read only CPython with the GIL"
    if not os.path.exists(path):
        return "ringprof was not built for it; `pip install` ringprof there, or see -Dpythons"
    loader = machinery.ExtensionFileLoader(_EXTENSION, path)
    try:
        extension = loader.create_module(ModuleSpec(_EXTENSION, loader, origin=path))
    except ImportError as error:
        return "" if "subinterpreter" in str(error) else str(error)
    sys.modules[_EXTENSION] = extension
    sys.meta_path.insert(0, RingprofFinder)
    if extension.wants_thread_names():
        _report_thread_names()
    return str(extension.refusal)

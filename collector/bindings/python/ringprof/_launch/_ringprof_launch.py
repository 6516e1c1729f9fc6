"""Loads the extension alone: importing the package would slow the start of every process."""

import _imp
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib import machinery
    from importlib.machinery import ModuleSpec
else:  # the same classes, which the interpreter has loaded already
    import _frozen_importlib_external as machinery
    from _frozen_importlib import ModuleSpec

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_EXTENSION = "ringprof._native"


class RingprofFinder:
    """Makes `import ringprof` give the package that belongs to the collector in this process."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "ringprof":
            return None
        return machinery.PathFinder.find_spec(name, [os.path.dirname(_PACKAGE)])


def attach() -> str:
    """Returns why there will be no Python frames, or nothing."""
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
    return str(extension.refusal)

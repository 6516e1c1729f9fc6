"""Prints what the build must know of the interpreter that runs it, or fails with the reason."""

import os
import sys
import sysconfig

include = sysconfig.get_path("include")
if not (3, 10) <= sys.version_info[:2] <= (3, 14) or sys.implementation.name != "cpython":
    sys.exit("it is not CPython 3.10 to 3.14")
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit("it is free-threaded")
if not os.path.exists(os.path.join(include, "internal", "pycore_context.h")):
    sys.exit("its headers are not in " + include + "; install python3-dev")
lines = [sysconfig.get_config_var("EXT_SUFFIX"), include, sysconfig.get_path("platinclude")]
print("\n".join(lines))

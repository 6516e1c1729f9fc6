"""`ringprof run` puts this folder first on PYTHONPATH. Any Python, 2 included, may import this."""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))

if "libringprof" in os.environ.get("LD_PRELOAD", "") and "ringprof._native" not in sys.modules:
    _problem = "it can read CPython 3.10 to 3.14"
    if (3, 10) <= sys.version_info[:2] <= (3, 14):
        _problem = __import__("_ringprof_launch").attach()
        del sys.modules["_ringprof_launch"]
    _rings = os.environ.get("RINGPROF_SESSION") or os.environ.get("RINGPROF_SIDECAR")
    if _problem and _rings:
        # Standard error belongs to the program, so leave the message for the exporter, as a
        # symbolic link: see shm/session/notice_link.h.
        _words = ["native frames only for", sys.executable or "Python"]
        _notice = " ".join(_words) + " (" + sys.version.split()[0] + "): " + _problem
        try:
            os.symlink(_notice, os.path.join(_rings, "notice-" + str(sum(map(ord, _notice)))))
        except OSError:
            _rings = None  # another process has reported it, or the session is over

# Take our folder off sys.path, and import the sitecustomize that this file has shadowed.
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    if "sitecustomize" not in (getattr(_error, "name", None) or str(_error)):
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)

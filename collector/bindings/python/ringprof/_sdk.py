"""What Pyroscope's own SDK sends without being asked, and so what queries may rely on."""

import os
import sys

from ringprof import _native


def runtime_name() -> str:
    return sys.implementation.name


def runtime_version() -> str:
    version = sys.implementation.version
    return ".".join(map(str, version[:3] if version.releaselevel == "final" else version))


def default_settings() -> dict[str, object]:
    """To go before the caller's. An option wins over a variable, so those are heeded here."""
    tags = {
        "process.runtime.name": runtime_name(),
        "process.runtime.version": runtime_version(),
        "otel.scope.name": "com.grafana.pyroscope/python",
        "otel.scope.version": _native.version,
    }
    given_tags = _variable("RINGPROF_TAGS") + _variable("PYROSCOPE_LABELS")
    return {
        "label-names": None if _variable("RINGPROF_LABEL_NAMES") else "as-given",
        "tags": {key: value for key, value in tags.items() if key not in given_tags} or None,
    }


def _variable(name: str) -> str:
    """Empty too if it holds only blanks and quotes, which the collector takes for unset."""
    return os.environ.get(name, "").strip("\"' \t\r\n")

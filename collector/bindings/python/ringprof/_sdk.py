"""The defaults and labels of Pyroscope's own SDK, which users' queries may rely on."""

import sys

from ringprof import _native


def runtime_name() -> str:
    return sys.implementation.name


def runtime_version() -> str:
    version = sys.implementation.version
    return ".".join(map(str, version[:3] if version.releaselevel == "final" else version))


def default_settings() -> dict[str, object]:
    """The collector applies these last, and only where no option or variable is set."""
    return {
        "sdk-default:server": "http://localhost:4040",
        "sdk-default:label-names": "as-given",
        "sdk-default:tags": {
            "process.runtime.name": runtime_name(),
            "process.runtime.version": runtime_version(),
            "otel.scope.name": "com.grafana.pyroscope/python",
            "otel.scope.version": _native.version,
        },
    }

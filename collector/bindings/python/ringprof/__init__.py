"""A continuous profiler. `import ringprof as pyroscope` replaces Pyroscope's own SDK."""

from __future__ import annotations

import enum
import logging
import warnings
from collections.abc import Mapping

from ringprof import _native, _session
from ringprof._native import add_thread_tag, remove_thread_tag, tag_wrapper
from ringprof._sdk import runtime_name, runtime_version
from ringprof._session import LOGGER, flush, shutdown

__all__ = [
    "LOGGER",
    "LineNo",
    "ProfilerImplementation",
    "add_thread_tag",
    "build_summary",
    "change_name",
    "configure",
    "configure_experimental_stack_profiler",
    "flush",
    "remove_tags",
    "remove_thread_tag",
    "runtime_name",
    "runtime_version",
    "shutdown",
    "stop",
    "tag",
    "tag_wrapper",
    "test_logger",
]
__version__ = _native.version

_DEFAULT_DEPTH = 128
_MAX_DEPTH = 1000


class LineNo(enum.IntEnum):
    """Which line a Python frame carries."""

    LastInstruction = 0
    First = 1
    NoLine = 2


class ProfilerImplementation(enum.IntEnum):
    """Accepted for compatibility with the official SDK. ringprof has only one sampler."""

    PySpy = 0
    Stack = 1


def configure(
    app_name: str | None = None,
    application_name: str | None = None,
    server_address: str | None = None,
    basic_auth_username: str | None = "",
    basic_auth_password: str | None = "",
    enable_logging: bool = False,
    sample_rate: int | None = None,
    oncpu: bool = True,
    native: bool | None = None,
    gil_only: bool = False,
    report_pid: bool = False,
    report_thread_id: bool = False,
    report_thread_name: bool = False,
    tags: Mapping[str, object] | None = None,
    tenant_id: str | None = "",
    http_headers: Mapping[str, str] | None = None,
    line_no: LineNo = LineNo.LastInstruction,
    upload_interval: float | None = None,
    mem_enabled: bool = False,
    mem_max_nframe: int | None = None,
    mem_heap_sample_size: int | None = None,
    mem_enable_mem_domain: bool = True,
    cpu_enabled: bool = True,
    cpu_implementation: ProfilerImplementation = ProfilerImplementation.PySpy,
    *,
    auth_token: str | None = "",
    detect_subprocesses: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> bool:
    """Starts profiling this process and those that it forks.

    An option that is left out comes from the environment. `settings` takes any of ringprof's
    settings by name, as in {"output": "cpu.html"}. On failure it logs why and returns False.
    """
    if app_name is not None:
        _deprecated("app_name is deprecated, use application_name")
    kinds = {"cpu": cpu_enabled, "wall": cpu_enabled and not oncpu, "heap": mem_enabled}
    labels = {"pid": report_pid, "thread_id": report_thread_id, "thread_name": report_thread_name}
    profile = ",".join(kind for kind, wanted in kinds.items() if wanted)
    heap_depth = min(mem_max_nframe or 0, _MAX_DEPTH)
    if not profile:
        return _session.refuse("cpu_enabled and mem_enabled are both off")
    if mem_max_nframe is not None and mem_max_nframe < 1:
        return _session.refuse("mem_max_nframe must be at least 1")

    chosen = {
        "app": app_name or application_name,
        "server": server_address,
        "auth-user": basic_auth_username,
        "auth-password": basic_auth_password,
        "auth-token": auth_token,
        "tenant": tenant_id,
        "headers": http_headers or None,
        "rate": sample_rate,
        "interval": upload_interval,
        "profile": None if profile == "cpu" else profile,
        "labels": ",".join(label for label, wanted in labels.items() if wanted),
        "native-frames": None if native is None else bool(native),
        "subprocesses": "off" if detect_subprocesses is False else None,
        "heap-interval": mem_heap_sample_size,
        "depth": heap_depth if mem_enabled and heap_depth > _DEFAULT_DEPTH else None,
        "log-level": _log_level() if enable_logging else None,
        **{name.replace("_", "-"): value for name, value in (settings or {}).items()},
    }
    sampling = _session.SamplingOptions(
        LineNo(line_no), bool(gil_only), heap_depth, bool(mem_enable_mem_domain), report_thread_name
    )
    return _session.start(chosen, tags or {}, sampling)


def _log_level() -> str:
    return "debug" if LOGGER.isEnabledFor(logging.DEBUG) else "info"


def _deprecated(message: str) -> None:
    warnings.warn(message, DeprecationWarning, stacklevel=3)


# The functions below exist in the official SDK too, where they also only warn.


def configure_experimental_stack_profiler(*values: object, **options: object) -> bool:
    _deprecated("ringprof has one sampler, which these options do not apply to")
    return False


def stop() -> None:
    _deprecated("stop() does nothing, use shutdown()")


def change_name(name: str) -> None:
    _deprecated("change_name() does nothing, give application_name to configure()")


def tag(tags: Mapping[str, object]) -> None:
    _deprecated("tag() does nothing, use tag_wrapper()")


def remove_tags(*keys: str) -> None:
    _deprecated("remove_tags() does nothing, use remove_thread_tag()")


def build_summary() -> None:
    _deprecated("build_summary() does nothing")


def test_logger() -> None:
    _deprecated("test_logger() does nothing")

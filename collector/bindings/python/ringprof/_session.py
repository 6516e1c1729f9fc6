"""Starts and stops profiling, in this process and in its multiprocessing workers."""

from __future__ import annotations

import errno
import logging
import os
import sys
import threading
from collections.abc import Callable, Mapping

from ringprof import _native, _sdk, _threads

LOGGER = logging.getLogger("ringprof")

_OFF = ("off", "false", "no", "0")
# The settings that a worker needs to record into its parent's session. None is a secret.
_WORKER_SETTINGS = (
    *("app", "profile", "rate", "depth", "unwinder", "labels", "native-frames", "ring-max"),
    *("heap-interval", "log-level"),
)


class SamplingOptions:
    """How samples of the interpreter are taken."""

    def __init__(
        self,
        line_choice: int = 0,
        gil_only: bool = False,
        heap_depth: int = 0,
        buffers: bool = True,
        thread_names: bool = False,
    ) -> None:
        self.native_options = (int(line_choice), gil_only, heap_depth, buffers)
        self.thread_names = thread_names


class _Session:
    def __init__(
        self, settings: Mapping[str, object], tags: Mapping[str, object], sampling: SamplingOptions
    ) -> None:
        self.settings = settings
        self.tags = {str(key): str(value) for key, value in tags.items()}
        self.sampling = sampling
        self.pid = os.getpid()

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        """multiprocessing pickles this for a worker that is not forked from us."""
        settings = {name: self.settings.get(name) for name in _WORKER_SETTINGS}
        folder = _native.session() if self is _current else None
        return _join, (folder, settings, self.tags, self.sampling)


_current: _Session | None = None


def refuse(reason: str | None) -> bool:
    LOGGER.error("ringprof: not profiling: %s", reason)
    return False


def start(
    settings: Mapping[str, object], tags: Mapping[str, object], sampling: SamplingOptions
) -> bool:
    global _current
    if _current and _current.pid == os.getpid():
        LOGGER.warning("ringprof: profiling has been started already; call shutdown() first")
        return False
    if _current and _current.settings != settings:  # a forked worker with its own settings
        shutdown()

    session = _Session(settings, tags, sampling)
    # Do this before the start too: a waiting thread keeps its first stack for as long as it waits.
    _native.set_sampling_options(*sampling.native_options)
    _register_running_threads()
    _follow_threads(sampling)
    try:
        if _native.session():  # under `ringprof run`, or forked from a profiled parent
            for key, value in session.tags.items():
                _native.set_process_tag(_encode(key), _encode(value))
        else:
            chosen = {"tags": session.tags or None, **settings, **_sdk.default_settings()}
            _native.start(*_setting_texts(chosen))
    except OSError as error:
        return refuse(error.strerror)
    except ValueError:
        return refuse("an option holds a NUL character")

    _current = session
    _native.set_sampling_options(*sampling.native_options)
    _follow_threads(sampling)
    _follow_spawned_workers(session)
    if _native.refusal and _native.refusal != "ringprof is turned off":
        LOGGER.warning("ringprof: native frames only: %s", _native.refusal)
    LOGGER.info("ringprof: profiling has started")
    return True


def shutdown() -> bool:
    """Stops, and ships the last window. False if it wasn't started, or that wasn't delivered."""
    global _current
    _current = None
    has_shipped = _ship(_native.stop)
    _native.set_sampling_options(*SamplingOptions().native_options)
    _threads.report_names(_native.wants_thread_names())
    return has_shipped


def flush() -> bool:
    """Ships what has been sampled so far. False if that wasn't delivered."""
    return _ship(_native.flush)


def _ship(call: Callable[[], None]) -> bool:
    try:
        call()
    except OSError as error:
        level = logging.INFO if error.errno == errno.ESRCH else logging.WARNING
        LOGGER.log(level, "ringprof: %s", error.strerror)
        return False
    return True


def _encode(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="backslashreplace")


def _quoted(value: object) -> str:
    escapes = {ord("\\"): "\\\\", ord('"'): '\\"'}
    return f'"{str(value).translate(escapes)}"'


def _setting_text(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_quoted(key)}:{_quoted(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    return str(value)


def _setting_texts(settings: Mapping[str, object]) -> list[bytes]:
    return [
        os.fsencode(f"{name}={_setting_text(item)}")
        for name, value in settings.items()
        if value not in (None, "")
        for item in (value if isinstance(value, list | tuple) else [value])
    ]


def _register_running_threads() -> None:
    own = threading.current_thread()
    _native.register_thread()
    _native.note_earlier_threads(
        *(
            (thread.native_id, thread.ident)
            for thread in threading.enumerate()
            if thread is not own and thread.native_id and thread.ident
        )
    )


def _follow_threads(sampling: SamplingOptions) -> None:
    _threads.follow(threading)
    _threads.report_names(sampling.thread_names or _native.wants_thread_names())


def _follow_spawned_workers(session: _Session) -> None:
    """Puts the session in multiprocessing's _config, which every new Process gets a copy of."""
    if str(session.settings.get("subprocesses")).lower() in _OFF:
        return
    process = sys.modules.get("multiprocessing.process")
    if process and hasattr(process, "_current_process"):
        process.current_process()._config["ringprof"] = session
    elif _MultiprocessingWatch not in sys.meta_path:
        sys.meta_path.insert(0, _MultiprocessingWatch)


class _MultiprocessingWatch:
    """An import hook that finds nothing, and only detects the import of multiprocessing.

    That package imports multiprocessing.reduction right after multiprocessing.process.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "multiprocessing.reduction" and _current:
            _follow_spawned_workers(_current)


def _join(
    folder: str | None,
    settings: Mapping[str, object],
    tags: Mapping[str, object],
    sampling: SamplingOptions,
) -> _Session | None:
    if folder and not _current:
        start({**settings, "sidecar": folder}, tags, sampling)
    return _current

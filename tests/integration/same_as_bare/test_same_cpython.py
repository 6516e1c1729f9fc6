"""The modules of CPython's regression tests that come closest to what a profiler touches."""

from concurrent.futures import ProcessPoolExecutor

import cpython_suite
import pytest
from bare_runs import BARE, MODES
from comparison import public_build_fixture  # noqa: F401

# Each with the fewest cases that must pass bare.
MODULES = {
    "test_signal": 40,
    "test_threadsignals": 5,
    "test_thread": 20,
    "test_threading": 150,
    "test_subprocess": 250,
    "test_fork1": 3,
    "test_wait4": 1,
    "test_faulthandler": 35,
    "test_resource": 9,
    "test_cmd_line": 40,
}
MODES_RUN = [MODES[name] for name in ("cpu", "all", "sidecar")]


@pytest.fixture(scope="module")
def runs(request, public_build):
    """The chosen tests' runs, by module and mode. They mostly sleep, so several go at once."""
    chosen = [
        item.callspec.params for item in request.session.items if item.module is request.module
    ]
    wanted = dict.fromkeys((each["name"], mode) for each in chosen for mode in (BARE, each["mode"]))
    with ProcessPoolExecutor(4) as pool:
        yield {key: pool.submit(cpython_suite.run_module, *key, public_build) for key in wanted}
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("mode", MODES_RUN, ids=lambda mode: mode.name)
@pytest.mark.parametrize("name", MODULES)
def test_same_as_bare(runs, name, mode):
    bare, profiled = runs[name, BARE].result(), runs[name, mode].result()
    assert not bare.problem
    assert list(bare.outcomes.values()).count("passed") >= MODULES[name], bare.details
    found = cpython_suite.unexplained_differences(bare, profiled, mode)
    assert not found, "\n".join(
        f"{case}: {before} -> {after}\n{profiled.details.get(case) or bare.details.get(case, '')}"
        for case, (before, after) in found.items()
    )
    assert not profiled.problem

"""The modules of CPython's regression tests that come closest to what a profiler touches."""

from concurrent.futures import ProcessPoolExecutor

import cpython_suite
import pytest
from comparison import public_build_fixture  # noqa: F401
from modes import MODES, UNPROFILED

# For each module, the fewest cases that must pass unprofiled.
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
    """The selected tests' runs, by module and mode. They mostly sleep, so they run in parallel."""
    chosen = [
        item.callspec.params for item in request.session.items if item.module is request.module
    ]
    wanted = dict.fromkeys(
        (each["name"], mode) for each in chosen for mode in (UNPROFILED, each["mode"])
    )
    with ProcessPoolExecutor(4) as pool:
        yield {key: pool.submit(cpython_suite.run_module, *key, public_build) for key in wanted}
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("mode", MODES_RUN, ids=lambda mode: mode.name)
@pytest.mark.parametrize("name", MODULES)
def test_same_as_unprofiled(runs, name, mode):
    unprofiled, profiled = runs[name, UNPROFILED].result(), runs[name, mode].result()
    assert not unprofiled.problem
    assert list(unprofiled.outcomes.values()).count("passed") >= MODULES[name], unprofiled.details
    found = cpython_suite.unexplained_differences(unprofiled, profiled, mode)
    assert not found, "\n".join(
        f"{case}: {before} -> {after}\n"
        f"{profiled.details.get(case) or unprofiled.details.get(case, '')}"
        for case, (before, after) in found.items()
    )
    assert not profiled.problem

"""Tests every command, endpoint and output with every profile type, language and way of running.

To add one, add a row to profile_types.py, languages.py, ways.py, views.py or readers.py.
tools/dev/test-combinations runs this folder with the exporter and the command under sanitizers.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest
from trial import PAIRS, needs_plain_collector, running
from views import AFTERWARDS, WHILE_RUNNING

pytestmark = needs_plain_collector

# An exporter refuses more commands than this at once.
MAX_CONCURRENT_COMMANDS = 4


@pytest.fixture(scope="module", params=PAIRS)
def finished(request, tmp_path_factory):
    """A trial that ran every WHILE_RUNNING check (see `outcomes`) and then had its host killed."""
    with running(request.param, tmp_path_factory) as trial:
        with ThreadPoolExecutor(MAX_CONCURRENT_COMMANDS) as pool:
            trial.outcomes = {name: pool.submit(row, trial) for name, row in WHILE_RUNNING.items()}
        trial.kill_host()
        yield trial


@pytest.mark.parametrize("view", WHILE_RUNNING)
def test_while_the_host_runs(finished, view):
    finished.outcomes[view].result()


@pytest.mark.parametrize("view", AFTERWARDS)
def test_after_the_host_is_killed(finished, view):
    AFTERWARDS[view](finished)


def test_nothing_crashes_leaks_or_races(finished):
    finished.check_ending()

"""The combinations that need settings incompatible with those of test_combinations.py."""

import pytest
from trial import PAIRS, needs_plain_collector, running
from views import ON_THEIR_OWN

pytestmark = needs_plain_collector


@pytest.mark.parametrize("view", ON_THEIR_OWN)
@pytest.mark.parametrize("pair", PAIRS)
def test_with_an_exporter_of_its_own(pair, view, tmp_path_factory):
    row, settings = ON_THEIR_OWN[view]
    with running(pair, tmp_path_factory, settings) as trial:
        row(trial)
        trial.stop_host()
        trial.check_ending()

"""The combinations that need settings incompatible with those of test_combinations.py."""

import pytest
from languages import LANGUAGES
from trial import PAIRS, needs_plain_collector, running
from views import ON_THEIR_OWN, high_rate
from ways import WAYS

pytestmark = needs_plain_collector


@pytest.mark.parametrize("view", ON_THEIR_OWN)
@pytest.mark.parametrize("pair", PAIRS)
def test_with_an_exporter_of_its_own(pair, view, tmp_path_factory):
    row, settings = ON_THEIR_OWN[view]
    with running(pair, tmp_path_factory, settings) as trial:
        row(trial)
        trial.stop_host()
        trial.check_ending()


@pytest.mark.parametrize(
    "pair",
    [f"{each.name}-{WAYS[i % len(WAYS)].__name__}" for i, each in enumerate(LANGUAGES)],
)
def test_at_a_high_rate(pair, tmp_path_factory):
    """Each language in one way, which covers every way too."""
    settings = {"rate": "4kHz", "labels": "cpu_mode"}
    with running(pair, tmp_path_factory, host_settings=settings) as trial:
        high_rate(trial)
        trial.stop_host()
        trial.check_ending()

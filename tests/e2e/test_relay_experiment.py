"""The flaky upstream of the demo and the benchmark, held to the published figures."""

from statistics import median

import pytest
from lab.flaky import PIPELINE, PUBLISHED, SEEDS, TUNED, Outcome, run_experiment


@pytest.mark.alone
@pytest.mark.parametrize("settings, share", [(PIPELINE, 1), (TUNED, 0.5)], ids=["same", "tuned"])
def test_a_flaky_upstream_is_hidden_better_than_by_the_published_pipeline(settings, share):
    outcomes = [run_experiment(settings, seed) for seed in SEEDS]
    typical = Outcome(*map(median, zip(*outcomes)))
    assert all(outcome.answered == 100 for outcome in outcomes)
    assert 0 < typical.fresh <= typical.calls <= share * PUBLISHED.calls
    assert typical.mean_ms <= share * PUBLISHED.mean_ms

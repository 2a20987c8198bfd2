"""The flaky upstream of the demo and the benchmark, held to the published counts."""

import pytest
from lab.flaky import PIPELINE, PUBLISHED, TUNED, median_outcome


@pytest.mark.alone
@pytest.mark.parametrize("settings, share", [(PIPELINE, 1), (TUNED, 0.5)], ids=["same", "tuned"])
def test_a_flaky_upstream_is_hidden_better_than_by_the_published_pipeline(settings, share):
    typical = median_outcome(settings)
    assert typical.answered == 100
    assert 0 < typical.fresh <= typical.calls <= share * PUBLISHED.calls

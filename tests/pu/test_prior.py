import numpy as np
import pytest

from pustream.errors import InputError
from pustream.pu import estimate_prior
from tests.pu.problems import mixture


def estimates(prior, apart, count=2000):
    rng = np.random.default_rng(0)
    found = [
        estimate_prior(rng.normal(size=count), mixture(rng, count, prior, 1, apart)[0][:, 0])
        for _ in range(200)
    ]
    values, low, high = np.array([(each.prior, each.low, each.high) for each in found]).T
    assert np.all((low >= 0) & (low <= values) & (values <= high) & (high <= 1))
    return values, low, high


@pytest.mark.parametrize("prior", [0, 0.05, 0.5, 0.9, 0.98, 1])
def test_the_estimate_is_close_and_its_interval_covers(prior):
    values, low, high = estimates(prior, apart=5)
    assert np.abs(values - prior).mean() < 0.015
    assert np.mean((low <= prior) & (prior <= high)) >= 0.95
    assert np.mean(high - low) < 0.1


@pytest.mark.parametrize("count", [3, 30, 2000])
@pytest.mark.parametrize(("prior", "apart"), [(1, 0), (0.5, 0), (0.5, 1), (0.9, 2)])
def test_the_upper_limit_holds_however_the_classes_overlap(prior, apart, count):
    assert np.mean(estimates(prior, apart, count)[2] >= prior) >= 0.95


def test_scores_that_all_tie_show_no_negatives():
    assert estimate_prior(np.zeros(100), np.zeros(300)).prior == 1


@pytest.mark.parametrize("scores", [np.array([]), np.array([np.nan]), np.zeros((2, 2))])
def test_unusable_scores_are_refused(scores):
    with pytest.raises(InputError, match="unlabeled_scores"):
        estimate_prior(np.zeros(5), scores)

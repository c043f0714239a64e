import numpy as np
import pytest

from pustream.pu import Gaussian, NotConverged, zero_one_risk
from pustream.pu.fit import fitter
from pustream.pu.selection import cross_validate, select
from tests.pu.problems import mixture

RNG = np.random.default_rng(0)
POSITIVES, UNLABELED = mixture(RNG, 150, 1)[0], mixture(RNG, 300, 0.6)[0]
NARROW, FITTING = (Gaussian(np.r_[POSITIVES, UNLABELED], width) for width in (0.01, 1.5))


def test_the_zero_one_risk_estimates_the_error_without_negative_labels():
    rng = np.random.default_rng(0)
    (positives, _), (unlabeled, truth) = mixture(rng, 100_000, 1), mixture(rng, 100_000, 0.3)
    error = np.mean((unlabeled[:, 0] + 1 > 0) != truth)
    assert zero_one_risk(positives[:, 0] + 1, unlabeled[:, 0] + 1, 0.3) == pytest.approx(error, abs=0.005)


def test_a_width_that_memorises_the_rows_loses():
    assert select(POSITIVES, UNLABELED, 0.6, [NARROW, FITTING], fitter("squared", 0.6)).basis is FITTING


def test_a_candidate_that_does_not_converge_is_left_out():
    ridges = [
        each.ridge for each in cross_validate(POSITIVES, UNLABELED, 0.6, [FITTING], fitter("squared", 0.6))
    ]

    def fit(positives, unlabeled, ridge, start):
        if ridge < ridges[1]:
            raise NotConverged
        return fitter("squared", 0.6)(positives, unlabeled, ridge, start)

    assert [each.ridge for each in cross_validate(POSITIVES, UNLABELED, 0.6, [FITTING], fit)] == ridges[:2]
    with pytest.raises(NotConverged, match="No basis and ridge"):
        select(POSITIVES, UNLABELED, 0.6, [FITTING], fit, ridge=ridges[2])

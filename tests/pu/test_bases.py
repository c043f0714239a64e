import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.preprocessing import PolynomialFeatures

from pustream.errors import InputError
from pustream.pu import Gaussian, Polynomial
from pustream.pu.bases import choose_centres, median_distance

ROWS = np.random.default_rng(0).normal(size=(30, 3))


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_the_polynomial_has_every_monomial(degree):
    assert Polynomial(degree)(ROWS) == pytest.approx(PolynomialFeatures(degree).fit_transform(ROWS)[:, 1:])


def test_a_polynomial_too_large_to_fit_is_refused():
    with pytest.raises(InputError, match="Lower the degree"):
        Polynomial(3)(np.zeros((1, 100)))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_gaussians_follow_the_formula_even_far_from_the_origin(offset):
    expected = np.exp(-cdist(ROWS, ROWS[:5], "sqeuclidean") / 8)
    assert Gaussian(ROWS[:5] + offset, width=2)(ROWS + offset) == pytest.approx(expected, abs=1e-6)


def test_centres_are_all_rows_or_a_bounded_sample():
    rng = np.random.default_rng(0)
    assert np.array_equal(choose_centres(ROWS, None, rng), ROWS)
    assert len(np.unique(choose_centres(ROWS, 10, rng), axis=0)) == 10


def test_the_median_distance_ignores_repeats_and_is_never_zero():
    assert median_distance(np.r_[ROWS, ROWS[[0] * 200]]) == pytest.approx(np.median(pdist(ROWS)))
    assert median_distance(np.ones((5, 2))) == 1

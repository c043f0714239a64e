import numpy as np
import pytest
from sklearn.svm import SVC

from pustream.errors import InputError
from pustream.pu import NotSeparable, hard_margin


@pytest.mark.parametrize("seed", range(12))
def test_the_hard_margin_matches_libsvm(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(rng.choice([20, 400]), rng.choice([1, 2, 30])))
    side = rows @ rng.normal(size=rows.shape[1])
    side = (side - np.median(side)) / side.std()
    rows, positive = rows[abs(side) > 0.05], side[abs(side) > 0.05] > 0
    plane, svm = (
        hard_margin(rows[positive], rows[~positive]),
        SVC(kernel="linear", C=1e8, tol=1e-8).fit(rows, positive),
    )
    assert plane.coef == pytest.approx(svm.coef_[0], abs=2e-3 * np.linalg.norm(plane.coef))
    margins = np.where(positive, 1, -1) * plane.signed_distance(rows)
    assert margins.min() == pytest.approx(1 / np.linalg.norm(svm.coef_), rel=1e-4)


@pytest.mark.parametrize(("scale", "gap"), [(1e-6, 1), (1e6, 1), (1, 1e-4)])
def test_distances_are_in_the_rows_units_however_thin_the_margin(scale, gap):
    positives = np.array([[gap, 0], [gap, 4], [5, 1]]) * scale
    plane = hard_margin(positives, positives * [-1, 1])
    assert plane.signed_distance(positives) == pytest.approx(positives[:, 0], rel=1e-3)


@pytest.mark.parametrize("negatives", [[[0, 1], [1, 0]], [[0, 0]], [[0.5, 0.5]]])
def test_classes_that_no_hyperplane_separates_get_a_clear_error(negatives):
    with pytest.raises(NotSeparable, match="No hyperplane separates"):
        hard_margin([[0, 0], [1, 1]], negatives)


def test_a_missing_class_is_refused():
    with pytest.raises(InputError, match="negatives needs rows"):
        hard_margin(np.ones((2, 2)), np.empty((0, 2)))

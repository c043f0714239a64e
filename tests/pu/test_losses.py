import numpy as np
import pytest
from scipy.special import xlogy

from pustream.errors import InputError
from pustream.pu import solve
from pustream.pu.losses import CONVEX_LOSSES, STREAM_LOSSES, check_loss
from tests.pu.problems import TABLE_1, gaussian_problem

Z = np.linspace(-4, 4, 161)
UNIT, WIDE = np.linspace(0, 1, 4001), np.linspace(-2, 3, 20_001)
# The paper's f, where t ranges, and the constant by which f's conjugate lies below loss(-z).
TABLE_2 = {
    "squared": (lambda t: (t - 0.5) ** 2, WIDE, 0.25),
    "modified_huber": (lambda t: (t - 0.5) ** 2, UNIT, 0.25),
    "double_hinge": (lambda t: np.abs(t - 0.5), UNIT, 0.5),
    "logistic": (lambda t: xlogy(t, t) + xlogy(1 - t, 1 - t), UNIT, 0),
}


@pytest.mark.parametrize("name", CONVEX_LOSSES)
def test_each_loss_is_the_papers_and_its_composite_is_minus_z(name):
    loss = CONVEX_LOSSES[name].value
    assert loss(Z) == pytest.approx(TABLE_1[name](Z))
    assert loss(Z) - loss(-Z) == pytest.approx(-Z)


@pytest.mark.parametrize("name", TABLE_2)
def test_the_conjugates_of_table_2_hold(name):
    f, t, constant = TABLE_2[name]
    loss = CONVEX_LOSSES[name]
    assert (np.outer(Z, t) - f(t)).max(axis=1) == pytest.approx(loss.value(-Z) - constant, abs=1e-5)
    assert loss.conjugate(t) == pytest.approx(f(t) - constant)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("hinge", "not linear"), ("exponential", "not linear"), ("huber", "no loss of that name")],
)
def test_a_loss_that_would_be_biased_is_refused_with_the_reason(name, reason):
    with pytest.raises(InputError, match=f"{reason}.*Choose from double_hinge"):
        solve(gaussian_problem(0), name)


def test_a_stream_may_use_neither_the_perceptron_nor_the_ramp():
    for name in STREAM_LOSSES:
        check_loss(name)
    with pytest.raises(InputError, match="g = 0"):
        check_loss("perceptron")
    with pytest.raises(InputError, match="not convex"):
        check_loss("ramp")


def test_the_perceptron_is_degenerate():
    problem = gaussian_problem(0, rows=3000, ridge=0.1)
    fits = [solve(problem, loss, tolerance=1e-8) for loss in ("perceptron", "double_hinge")]
    perceptron, double_hinge = (np.abs(problem.unlabeled @ fit.coef + fit.intercept).mean() for fit in fits)
    assert perceptron < double_hinge / 10

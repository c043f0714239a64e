"""Carry a fit over to the next problem, when the rows have slid and the basis has changed."""

import numpy as np
from scipy import linalg

from pustream.arrays import Floats, Ints
from pustream.pu.least_squares import bounded_least_squares, cholesky
from pustream.pu.problem import Problem, WarmStart, check_array

# The projection's ridge, as a share of the problem's: enough to keep unidentified coefficients at the centre.
_RIDGE_SHARE = 0.03


def carry_over(problem: Problem, old_g: Floats, dual: Floats | None = None) -> WarmStart:
    """A start whose `g`, in `problem`'s basis and bounds, is nearest to `old_g` on its unlabeled rows."""
    check_array("old_g", old_g, (len(problem.unlabeled),))
    weights = np.ones(len(old_g)) if problem.weights is None else problem.weights
    weights = weights / weights.sum()
    penalty = problem.penalty
    mean = weights @ problem.unlabeled
    rows = (problem.unlabeled - mean) * np.sqrt(weights)[:, None]
    ridge, gram = _RIDGE_SHARE * problem.ridge, rows.T @ rows
    root = cholesky(gram + ridge * np.eye(len(gram)))
    moments = (old_g * np.sqrt(weights)) @ rows + ridge * penalty.centre
    coef = bounded_least_squares(
        root, linalg.solve_triangular(root, moments, trans="T"), penalty.lower, penalty.upper
    )
    return WarmStart(coef, float(weights @ old_g - mean @ coef), dual)


def carry_duals(old_dual: Floats, old_ids: Ints, ids: Ints) -> Floats:
    """The dual of each row in `ids` that is also in `old_ids`, and NaN for the others.

    >>> carry_duals(np.array([0.0, 0.5, 1.0]), np.array([7, 8, 9]), np.array([9, 10, 8]))
    array([1. , nan, 0.5])
    """
    _, old, new = np.intersect1d(old_ids, ids, return_indices=True)
    dual = np.full(len(ids), np.nan)
    dual[new] = old_dual[old]
    return dual

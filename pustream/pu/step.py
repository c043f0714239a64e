"""One step on a softened sum of hinges, as a small QP for OSQP.

Only the hinges nearest to a bend can change regime, so only they and the bounds enter the QP one by one.
Every other hinge is linear or quadratic around the present point, and all of those fold into one Hessian.
OSQP gets the dual of that model: a box-constrained QP whose size does not grow with the number of rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pustream.arrays import Floats, Ints
from pustream.pu.hinges import SoftHinges
from pustream.pu.least_squares import cholesky
from pustream.pu.qp import STEPS, box_qp_iterates

WORKING_SET = 40
# A step is good enough once it gains all but this share of what the model's best step could.
SHORTFALL = 0.3
_MOST_ITERATIONS = 400


@dataclass(frozen=True, eq=False)
class Step:
    """A change that respects the bounds. No change could lower the model by more than `promise`."""

    coef: Floats
    intercept: float
    promise: float
    iterations: int


def find_step(soft: SoftHinges, coef: Floats, intercept: float, max_iterations: int) -> Step:
    hinges, penalty = soft.hinges, soft.hinges.penalty
    excess = hinges.excess(coef, intercept)
    levels, slopes = soft.levels(excess), soft.slopes(excess)
    gradient = hinges.gradient(slopes) + penalty.ridge * (coef - penalty.centre)
    gradient = np.append(gradient, hinges.weight @ slopes - hinges.mass)
    to_bend = np.abs(np.abs(levels - 0.5) - 0.5)
    working = np.argpartition(to_bend, min(WORKING_SET, len(to_bend) - 1))[:WORKING_SET]
    curvatures = (levels == slopes) * hinges.weight / soft.softness
    hessian = _fold(soft, curvatures, working, reach=soft.softness + float(np.abs(excess).mean()))

    # A variable for each working hinge (the change in its weighted slope), then one for each bound.
    count, weight, level, slope = len(working), hinges.weight[working], levels[working], slopes[working]
    rows = np.c_[hinges.rows[hinges.row[working]], np.ones(count)]
    bound_rows, slack = _bounds(coef, penalty.lower, penalty.upper)
    normals, none = np.r_[rows, bound_rows], np.zeros(len(slack))
    own = np.r_[soft.softness / weight, none]
    reward = np.r_[soft.softness * (level - slope), -slack]
    lower, upper = np.r_[-weight * slope, none], np.r_[weight * (1 - slope), none + np.inf]

    root = cholesky(hessian)
    whitened = linalg.solve_triangular(root, np.c_[gradient, normals.T], trans="T", check_finite=False)
    pull, normals = whitened[:, 0], whitened[:, 1:]
    stiffness = np.abs(bound_rows) @ (np.diag(hessian) + weight @ rows**2 / soft.softness)
    unit = np.sqrt(np.r_[weight / soft.softness, stiffness])
    held = np.maximum(1e-12, -bound_rows @ gradient) * (slack < 1e-4)
    iterates = box_qp_iterates(
        hessian=(normals.T @ normals + np.diag(own)) * unit * unit[:, None],
        cost=(pull @ normals - reward) * unit,
        lower=lower / unit,
        upper=upper / unit,
        start=np.r_[np.zeros(count), held] / unit,
        multipliers=np.r_[reward[:count], -(slack + 1e-12) * (held == 0)] * unit,
    )

    iterations = 0
    while True:
        forces, iterations = next(iterates) * unit, iterations + STEPS
        step = -linalg.solve_triangular(root, pull + normals @ forces, check_finite=False)
        step[:-1] = penalty.clip(coef + step[:-1]) - coef
        change = rows @ step
        turn = np.clip(level + change / soft.softness, 0, 1) - slope
        gain = -(gradient + hessian @ step / 2) @ step
        gain -= (weight * turn) @ (change + reward[:count] - soft.softness * turn / 2)
        forces = np.clip(forces, lower, upper)
        promise = float(np.sum((pull + normals @ forces) ** 2) / 2 + (own * forces / 2 - reward) @ forces)
        if gain >= (1 - SHORTFALL) * promise or iterations >= min(max_iterations, _MOST_ITERATIONS):
            return Step(step[:-1], float(step[-1]), promise, iterations)


def _fold(soft: SoftHinges, curvatures: Floats, working: Ints, reach: float) -> Floats:
    """The Hessian, in the coefficients and the intercept, of the ridge and the hinges left out."""
    hinges, curvatures = soft.hinges, curvatures.copy()
    curvatures[working] = 0
    by_row = np.bincount(hinges.row, curvatures, len(hinges.rows))
    bent = np.flatnonzero(by_row)
    scaled = np.c_[hinges.rows[bent], np.ones(len(bent))] * np.sqrt(by_row[bent])[:, None]
    hessian = scaled.T @ scaled
    # The intercept has no ridge. A faint pull towards its present value keeps the Hessian definite.
    ridge = np.append(np.full(len(hinges.pull), hinges.penalty.ridge), 1e-4 * hinges.weight.mean() / reach)
    return np.asarray(hessian + np.diag(ridge))


def _bounds(coef: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The finite bounds, as `rows @ step <= slack`."""
    slack = np.r_[upper - coef, coef - lower]
    finite = np.flatnonzero(np.isfinite(slack))
    rows = np.zeros((len(finite), len(coef) + 1))
    rows[np.arange(len(finite)), finite % len(coef)] = np.where(finite < len(coef), 1, -1)
    return rows, slack[finite]

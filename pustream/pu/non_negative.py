"""Keep the empirical risk from going negative, which only overfitting can make it do.

"risk >= 0" is not a convex constraint, but `max(0, risk) + penalty` is a convex objective. It is the
largest `share * risk + penalty` over shares in [0, 1], and each of those is an ordinary problem with the
ridge divided by the share. So the work is a search for the share.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from pustream.arrays import Floats
from pustream.pu.losses import Loss
from pustream.pu.problem import NotConverged, Problem, Solution, WarmStart, certified

_LEAST_SHARE = 1e-12
_MOST_SOLVES = 100


def empirical_risk(problem: Problem, loss: Loss, coef: Floats, intercept: float) -> float:
    """The objective without its ridge."""
    unlabeled = np.average(loss.value(-(problem.unlabeled @ coef + intercept)), weights=problem.weights)
    return float(unlabeled - problem.prior * (problem.positive_mean @ coef + intercept))


def solve_non_negative(
    problem: Problem,
    solve_at: Callable[[float, WarmStart | None, float], Solution],
    loss: Loss,
    start: WarmStart | None,
    tolerance: float,
) -> Solution:
    """`solve_at(ridge, start, tolerance)` solves the ordinary problem with another ridge."""
    penalty = problem.penalty

    def risk(fit: Solution) -> float:
        return empirical_risk(problem, loss, fit.coef, fit.intercept)

    loose = solve_at(problem.ridge, start, tolerance)
    if risk(loose) >= 0:
        return loose
    tight = solve_at(problem.ridge / _LEAST_SHARE, None, tolerance)
    tried = [(1.0, loose), (_LEAST_SHARE, tight)]
    while len(tried) < _MOST_SOLVES:
        coef, intercept = _zero_risk_between(problem, loss, tight, loose)
        objective = max(0.0, empirical_risk(problem, loss, coef, intercept)) + penalty(coef)
        bounds = [share * (fit.objective - fit.gap) for share, fit in tried]
        if certified(objective, gap := objective - max(bounds), tolerance):
            dual, iterations = tried[np.argmax(bounds)][1].dual, sum(fit.iterations for _, fit in tried)
            return Solution(coef, intercept, dual, objective, max(0.0, gap), iterations)
        # Each fit's value is a line in the share. Try where the two lines cross.
        crossing = (penalty(loose.coef) - penalty(tight.coef)) / (risk(tight) - risk(loose))
        share = float(np.clip(crossing, _LEAST_SHARE, 1))
        fit = solve_at(problem.ridge / share, tried[-1][1].start, tolerance / 4)
        tried.append((share, fit))
        tight, loose = (fit, loose) if risk(fit) >= 0 else (tight, fit)
    raise NotConverged(f"No fit with a non-negative risk was certified in {_MOST_SOLVES} solves")


def _zero_risk_between(
    problem: Problem, loss: Loss, tight: Solution, loose: Solution
) -> tuple[Floats, float]:
    def mix(part: float) -> tuple[Floats, float]:
        coef = problem.penalty.clip((1 - part) * tight.coef + part * loose.coef)
        return coef, (1 - part) * tight.intercept + part * loose.intercept

    def risk(part: float) -> float:
        return empirical_risk(problem, loss, *mix(part))

    return mix(brentq(risk, 0, 1, xtol=1e-15, disp=False) if risk(0) > 0 else 0.0)

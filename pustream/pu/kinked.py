"""Minimise a sum of hinges by the method of multipliers, until the duality gap is small.

Each round rounds the kinks off around the slopes found so far, and takes one step on that softened sum,
which OSQP finds (see `step.py`). When the softened sum is nearly minimal, its slopes become the next
anchors and the kinks get sharper. The gap is always that of the true problem, over all hinges.
"""

import numpy as np

from pustream.arrays import Floats
from pustream.pu.hinges import HingeSum, SoftHinges
from pustream.pu.problem import NotConverged, Solution, WarmStart, certified
from pustream.pu.step import find_step

# The width of a rounded kink, in units of g.
FIRST_SOFTNESS, LEAST_SOFTNESS = 1.0, 1e-7
SHARPENING = 4.0


def minimise_hinges(
    hinges: HingeSum, start: WarmStart | None, tolerance: float, max_iterations: int
) -> Solution:
    """Here `start.dual` and the solution's `dual` have one slope for each hinge."""
    penalty = hinges.penalty
    coef = penalty.clip(penalty.centre if start is None else start.coef)
    best = _Best(hinges, coef)
    intercept = best.intercept
    anchors = (1 + np.sign(hinges.excess(coef, intercept))) / 2
    if start is not None and start.dual is not None:
        anchors = np.where(np.isnan(start.dual), anchors, start.dual)
    best.offer(coef, anchors)
    soft = SoftHinges(hinges, anchors, FIRST_SOFTNESS)

    iterations = 0
    while not certified(best.objective, best.gap, tolerance):
        if iterations >= max_iterations:
            raise NotConverged(f"The duality gap was still {best.gap:.2g} after {iterations} iterations")
        step = find_step(soft, coef, intercept, max_iterations - iterations)
        iterations += step.iterations
        length = soft.line_search(coef, intercept, step.coef, step.intercept)
        coef, intercept = penalty.clip(coef + length * step.coef), intercept + length * step.intercept

        excess = hinges.excess(coef, intercept)
        slopes = soft.slopes(excess)
        gap = best.offer(coef, slopes)
        # The part of the gap that softness causes, against a guess at what more steps could gain.
        rounding = float(hinges.weight @ (np.maximum(excess, 0) - slopes * excess))
        if length == 0:  # OSQP found no descent. Softer kinks make a better conditioned QP.
            soft = SoftHinges(hinges, slopes, min(soft.softness * SHARPENING, 1 / LEAST_SOFTNESS))
        elif min(gap, step.promise * (1 - 0.8 * length)) <= 2 * rounding:
            sharpening = SHARPENING if rounding > tolerance / 4 else 1
            soft = SoftHinges(hinges, slopes, max(soft.softness / sharpening, LEAST_SOFTNESS))
    return Solution(best.coef, best.intercept, best.slopes, best.objective, max(0.0, best.gap), iterations)


class _Best:
    """The lowest objective and the highest lower bound so far, which may come from different rounds."""

    def __init__(self, hinges: HingeSum, coef: Floats) -> None:
        self._hinges, self.coef = hinges, coef
        self.objective, self.intercept = hinges.primal(coef)
        self.bound, self.slopes = -np.inf, np.zeros_like(hinges.weight)

    @property
    def gap(self) -> float:
        return self.objective - self.bound

    def offer(self, coef: Floats, slopes: Floats) -> float:
        """Keep whichever of the two is an improvement, and return the gap between them."""
        objective, intercept = self._hinges.primal(coef)
        if objective < self.objective:
            self.objective, self.coef, self.intercept = objective, coef, intercept
        slopes = self._hinges.balance(slopes)
        if (bound := self._hinges.dual(slopes)) > self.bound:
            self.bound, self.slopes = bound, slopes
        return objective - bound

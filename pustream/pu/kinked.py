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
FIRST_SOFTNESS, LEAST_SOFTNESS = 3.0, 1e-7
SHARPENING = 2.0
# A warm start skips the softest rounds, and begins where rounding the kinks costs about this much.
WARM_ROUNDING = 5e-4
_SHORT_STEP = 0.3


def minimise_hinges(
    hinges: HingeSum, start: WarmStart | None, tolerance: float, max_iterations: int
) -> Solution:
    """Here `start.dual` and the solution's `dual` have one slope for each hinge."""
    penalty = hinges.penalty
    coef = penalty.clip(penalty.centre if start is None else start.coef)
    best = _Best(hinges, coef)
    intercept = best.intercept
    excess = hinges.excess(coef, intercept)
    slopes = (1 + np.sign(excess)) / 2
    if start is not None and start.dual is not None:
        slopes = np.where(np.isnan(start.dual), slopes, start.dual)
    best.offer(coef, slopes)
    if start is None:
        soft = SoftHinges(hinges, slopes, FIRST_SOFTNESS)
    else:
        soft = _resume(hinges, excess, slopes, max(WARM_ROUNDING, tolerance))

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
        if length == 0 or (length < _SHORT_STEP and soft.softness < FIRST_SOFTNESS):
            # The kinks are too sharp for this far from the optimum.
            soft = SoftHinges(hinges, soft.anchors, min(4 * soft.softness, 1 / LEAST_SOFTNESS))
        elif min(gap, step.promise * (1 - 0.8 * length)) <= 2 * rounding:
            sharpening = SHARPENING if rounding > tolerance / 4 else 1
            soft = SoftHinges(hinges, slopes, max(soft.softness / sharpening, LEAST_SOFTNESS))
    return Solution(best.coef, best.intercept, best.slopes, best.objective, max(0.0, best.gap), iterations)


def _resume(hinges: HingeSum, excess: Floats, slopes: Floats, rounding: float) -> SoftHinges:
    """Kinks as sharp as a good guess deserves. Only a hinge that sat on its kink keeps its slope as the
    anchor: the others may now cross either way, so theirs is in the middle."""
    distance, softness = np.abs(excess), FIRST_SOFTNESS
    while hinges.weight @ (distance * np.maximum(0, 0.5 - distance / softness)) > rounding:
        softness /= 1.5
    return SoftHinges(hinges, np.where((slopes > 0) & (slopes < 1), slopes, 0.5), softness)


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

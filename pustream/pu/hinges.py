"""A weighted sum of hinges: the form that the double hinge, the perceptron and each ramp step share."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from pustream.arrays import Floats, Ints
from pustream.pu.penalty import Penalty


@dataclass(frozen=True, eq=False)
class HingeSum:
    """With `g = rows @ coef + intercept`, the objective

        sum(weight * max(0, g[row] - kink)) - pull . coef - mass * intercept + penalty(coef)

    Its dual has a slope in [0, 1] for each hinge, and `weight . slopes = mass`.
    """

    rows: Floats
    row: Ints
    kink: Floats
    weight: Floats
    pull: Floats
    mass: float
    penalty: Penalty

    def excess(self, coef: Floats, intercept: float) -> Floats:
        """How far each hinge's `g` lies above its kink."""
        return np.asarray((self.rows @ coef)[self.row] + intercept - self.kink)

    def primal(self, coef: Floats) -> tuple[float, float]:
        """The objective at the best intercept, which is a weighted quantile, and that intercept."""
        excess = self.excess(coef, 0.0)
        order = np.argsort(-excess)
        filled = np.cumsum(self.weight[order])
        # When the mass ends between two hinges, the whole stretch is optimal: take its middle.
        ends = np.searchsorted(filled, self.mass * np.array([1 - 1e-12, 1 + 1e-12]))
        intercept = -float(excess[order[np.minimum(ends, len(order) - 1)]].mean())
        risk = self.weight @ np.maximum(0, excess + intercept) - self.pull @ coef - self.mass * intercept
        return float(risk) + self.penalty(coef), intercept

    def gradient(self, slopes: Floats) -> Floats:
        """The gradient in `coef`, penalty aside, if the hinges have these slopes."""
        return np.asarray(np.bincount(self.row, self.weight * slopes, len(self.rows)) @ self.rows - self.pull)

    def dual(self, slopes: Floats) -> float:
        """A lower bound on the optimum, from slopes that `balance` has made feasible."""
        return self.penalty.minimum(self.gradient(slopes)) - float((self.weight * slopes) @ self.kink)

    def balance(self, slopes: Floats) -> Floats:
        """Feasible slopes nearby. Those at 0 or 1 are probably right, so they move only if they must."""
        slopes = np.clip(slopes, 0, 1)
        missing = self.mass - self.weight @ slopes
        room: Floats = slopes * (1 - slopes)
        if self.weight @ room < abs(missing):
            room = 1 - slopes if missing > 0 else slopes
        total = self.weight @ room
        return np.clip(slopes + room * (missing / total), 0, 1) if total else slopes


@dataclass(frozen=True, eq=False)
class SoftHinges:
    """The same sum with each kink rounded: a slope moves from its anchor by `excess / softness`."""

    hinges: HingeSum
    anchors: Floats
    softness: float

    def levels(self, excess: Floats) -> Floats:
        """The slopes before they are cut off at 0 and 1."""
        return self.anchors + excess / self.softness

    def slopes(self, excess: Floats) -> Floats:
        return np.clip(self.levels(excess), 0, 1)

    def line_search(self, coef: Floats, intercept: float, step: Floats, intercept_step: float) -> float:
        """The share of a step, from 0 to 1, at which the softened objective is least."""
        hinges, penalty = self.hinges, self.hinges.penalty
        excess, change = hinges.excess(coef, intercept), (hinges.rows @ step)[hinges.row] + intercept_step
        force = hinges.weight * change
        linear = (penalty.ridge * (coef - penalty.centre) - hinges.pull) @ step - hinges.mass * intercept_step
        curvature = penalty.ridge * step @ step

        def derivative(length: float) -> float:
            return float(force @ self.slopes(excess + length * change) + linear + length * curvature)

        if derivative(1) <= 0:
            return 1.0
        if not derivative(0) < 0:
            return 0.0
        return float(brentq(derivative, 0, 1, xtol=1e-15, rtol=1e-3, disp=False))

"""Minimise the PU objective of a smooth loss: in closed form if squared, else by quasi-Newton steps."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from pustream.arrays import Floats
from pustream.pu.least_squares import bounded_least_squares, cholesky
from pustream.pu.losses import CONVEX_LOSSES, SmoothLoss
from pustream.pu.penalty import Penalty
from pustream.pu.problem import NotConverged, Solution, WarmStart, certified

_STEPS_A_ROUND = 40


@dataclass(frozen=True, eq=False)
class SmoothSum:
    """`weights . loss(-g) - pull . coef - mass * intercept + penalty(coef)`, with weights that sum to 1."""

    loss: SmoothLoss
    rows: Floats
    weights: Floats
    pull: Floats
    mass: float
    penalty: Penalty

    def evaluate(self, coef: Floats, intercept: float) -> tuple[float, Floats]:
        """The objective, and its gradient in the coefficients followed by the intercept."""
        g = self.rows @ coef + intercept
        force = self.weights * self.loss.slope(g)
        risk = self.weights @ self.loss.value(-g) - self.pull @ coef - self.mass * intercept
        gradient = force @ self.rows - self.pull + self.penalty.ridge * (coef - self.penalty.centre)
        return float(risk) + self.penalty(coef), np.append(gradient, force.sum() - self.mass)

    def certify(self, coef: Floats, iterations: int) -> Solution:
        """Complete `coef` with the best intercept, at which the loss's slopes are a feasible dual."""
        g = self.rows @ coef
        reach = float(np.abs(g).max()) + 800  # Past this, every slope has left (0, 1) or rounds to an end.
        intercept = optimize.brentq(
            lambda b: self.weights @ self.loss.slope(g + b) - self.mass,
            -reach,
            reach,
            xtol=1e-14,
            maxiter=2000,
        )
        slopes = self.loss.slope(g + intercept)
        bound = self.penalty.minimum((self.weights * slopes) @ self.rows - self.pull)
        bound -= float(self.weights @ self.loss.conjugate(slopes))
        objective, _ = self.evaluate(coef, intercept)
        return Solution(coef, intercept, slopes, objective, abs(objective - bound), iterations)

    def curvature(self, second_derivative: Floats) -> Floats:
        """The Hessian in the coefficients and the intercept, given the loss's at each row."""
        scaled = (
            np.c_[self.rows, np.ones(len(self.rows))] * np.sqrt(self.weights * second_derivative)[:, None]
        )
        hessian = scaled.T @ scaled
        ridge = np.append(np.full(len(self.pull), self.penalty.ridge), 0)
        return np.asarray(hessian + np.diag(ridge))


def minimise_smooth(
    problem: SmoothSum, start: WarmStart | None, tolerance: float, max_iterations: int
) -> Solution:
    penalty = problem.penalty
    squared = problem.loss is CONVEX_LOSSES["squared"]
    fit = problem.certify(penalty.clip(penalty.centre if start is None or squared else start.coef), 0)
    if squared:
        fit = _newton(problem, fit)

    def done() -> bool:
        return certified(fit.objective, fit.gap, tolerance)

    while not done():
        before, left = fit, max_iterations - fit.iterations
        if left > 0:
            fit = _quasi_newton(problem, fit, min(_STEPS_A_ROUND, left))
        # On badly scaled fields the objective stops resolving progress before the gap does.
        while not done() and fit.iterations < max_iterations:
            polished = _newton(problem, fit)
            if not (polished.gap < fit.gap / 2 and polished.objective < fit.objective + tolerance):
                break
            fit = polished
        if not (done() or fit.objective < before.objective or fit.gap < before.gap):
            raise NotConverged(f"The duality gap was still {fit.gap:.2g} after {fit.iterations} iterations")
    return fit


def _newton(problem: SmoothSum, at: Solution) -> Solution:
    """One Newton step, within the bounds. For the squared loss, this is the closed form."""
    penalty, slope = problem.penalty, problem.loss.slope
    g = problem.rows @ at.coef + at.intercept
    _, gradient = problem.evaluate(at.coef, at.intercept)
    root = cholesky(problem.curvature((slope(g + 2**-10) - slope(g - 2**-10)) * 2**9 + 1e-14))
    target = linalg.solve_triangular(root, -gradient, trans="T")
    bounds = np.append(penalty.lower - at.coef, -np.inf), np.append(penalty.upper - at.coef, np.inf)
    step = bounded_least_squares(root, target, *bounds)[:-1]
    return problem.certify(penalty.clip(at.coef + step), at.iterations + 1)


def _quasi_newton(problem: SmoothSum, at: Solution, steps: int) -> Solution:
    """L-BFGS, in coordinates where the objective is roughly round. Bounds allow only a rescaling."""
    penalty, origin = problem.penalty, np.append(at.coef, at.intercept)
    g = problem.rows @ at.coef + at.intercept
    hessian = problem.curvature(problem.loss.slope(g + 0.5) - problem.loss.slope(g - 0.5) + 1e-4)
    if penalty.bounded:
        scale = np.sqrt(np.diag(hessian))
        axes = np.diag(1 / scale)
        lower, upper = np.append(penalty.lower, -np.inf), np.append(penalty.upper, np.inf)
        bounds = optimize.Bounds((lower - origin) * scale, (upper - origin) * scale)
    else:
        axes, bounds = linalg.solve_triangular(cholesky(hessian), np.eye(len(origin))), None

    def evaluate(step: Floats) -> tuple[float, Floats]:
        point = origin + axes @ step
        value, gradient = problem.evaluate(point[:-1], point[-1])
        return value, gradient @ axes

    options = {"maxiter": steps, "maxcor": _STEPS_A_ROUND, "ftol": 0, "gtol": 1e-8}
    found = optimize.minimize(
        evaluate, np.zeros_like(origin), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return problem.certify(penalty.clip((origin + axes @ found.x)[:-1]), at.iterations + max(1, found.nit))

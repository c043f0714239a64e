"""Theorems 4, 6 and 8: the coefficients and the objective converge as the sample size to the power -1/2."""

import numpy as np
from scipy.stats import norm

from pustream.pu import Gaussian, Problem, solve

LOSSES = ("squared", "logistic", "double_hinge")
SIZES = (100, 400, 1600, 6400, 25_600)
PRIOR, RIDGE, GAP = 0.6, 1e-2, 1e-9
BASIS = Gaussian(np.linspace(-2, 2, 5)[:, None], width=1.0)


def population():
    """The problem with its expectations taken by quadrature, for classes N(1, 1) and N(-1, 1)."""
    grid = np.linspace(-8, 8, 16_001)
    positive, values = norm.pdf(grid, 1), BASIS(grid[:, None])
    mixture = PRIOR * positive + (1 - PRIOR) * norm.pdf(grid, -1)
    return Problem(np.average(values, axis=0, weights=positive), values, PRIOR, RIDGE, mixture)


def sample(size, rng):
    unlabeled = rng.normal(np.where(rng.random((size, 1)) < PRIOR, 1, -1))
    return Problem(BASIS(rng.normal(1, size=(size, 1))).mean(axis=0), BASIS(unlabeled), PRIOR, RIDGE)


def errors(loss, sizes, trials):
    """For each size, the mean distance from the population's coefficients and from its objective."""
    ideal, rng = solve(population(), loss, tolerance=GAP), np.random.default_rng(0)

    def distances(size):
        fit = solve(sample(size, rng), loss, tolerance=GAP)
        return np.linalg.norm(fit.coef - ideal.coef), abs(fit.objective - ideal.objective)

    return np.array([np.mean([distances(size) for _ in range(trials)], axis=0) for size in sizes])


def slopes(sizes, means):
    return np.polyfit(np.log(sizes), np.log(means), 1)[0]


def report(trials=50):
    print(f"Theorems 4, 6 and 8: the slope of log error in log size over {trials} trials. Theory says -0.5.")
    means = {loss: errors(loss, SIZES, trials) for loss in LOSSES}
    for loss in LOSSES:
        coefficients, objective = slopes(SIZES, means[loss])
        print(f"{loss:>13}: coefficients {coefficients:.2f}, objective {objective:.2f}")
    return means

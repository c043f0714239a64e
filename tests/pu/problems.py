"""Seeded problems, and the objective written out again from the paper's definitions."""

import numpy as np

from pustream.pu import Gaussian, Problem

TABLE_1 = {
    "double_hinge": lambda z: np.maximum(-z, np.maximum(0, 0.5 - z / 2)),
    "logistic": lambda z: np.logaddexp(0, -z),
    "squared": lambda z: (z - 1) ** 2 / 4,
    "modified_huber": lambda z: np.where(z >= -1, np.maximum(0, 1 - z) ** 2 / 4, -z),
    "perceptron": lambda z: np.maximum(-z, 0),
}


def risk(problem, loss, coef, intercept):
    unlabeled = np.average(TABLE_1[loss](-(problem.unlabeled @ coef + intercept)), weights=problem.weights)
    return unlabeled - problem.prior * (problem.positive_mean @ coef + intercept)


def ridge_term(problem, coef):
    return problem.ridge / 2 * np.sum((coef - (0 if problem.centre is None else problem.centre)) ** 2)


def objective(problem, loss, coef, intercept):
    return risk(problem, loss, coef, intercept) + ridge_term(problem, coef)


def mixture(rng, count, prior, fields=2, apart=3.0):
    """Rows from two unit Gaussians, `apart` on the first field, and which of them are positive."""
    positive = rng.random(count) < prior
    rows = rng.normal(size=(count, fields))
    rows[~positive, 0] -= apart
    return rows, positive


def gaussian_problem(seed, rows=300, centres=20, prior=0.7, ridge=1e-3):
    rng = np.random.default_rng(seed)
    basis = Gaussian(mixture(rng, centres, 0.5)[0], width=1.5)
    positives, unlabeled = basis(mixture(rng, rows, 1)[0]), basis(mixture(rng, rows, prior)[0])
    return Problem(positives.mean(axis=0), unlabeled, prior, ridge)


def ramp_problem(seed, rows=1000, prior=0.95, ridge=1e-2):
    """Shaped like a stream's: sparse ramps with many equal rows, bounds and a centre."""
    rng, knots = np.random.default_rng(seed), np.array([0, 2, 3, 4, 6, 12])

    def ramps(share):
        surprise = rng.exponential(size=(rows, 3)) + 5 * (rng.random((rows, 1)) > share)
        return np.clip(np.round(surprise * 4)[:, :, None] / 4 - knots[:-1], 0, np.diff(knots)).reshape(
            rows, -1
        )

    return Problem(
        ramps(1).mean(axis=0), ramps(prior), prior, ridge, centre=np.full(15, -0.1), upper=np.zeros(15)
    )


def random_problem(seed):
    """Any size from one row up, any prior, and for odd seeds weights, a centre and bounds."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice([1, 2, 5, 40, 300]), rng.choice([1, 3, 15])
    scale, extras = 10 ** rng.uniform(-1, 0.5), {}
    if seed % 2:
        lower = np.where(rng.random(columns) < 0.5, -np.inf, -rng.random(columns))
        extras = {"weights": rng.random(rows), "centre": rng.normal(size=columns), "lower": lower}
        extras["upper"] = rng.choice([0, 0.5, np.inf], columns)
    mean, unlabeled = scale * rng.normal(0.3, 0.3, columns), scale * rng.normal(size=(rows, columns))
    return Problem(mean, unlabeled, rng.uniform(0.02, 0.98), 10 ** rng.uniform(-3, 0), **extras)

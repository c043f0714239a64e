"""Dense linear algebra that several solvers share."""

import numpy as np
from scipy import linalg, optimize

from pustream.arrays import Floats
from pustream.pu.problem import BREAKDOWN, NotConverged


def cholesky(matrix: Floats) -> Floats:
    """The upper triangular root of a matrix that is positive definite but for rounding."""
    try:
        return np.asarray(linalg.cholesky(matrix + np.diag(1e-13 * np.diag(matrix))))
    except ValueError as error:  # Not finite, or still not definite.
        raise NotConverged(BREAKDOWN) from error


def bounded_least_squares(root: Floats, target: Floats, lower: Floats, upper: Floats) -> Floats:
    """Minimise `|root @ x - target|` within bounds, for an upper triangular `root`."""
    x = np.asarray(linalg.solve_triangular(root, target))
    if np.all((lower <= x) & (x <= upper)):
        return x
    bounds = lower, np.maximum(upper, np.nextafter(lower, np.inf))  # SciPy refuses equal bounds.
    return np.asarray(np.clip(optimize.lsq_linear(root, target, bounds, method="bvls").x, lower, upper))

"""Minimise a sum of hinges with OSQP, until the duality gap is small."""

import numpy as np
from scipy import sparse

from pustream.arrays import Floats
from pustream.pu.hinges import HingeSum
from pustream.pu.problem import NotConverged, Solution, WarmStart
from pustream.pu.qp import RHO, QuadraticProgram

STEPS = 10


def minimise_hinges(h: HingeSum, start: WarmStart | None, tolerance: float, max_iterations: int) -> Solution:
    coef = h.penalty.clip(h.penalty.centre if start is None else start.coef)
    upper, intercept = h.primal(coef)
    excess = h.excess(coef, intercept)
    slopes = (1 + np.sign(excess)) / 2
    if start is not None and start.dual is not None:
        slopes = np.where(np.isnan(start.dual), slopes, start.dual)
    slopes = h.balance(slopes)
    best, certificate, lower = (coef, intercept), slopes, h.dual(slopes)
    iterations, floor, length = 0, 0.3, 2
    while not upper - lower <= tolerance:
        if iterations >= max_iterations:
            raise NotConverged(f"The duality gap was {upper - lower:.2g} after {iterations} iterations")
        softness = floor + np.abs(h.excess(coef, intercept))
        for coef, intercept, slopes in _iterates(h, coef, intercept, slopes, softness, length):  # noqa
            iterations += STEPS
            value, b = h.primal(h.penalty.clip(coef))
            if value < upper:
                upper, best = value, (h.penalty.clip(coef), b)
            balanced = h.balance(slopes)
            if (bound := h.dual(balanced)) > lower:
                lower, certificate = bound, balanced
            if upper - lower <= tolerance:
                break
        floor, length = max(floor / 3, 1e-3), min(length + 1, 20)
    return Solution(*best, certificate, upper, max(0.0, upper - lower), iterations)


def _iterates(h: HingeSum, coef: Floats, intercept: float, slopes: Floats, softness: Floats, length: int):  # type: ignore
    p, m, n = h.penalty, len(coef), len(h.row)
    gain = 1 / h.weight.mean()
    unit = np.sqrt(RHO * h.weight / softness / gain)
    rows = h.rows[h.row]
    stiff = p.ridge + (h.weight / softness) @ rows**2
    up, lo = np.flatnonzero(np.isfinite(p.upper)), np.flatnonzero(np.isfinite(p.lower))
    at, sign = np.r_[up, lo], np.r_[np.ones(len(up)), -np.ones(len(lo))]
    bunit = np.sqrt(RHO * np.sqrt(stiff * p.ridge)[at] / gain)
    dunit = np.sqrt(p.ridge / gain)
    eq = sparse.hstack(
        [
            sparse.csc_matrix(np.c_[rows, np.ones(n)].T * unit),
            sparse.csc_matrix((sign * bunit, (at, np.arange(len(at)))), shape=(m + 1, len(at))),
            sparse.eye(m + 1, m) * dunit,
        ]
    )
    k = n + len(at)
    scale = 10 / np.sqrt(np.r_[np.full(m, p.ridge), min(p.ridge, 1e-3)] / gain)
    rhs = np.r_[h.pull, h.mass] * scale
    cost = (
        gain
        * np.r_[
            -h.excess(p.centre, 0) * unit,
            sign * (np.r_[p.upper[up], p.lower[lo]] - p.centre[at]) * bunit,
            np.zeros(m),
        ]
    )
    qp = QuadraticProgram(
        np.r_[np.zeros(k), np.ones(m)],
        cost,
        sparse.vstack([sparse.diags(scale) @ eq, sparse.eye(k, k + m)]),
        np.r_[rhs, np.zeros(k)],
        np.r_[rhs, h.weight / unit, np.full(len(at), np.inf)],
        STEPS,
    )
    slopes = np.clip(slopes, 0, 1)
    d = coef - p.centre
    push = np.maximum(0, -sign * (h.gradient(slopes) + p.ridge * d)[at])
    y = -gain * np.r_[d, intercept] / scale
    qp.start_at(
        np.r_[h.weight * slopes / unit, push / bunit, p.ridge * d / dunit],
        np.r_[y, -(cost + eq.T @ (y * scale))[:k]],
    )
    for _ in range(length):
        x, y = qp.advance()
        theta = -y[: m + 1] * scale / gain
        yield p.centre + theta[:m], float(theta[m]), x[:n] * unit / h.weight

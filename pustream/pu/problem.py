"""The convex PU problem, where a solve may start, and what it returns."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from pustream.arrays import Floats
from pustream.errors import InputError, PustreamError
from pustream.pu.penalty import Penalty

BREAKDOWN = "The solver broke down numerically. Scale the fields, or raise the ridge."


class NotConverged(PustreamError):
    """The solver could not certify an optimum, so there is no model."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Find `g = coef . basis + intercept`, positive on inliers, that minimises

        -prior * mean_P g  +  mean_U loss(-g)  +  ridge/2 * |coef - centre|^2

    with `lower <= coef <= upper`. The positives enter only through `positive_mean`, the mean of their
    basis values. `unlabeled` has one row of basis values a record, and `weights` (any scale) weigh them.
    """

    positive_mean: Floats
    unlabeled: Floats
    prior: float
    ridge: float
    weights: Floats | None = None
    centre: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.unlabeled) != 2 or 0 in np.shape(self.unlabeled):
            raise InputError(f"unlabeled needs rows and columns, but has shape {np.shape(self.unlabeled)}")
        rows, columns = np.shape(self.unlabeled)
        check_prior(self.prior)
        check_positive("ridge", self.ridge)
        check_array("unlabeled", self.unlabeled, (rows, columns))
        check_array("positive_mean", self.positive_mean, (columns,))
        check_array("weights", self.weights, (rows,))
        check_array("centre", self.centre, (columns,))
        check_array("lower", self.lower, (columns,), finite=False)
        check_array("upper", self.upper, (columns,), finite=False)
        if self.weights is not None and (np.min(self.weights) < 0 or np.max(self.weights) == 0):
            raise InputError("weights must not be negative, nor all zero")
        lower, upper = self.penalty.lower, self.penalty.upper
        if not np.all((lower <= upper) & (lower < np.inf) & (upper > -np.inf)):
            raise InputError("lower and upper must leave a finite value for every coefficient")

    @property
    def penalty(self) -> Penalty:
        """The ridge, its centre and the bounds, with the defaults filled in."""
        plain = Penalty.plain(self.ridge, len(self.positive_mean))
        return Penalty(
            self.ridge,
            plain.centre if self.centre is None else np.asarray(self.centre, float),
            plain.lower if self.lower is None else np.asarray(self.lower, float),
            plain.upper if self.upper is None else np.asarray(self.upper, float),
        )


@dataclass(frozen=True, eq=False)
class WarmStart:
    """A guess at the solution. `dual` has a value in [0, 1] for each unlabeled row, NaN for a new row."""

    coef: Floats
    intercept: float
    dual: Floats | None = None


@dataclass(frozen=True, eq=False)
class Solution:
    """A certified fit: `objective` is at most `gap` above the optimum.

    `dual` is the certificate: a weight for each unlabeled row, with mean `prior`, that is high on rows
    taken for inliers. It lies in [0, 1] for every loss but the squared one.
    """

    coef: Floats
    intercept: float
    dual: Floats
    objective: float
    gap: float
    iterations: int

    @property
    def start(self) -> WarmStart:
        """A warm start for another problem on the same rows and basis."""
        return WarmStart(self.coef, self.intercept, self.dual)


def certified(objective: float, gap: float, tolerance: float) -> bool:
    """Whether a gap is small enough. Rounding sets a floor when the objective is huge. NaN never passes."""
    return gap <= max(tolerance, 1e-10 * abs(objective)) < np.inf


def check_prior(prior: float) -> None:
    if not (isinstance(prior, Real) and 0 < float(prior) < 1):
        raise InputError(f"prior must be a number strictly between 0 and 1, not {prior!r}")


def check_positive(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"{name} must be a positive, finite number, not {value!r}")


def check_array(name: str, values: Floats | None, shape: tuple[int, ...], *, finite: bool = True) -> None:
    if values is None:
        return
    if np.shape(values) != shape:
        raise InputError(f"{name} has shape {np.shape(values)}, but should have {shape}")
    if finite and not np.isfinite(values).all():
        raise InputError(f"{name} holds NaN or infinity")


def check_samples(**samples: Floats) -> list[Floats]:
    """The named samples as finite float matrices with the same columns, none of them empty."""
    arrays = [np.asarray(rows, float) for rows in samples.values()]
    for name, rows in zip(samples, arrays, strict=True):
        if rows.ndim != 2 or not rows.size:
            raise InputError(f"{name} needs rows and columns, but has shape {rows.shape}")
        check_array(name, rows, (len(rows), arrays[0].shape[1]))
    return arrays

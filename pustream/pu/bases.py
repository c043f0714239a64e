"""Basis functions. A basis is any callable from rows (n, d) to values (n, m); these are plain data."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from pustream.arrays import Floats
from pustream.errors import InputError
from pustream.pu.problem import check_positive

Basis = Callable[[Floats], Floats]

MAX_MONOMIALS = 5000


@dataclass(frozen=True)
class Linear:
    """The fields themselves."""

    def __call__(self, rows: Floats) -> Floats:
        return np.asarray(rows, float)


@dataclass(frozen=True)
class Polynomial:
    """Every product of one to `degree` fields. The constant is left to the intercept.

    >>> Polynomial(2)(np.array([[2.0, 3.0]]))
    array([[2., 3., 4., 6., 9.]])
    """

    degree: int = 2

    def __post_init__(self) -> None:
        if not isinstance(self.degree, int | np.integer) or self.degree < 1:
            raise InputError(f"degree must be a whole number of at least 1, not {self.degree!r}")

    def __call__(self, rows: Floats) -> Floats:
        rows = np.asarray(rows, float)
        fields = rows.shape[1]
        if (count := comb(fields + self.degree, fields) - 1) > MAX_MONOMIALS:
            raise InputError(
                f"A polynomial of degree {self.degree} in {fields} fields has {count:,} terms, more than "
                f"{MAX_MONOMIALS:,}. Lower the degree, use fewer fields, or choose the Gaussian basis."
            )
        terms = [list(combinations_with_replacement(range(fields), k + 1)) for k in range(self.degree)]
        return np.hstack([rows[:, np.array(factors)].prod(axis=2) for factors in terms])


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`exp(-|row - centre|^2 / (2 width^2))` for each of the centres.

    >>> Gaussian(np.array([[0.0], [2.0]]), width=2.0)(np.array([[0.0]])).round(3)
    array([[1.   , 0.607]])
    """

    centres: Floats
    width: float

    def __post_init__(self) -> None:
        check_positive("width", self.width)

    def __call__(self, rows: Floats) -> Floats:
        return np.asarray(np.exp(squared_distances(rows, self.centres) / (-2 * self.width**2)))


def choose_centres(rows: Floats, limit: int | None, rng: np.random.Generator) -> Floats:
    """All the rows, as in the paper, or a uniform sample of `limit` of them if there are more."""
    if limit is not None and (not isinstance(limit, int | np.integer) or limit < 1):
        raise InputError(f"The number of centres must be a whole number of at least 1, not {limit!r}")
    if limit is None or len(rows) <= limit:
        return np.array(rows, float)
    return np.asarray(rows[np.sort(rng.choice(len(rows), limit, replace=False))], float)


def median_distance(rows: Floats) -> float:
    """The median distance between distinct rows (of some 500, evenly spaced), or 1 if all are equal."""
    distinct = np.unique(rows[:: max(1, len(rows) // 500)], axis=0)
    pairs = squared_distances(distinct, distinct)[np.triu_indices(len(distinct), 1)]
    return (float(np.sqrt(np.median(pairs))) if len(pairs) else 0.0) or 1.0


def squared_distances(rows: Floats, centres: Floats) -> Floats:
    # Expanding the square cancels digits far from the origin, so move the origin among the centres.
    origin = np.median(np.asarray(centres, float), axis=0)
    rows, centres = rows - origin, centres - origin
    squares = rows @ (-2 * centres.T)
    squares += (rows**2).sum(axis=1)[:, None]
    squares += (centres**2).sum(axis=1)
    return np.asarray(np.maximum(squares, 0, out=squares))


def basis_values(basis: Basis, rows: Floats) -> Floats:
    """Evaluate any basis, the user's too, and refuse what it cannot have meant."""
    values = np.asarray(basis(rows), float)
    if values.ndim != 2 or len(values) != len(rows) or not values.shape[1]:
        raise InputError(
            f"A basis must give one row of values for each of {len(rows)} rows, not {values.shape}"
        )
    if not np.isfinite(values).all():
        raise InputError("The basis gave NaN or infinity. Scale the fields, or mend the basis.")
    return values

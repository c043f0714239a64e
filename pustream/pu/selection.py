"""Choose the basis (for Gaussians, the width) and the ridge by cross-validation, with no negative labels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pustream.arrays import Floats
from pustream.pu.bases import Basis, basis_values
from pustream.pu.problem import NotConverged, WarmStart

FOLDS = 5
# Ridges to try, in units of the basis values' total variance, times the rarer class's share, over the size
# of the smaller sample. Below these a fit chases the noise in the positives' mean, and can win by luck.
RELATIVE_RIDGES = (100.0, 10.0, 1.0)
_MOST_ROWS = 4000


class Fit(Protocol):
    @property
    def start(self) -> WarmStart: ...


# The positives' basis values, the unlabeled rows', a ridge, and the fit of the ridge before.
Fitter = Callable[[Floats, Floats, float, WarmStart | None], Fit]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A basis and a ridge, with each row's `g` from the fit that left its fold out."""

    basis: Basis
    ridge: float
    positive_g: Floats
    unlabeled_g: Floats


def zero_one_risk(positive_g: Floats, unlabeled_g: Floats, prior: float) -> float:
    """An unbiased estimate of the error rate of `g > 0` on the unlabeled rows (the paper's eq. 2)."""
    return float(2 * prior * np.mean(positive_g <= 0) + np.mean(unlabeled_g > 0) - prior)


def select(
    positives: Floats,
    unlabeled: Floats,
    prior: float,
    bases: Sequence[Basis],
    fit: Fitter,
    ridge: float | None = None,
    seed: int = 0,
) -> Candidate:
    """The candidate of least held-out zero-one risk. Ties go to the earlier basis and the larger ridge."""
    candidates = cross_validate(positives, unlabeled, prior, bases, fit, ridge, seed)
    return min(
        candidates, key=lambda each: round(zero_one_risk(each.positive_g, each.unlabeled_g, prior), 12)
    )


def cross_validate(
    positives: Floats,
    unlabeled: Floats,
    prior: float,
    bases: Sequence[Basis],
    fit: Fitter,
    ridge: float | None = None,
    seed: int = 0,
) -> list[Candidate]:
    """Try every basis with `ridge`, or with a range of ridges, on at most 4,000 rows of each sample."""
    rng = np.random.default_rng(seed)
    positives, unlabeled = (rows[rng.permutation(len(rows))[:_MOST_ROWS]] for rows in (positives, unlabeled))
    smaller = min(len(positives), len(unlabeled))
    candidates: list[Candidate] = []
    for basis in bases:
        values = basis_values(basis, np.r_[positives, unlabeled])
        unit = (float(values.var(axis=0).sum()) or 1.0) * min(prior, 1 - prior) / smaller
        ridges = [unit * relative for relative in RELATIVE_RIDGES] if ridge is None else [ridge]
        values = _compress(values, min(ridges))
        with suppress(NotConverged):  # The ridges before the one that failed still compete.
            for each, g in _held_out(values, len(positives), ridges, fit):
                candidates.append(Candidate(basis, each, g[: len(positives)], g[len(positives) :]))
    if not candidates:
        raise NotConverged("No basis and ridge could be fitted. Scale the fields, or raise the ridge.")
    return candidates


def _held_out(values: Floats, count: int, ridges: list[float], fit: Fitter) -> Iterator[tuple[float, Floats]]:
    """Each ridge with the held-out `g` of all rows, the first `count` of which are positive."""
    folds = min(FOLDS, count, len(values) - count)
    fold, positive = np.arange(len(values)) % folds, np.arange(len(values)) < count
    starts: list[WarmStart | None] = [None] * folds
    for ridge in ridges:
        g = np.empty(len(values))
        for k in range(folds):
            train = (fold != k) | (folds == 1)  # A sample of one row has none to spare.
            found = starts[k] = fit(
                values[train & positive], values[train & ~positive], ridge, starts[k]
            ).start
            g[fold == k] = values[fold == k] @ found.coef + found.intercept
        yield ridge, g


def _compress(values: Floats, ridge: float) -> Floats:
    """Rotate the basis, which the ridge ignores, and drop directions too faint for a fit to afford."""
    values = values - values.mean(axis=0)
    variances, directions = np.linalg.eigh(values.T @ values / len(values))
    return np.asarray(values @ directions[:, variances >= min(1e-3 * ridge, variances[-1])])

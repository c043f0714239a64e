"""Estimate the share of positives among the unlabeled rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pustream.arrays import Floats
from pustream.errors import InputError

# The shares of the positives that fall below each threshold tried: fine at first, for rare outliers.
_LEFT_OUT = np.array([0, 0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])


@dataclass(frozen=True)
class PriorEstimate:
    """`0 <= low <= prior <= high <= 1`. Keep `prior` away from 1 before solving with it.

    `high` holds whatever the negatives are like. `low` also needs the top scores to be free of negatives:
    no method can count negatives that score just like positives.
    """

    prior: float
    low: float
    high: float


def estimate_prior(
    positive_scores: Floats, unlabeled_scores: Floats, confidence: float = 0.95
) -> PriorEstimate:
    """From held-out scores on which positives score HIGH, like `g`. Negate an outlier score.

    Above any threshold, the unlabeled rows' share is at least `prior` times the positives' share. So each
    threshold's ratio bounds the prior, and the estimate is the ratio whose upper limit is lowest.

    >>> unlabeled = np.r_[np.linspace(0, 1, 3000), np.linspace(-2, -1, 1000)]
    >>> round(estimate_prior(np.linspace(0, 1, 4000), unlabeled).prior, 2)
    0.75
    """
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie strictly between 0 and 1, not {confidence}")
    for name, scores in ("positive_scores", positive_scores), ("unlabeled_scores", unlabeled_scores):
        if np.ndim(scores) != 1 or not len(scores) or np.isnan(scores).any():
            raise InputError(f"{name} must be a one-dimensional array, not empty and without NaN")
    thresholds = np.unique(np.sort(positive_scores)[(_LEFT_OUT * len(positive_scores)).astype(int)])
    positive, positive_variance = _share_above(positive_scores, thresholds)
    unlabeled, unlabeled_variance = _share_above(unlabeled_scores, thresholds)
    # The limits hold for all thresholds at once, so choosing among them costs no coverage.
    z = -float(ndtri((1 - confidence) / 2 / len(thresholds)))
    ratio, spread = unlabeled / positive, np.exp(z * np.sqrt(positive_variance + unlabeled_variance))
    best = np.argmin(ratio * spread)
    prior, high = min(1.0, float(ratio[best])), min(1.0, float(ratio[best] * spread[best]))
    # A handful of unlabeled rows above the threshold may all be negatives, so then 0 is not ruled out.
    low = max(0.0, prior / float(spread[best]) - z / len(unlabeled_scores))
    return PriorEstimate(prior, low, high)


def _share_above(scores: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    """The share of scores at or above each threshold, and the variance of its log. Neither is ever zero."""
    below = np.searchsorted(np.sort(scores), thresholds)
    above, total = len(scores) - below + 0.5, len(scores) + 0.5
    return above / total, (below + 1) / (above * total)

"""How far a field lies outside everything that the inliers show for it."""

from collections.abc import Sequence

import numpy as np

from pustream.arrays import Floats
from pustream.detector.space import category_codes, category_counts, least_change
from pustream.records import Column

# The overshoot of a change in a constant, and of a gap or a new category in a field where at most
# _SELDOM of the inliers have one.
_UNPRECEDENTED = 3.0
_SELDOM = 0.001


class Ranges:
    """Overshoot is measured in widths of the inliers' range: with inliers from 4 to 6, 41 is 17.5 out.

    Distance alone would miss that among hundreds of other fields.
    """

    def __init__(self, columns: Sequence[Column], inliers: Floats) -> None:
        self._low, self._high = _extremes(inliers, rank=0)
        self._next_low, self._next_high = _extremes(inliers, rank=1)
        missing_share = np.isnan(inliers).mean(axis=0)
        self._if_missing = np.where(missing_share <= _SELDOM, _UNPRECEDENTED, 0.0)
        self._never_filled = np.flatnonzero(missing_share == 1)
        self._tables = {}
        for index, column in enumerate(columns):
            if column.kind == "category":
                counts = category_counts(column, inliers[:, index])
                self._tables[index] = np.where(counts <= _SELDOM * len(inliers), _UNPRECEDENTED, 0.0)
                self._tables[index][:-2] = 0

    def overshoot(self, rows: Floats, *, leave_out: bool = False) -> Floats:
        """One value a field. With `leave_out` the rows are the inliers, each judged by all the others."""
        low, high = self._low, self._high
        if leave_out:
            low = np.where(rows <= low, self._next_low, low)
            high = np.where(rows >= high, self._next_high, high)
        outside = np.maximum(low - rows, rows - high)
        overshoot = (outside / np.maximum(high - low, 1e-150)).clip(0, 1e30)
        if (constant := high <= low).any():
            overshoot = np.where(constant, (outside > least_change(low)) * _UNPRECEDENTED, overshoot)
        if (missing := np.isnan(rows)).any():
            overshoot = np.where(missing, self._if_missing, overshoot)
        overshoot[:, self._never_filled] = ~missing[:, self._never_filled] * _UNPRECEDENTED
        for index, table in self._tables.items():
            overshoot[:, index] = table[category_codes(rows[:, index])]
        return np.asarray(overshoot)


def _extremes(rows: Floats, rank: int) -> tuple[Floats, Floats]:
    """Each field's lowest and highest value, after passing over `rank` of each."""
    ordered, fields = np.sort(rows, axis=0), np.arange(rows.shape[1])
    last = np.maximum((~np.isnan(rows)).sum(axis=0) - 1, 0)
    low, high = ordered[np.minimum(rank, last), fields], ordered[np.maximum(last - rank, 0), fields]
    return np.nan_to_num(low), np.nan_to_num(high)

"""Which fields set a record apart from the inliers most like it."""

from math import isnan

import numpy as np

from pustream.arrays import Floats, Ints
from pustream.detector.reference import POINT, Reference
from pustream.records import Column


class Explainer:
    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._points = reference.positives[:, POINT]
        self._by_field = np.argsort(reference.space.owner, kind="stable")
        self._field_starts = np.searchsorted(
            reference.space.owner[self._by_field], range(len(reference.columns))
        )
        usual = self._gaps(self._points, reference.nearest).mean(axis=0)
        self._usual = usual + (usual.mean() or 1.0)

    def weights(self, rows: Floats, features: Floats, nearest: Ints) -> Floats:
        """Each field's share of the blame: its gap to the nearest inliers, against its usual gap."""
        blame = self._gaps(features[:, POINT], nearest) / self._usual
        blame *= 1 + 10 * np.log1p(self._reference.ranges.overshoot(rows))
        blame += 1e-12
        return np.asarray(blame / blame.sum(axis=1, keepdims=True))

    def typical(self, nearest: Ints) -> Floats:
        """The middle value among the nearest inliers; for a category, among the more common."""
        return np.sort(self._reference.rows[nearest], axis=1)[:, (nearest.shape[1] - 1) // 2]

    def _gaps(self, points: Floats, nearest: Ints) -> Floats:
        squares = (points - self._points[nearest].mean(axis=1)).astype(float) ** 2
        return np.asarray(np.add.reduceat(squares[:, self._by_field], self._field_starts, axis=1))


def in_user_units(column: Column, value: float) -> float | str | bool | None:
    if isnan(value):
        return None
    if column.kind == "category":
        return column.levels[int(value) if value < len(column.levels) else 0] if column.levels else None
    if column.kind == "boolean":
        return bool(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value

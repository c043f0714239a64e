"""The window's likeliest outliers, and how much a record resembles them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pustream.arrays import Floats, Ints
from pustream.detector.neighbours import Neighbours
from pustream.detector.reference import DISTANCE, POINT
from pustream.detector.tail import Tail

FEWEST = 8
_SHARDS = 4
_INLIER_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Suspects:
    points: Floats
    margin: float  # Keeps the ratio of two tiny distances from meaning anything.

    def __call__(self, features: Floats, own: Ints | None = None) -> Floats:
        """The distance to the inliers over the distance to the suspects, skipping a suspect's `own` point."""
        points = features[:, POINT]
        to_suspects = self._neighbours.distance(points, self._neighbours.find(points, own))
        return np.asarray(np.log((features[:, DISTANCE] + self.margin) / (to_suspects + self.margin)))

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.points, _SHARDS)


def choose_suspects(inliers: Floats, window: Floats, fewest: int, most: int) -> Ints:
    """The most top-scoring records of which, going by the inliers' scores, at most a quarter are normal."""
    order = np.argsort(-window, kind="stable")
    expected_normal = Tail.of(inliers).share(window[order]) * len(window)
    pure_enough = np.flatnonzero(expected_normal <= _INLIER_SHARE * np.arange(1, len(window) + 1))
    count = max(fewest, pure_enough[-1] + 1 if len(pure_enough) else 0)
    return order.take(np.linspace(0, count - 1, min(count, most)).round().astype(int))

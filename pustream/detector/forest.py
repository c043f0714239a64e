"""The contrast: small random trees that tell the window from the inliers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pustream.arrays import Floats, Ints

_LEAVES = 32  # One bit each in a uint32.
_FULL_VOTE = 4095  # Votes are whole numbers, so their sum is the same in any order.
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees as arrays, scored without branching (QuickScorer).

    A split that sends a record right rules out the leaves on its left. The record's leaf is the leftmost
    that no split has ruled out.
    """

    feature: Ints  # (splits, trees)
    threshold: Floats
    rules_out: Ints
    vote: Ints  # (trees, leaves): the window's share of the leaf

    @classmethod
    def of(cls, trees: list[Any]) -> "Forest":
        """From the `tree_` of scikit-learn regressors."""
        feature, threshold, rules_out, vote = map(np.array, zip(*map(_flatten, trees), strict=True))
        return cls(feature.T.copy(), threshold.T.copy(), rules_out.T.copy(), vote)

    def __call__(self, features: Floats) -> Floats:
        """From 0 for a record like only the inliers to 1 for one like only the window."""
        return np.asarray(self.votes(features).sum(axis=0) / (len(self.vote) * _FULL_VOTE))

    def votes(self, features: Floats) -> Ints:
        ruled_out = np.empty((len(self.vote), len(features)), np.uint32)
        for start in range(0, len(features), _BLOCK):
            block = slice(start, start + _BLOCK)
            goes_right = np.ascontiguousarray(features[block].T)[self.feature] > self.threshold[..., None]
            ruled_out[:, block] = np.bitwise_or.reduce(goes_right * self.rules_out[..., None], axis=0)
        leaf = np.bitwise_count(ruled_out & ~(ruled_out + np.uint32(1)))
        return np.asarray(self.vote.take(leaf + _LEAVES * np.arange(len(self.vote))[:, None]))


def grow(
    inliers: Floats, window: Floats, trees: int, rng: np.random.Generator
) -> tuple[Forest, Floats, Floats]:
    """A forest, and its values for the inliers and the window from the trees that did not see each."""
    # Only refits need scikit-learn, so the worker does not load it.
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    features = np.vstack([inliers, window])
    in_window = (np.arange(len(features)) >= len(inliers)).astype(float)
    weights = np.where(in_window, 1 / len(window), 1 / len(inliers))
    # Each pair of trees shares the rows out between them, so exactly half the trees see any one row.
    seen = rng.random((trees // 2, len(features))) < 0.5
    seen = np.vstack([seen, ~seen])
    seeds = np.random.RandomState(rng.integers(2**32))
    grown = []
    with config_context(skip_parameter_validation=True):
        for rows in seen:
            tree = ExtraTreeRegressor(
                max_leaf_nodes=_LEAVES,
                max_features=min(0.5, 32 / features.shape[1]),
                min_samples_leaf=3,
                random_state=seeds,
            )
            grown.append(tree.fit(features[rows], in_window[rows], weights[rows], check_input=False).tree_)
    forest = Forest.of(grown)
    unseen = (forest.votes(features) * ~seen).sum(axis=0) / (trees // 2 * _FULL_VOTE)
    return forest, unseen[: len(inliers)], unseen[len(inliers) :]


def _flatten(tree: Any) -> tuple[Ints, Floats, Ints, Ints]:
    feature, threshold = np.zeros(_LEAVES - 1, np.intp), np.zeros(_LEAVES - 1, np.float32)
    rules_out, vote = np.zeros(_LEAVES - 1, np.uint32), np.zeros(_LEAVES, np.uint32)
    left, right, shares = tree.children_left.tolist(), tree.children_right.tolist(), tree.value.ravel()

    def place(node: int, first: int) -> int:
        """Numbers the leaves under `node` from `first`, and returns the next free number."""
        if left[node] < 0:
            vote[first] = round(shares[node] * _FULL_VOTE)
            return first + 1
        middle = place(left[node], first)
        feature[middle - 1], threshold[middle - 1] = tree.feature[node], tree.threshold[node]
        rules_out[middle - 1] = (1 << middle) - (1 << first)
        return place(right[node], middle)

    place(0, 0)
    return feature, threshold, rules_out, vote

"""The hand-vectorised parts, against the obvious way."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import roc_auc_score

from pustream.detector.forest import FULL_VOTE
from pustream.detector.growth import grow
from pustream.detector.neighbours import Neighbours
from tests.support.streams import normal


def test_a_forest_votes_the_windows_share_of_the_rows_that_go_the_same_way():
    inliers, window = normal(700).astype(np.float32), normal(300, seed=1).astype(np.float32)
    window[:100, :2] += 2
    forest, rows = grow(inliers, window, 2, np.random.default_rng(0))[0], np.vstack([inliers, window])
    seen = np.random.default_rng(0).random(1000) < 0.5  # by the first tree
    weights = np.repeat([1 / 700, 1 / 300], [700, 300]) * seen
    splits = list(zip(forest.feature[:, 0], forest.threshold[:, 0], forest.rules_out[:, 0], strict=True))

    def leaf_of(row):
        ruled_out = [leaves for feature, threshold, leaves in splits if row[feature] > threshold]
        return next(leaf for leaf in range(32) if not any(leaves >> leaf & 1 for leaves in ruled_out))

    leaves = np.array([leaf_of(row) for row in rows])
    assert np.bincount(leaves[seen], minlength=32).min() >= 3
    shares = np.bincount(leaves[700:], weights[700:], 32) / np.bincount(leaves, weights)
    np.testing.assert_allclose(forest.votes(rows)[0] / FULL_VOTE, shares[leaves], atol=1e-3)


def test_a_forest_tells_samples_apart_as_well_as_scikit_learns():
    inliers, window, probes = (normal(2000, seed=seed).astype(np.float32) for seed in range(3))
    window[:200, :2] += 1.5
    probes[:200, :2] += 1.5
    theirs = ExtraTreesRegressor(32, max_leaf_nodes=32, max_features=0.5, random_state=0)
    theirs.fit(np.vstack([inliers, window]), np.arange(4000) >= 2000)
    ours, odd = grow(inliers, window, 32, np.random.default_rng(0))[0], np.arange(2000) < 200
    assert roc_auc_score(odd, ours(probes)) > roc_auc_score(odd, theirs.predict(probes)) - 0.03


def test_a_forest_has_no_opinion_on_rows_that_are_all_alike():
    rows = np.ones((100, 3), np.float32)
    forest = grow(rows, rows, 32, np.random.default_rng(0))[0]
    assert forest(normal(5, 3).astype(np.float32)) == pytest.approx(0.5, abs=0.01)


def test_a_forest_gives_no_credit_for_rows_that_it_saw():
    inliers, window = (normal(1000, seed=seed).astype(np.float32) for seed in (0, 1))
    grown, on_inliers, on_window = grow(inliers, window, 32, np.random.default_rng(0))
    assert grown(window).mean() > grown(inliers).mean() + 0.02
    assert abs(on_window.mean() - on_inliers.mean()) < 0.005


def test_neighbours_are_the_nearest_of_each_shard_and_never_the_point_itself():
    points = normal(203).astype(np.float32)
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(203, np.inf))
    expected = np.column_stack([4 * distances[:, shard::4].argmin(axis=1) + shard for shard in range(4)])
    assert Neighbours(points, 4).find(points, own=np.arange(203)).tolist() == expected.tolist()

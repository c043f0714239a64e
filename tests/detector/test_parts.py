"""The hand-vectorised parts, against the obvious way."""

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from pustream.detector import forest
from pustream.detector.neighbours import Neighbours
from tests.support.streams import normal


def test_a_flattened_tree_predicts_as_scikit_learn_does():
    rows, probes = (normal(2000, seed=seed).astype(np.float32) for seed in (0, 1))
    for leaves in 2, 7, 32:
        tree = ExtraTreeRegressor(max_leaf_nodes=leaves, random_state=0).fit(
            rows, rows[:, 0] * rows[:, 1] > 0
        )
        flat = forest.Forest.of([tree.tree_])
        np.testing.assert_allclose(flat(probes), tree.predict(probes), atol=1e-3)


def test_a_forest_gives_no_credit_for_rows_that_it_saw():
    inliers, window = (normal(1000, seed=seed).astype(np.float32) for seed in (0, 1))
    grown, on_inliers, on_window = forest.grow(inliers, window, 32, np.random.default_rng(0))
    assert grown(window).mean() > grown(inliers).mean() + 0.02
    assert abs(on_window.mean() - on_inliers.mean()) < 0.005


def test_neighbours_are_the_nearest_of_each_shard_and_never_the_point_itself():
    points = normal(203).astype(np.float32)
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(203, np.inf))
    expected = np.column_stack([4 * distances[:, shard::4].argmin(axis=1) + shard for shard in range(4)])
    assert Neighbours(points, 4).find(points, own=np.arange(203)).tolist() == expected.tolist()

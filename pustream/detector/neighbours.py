"""Near neighbours without a sort: the nearest point in each of a few shards."""

import numpy as np

from pustream.arrays import Floats, Ints

# BLAS rounds differently for different shapes. Always multiplying a block of one size keeps a record's
# neighbours independent of its batch, and the products in cache.
_BLOCK = 32


class Neighbours:
    """The points are dealt to the shards in turn. Each shard needs at least two."""

    def __init__(self, points: Floats, shards: int) -> None:
        self.points, self._shards = points, shards
        self._depth = -(-len(points) // shards)
        # |p|^2 - 2 q.p ranks the points as |q - p| does, and is one product with [q, 1].
        table = np.zeros((self._depth * shards, points.shape[1] + 1), np.float32)
        table[: len(points), :-1] = -2 * points
        table[:, -1] = 1e30
        table[: len(points), -1] = (points**2).sum(axis=1)
        self._table = (
            table.reshape(self._depth, shards, -1).transpose(2, 1, 0).reshape(table.shape[1], -1).copy()
        )

    def find(self, queries: Floats, own: Ints | None = None) -> Ints:
        """For each query, a point's index from each shard. `own` is a point that it must skip, or -1."""
        count = len(queries)
        padded = np.ones((count + -count % _BLOCK, len(self._table)), np.float32)
        padded[:count, :-1] = queries
        places = np.empty((len(padded), self._shards), np.intp)
        products = np.empty((_BLOCK, self._table.shape[1]), np.float32)
        by_shard = products.reshape(_BLOCK, self._shards, self._depth)
        for start in range(0, count, _BLOCK):
            block = slice(start, start + _BLOCK)
            np.matmul(padded[block], self._table, out=products)
            if own is not None:
                rows = np.flatnonzero(own[block] >= 0)
                place, shard = np.divmod(own[block][rows], self._shards)
                by_shard[rows, shard, place] = np.inf
            by_shard.argmin(axis=2, out=places[block])
        return places[:count] * self._shards + np.arange(self._shards)

    def distance(self, queries: Floats, found: Ints) -> Floats:
        """The mean distance to the points found, taken directly: the products lose digits up close."""
        offsets = self.points[found] - queries[:, None]
        return np.asarray(np.sqrt(np.einsum("nkd,nkd->nk", offsets, offsets)).mean(axis=1))

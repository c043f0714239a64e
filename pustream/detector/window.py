"""The unlabeled records that refits learn from."""

from dataclasses import dataclass

import numpy as np

from pustream.arrays import Floats, Ints

RECENT = 400  # The newest records, which show what the stream is doing now.
_NO_LANE = -1


@dataclass(frozen=True, eq=False)
class Sample:
    """Oldest first. An id stays with its record, so a warm start can follow it."""

    rows: Floats
    features: Floats
    ids: Ints


class Window:
    """Holds `capacity` records: the newest, unless they would cover less than `seconds`.

    On a faster stream the newest quarter stays, and the rest is a uniform sample of the last `seconds`.
    At most a quarter of the window is replaced a second. No choice here looks at a record.
    """

    def __init__(self, capacity: int, seconds: float, columns: int, features: int) -> None:
        self._capacity, self._seconds = capacity, seconds
        # Twice the room, so that trimming is needed only now and then.
        self._rows = np.empty((2 * capacity, columns))
        self._features = np.empty((2 * capacity, features), np.float32)
        self._ids = np.empty(2 * capacity, np.int64)
        self._lanes = np.empty(2 * capacity, np.int64)
        self._arrivals, self._priorities = np.empty(2 * capacity), np.empty(2 * capacity)
        self._size = self._next_id = 0
        self._allowance, self._allowed_at = float(capacity), -np.inf
        self._rng = np.random.default_rng(0)

    def __len__(self) -> int:
        return min(self._size, self._capacity)

    def admit(self, count: int, now: float | None) -> Ints:
        """Which records of a batch may join. Without a clock, all."""
        if now is None or not self._seconds:
            return np.arange(count)
        earned = max(now - self._allowed_at, 0) * self._capacity / 4
        self._allowance, self._allowed_at = min(self._allowance + earned, self._capacity), now
        admitted = min(count, int(self._allowance))
        self._allowance -= admitted
        return (
            np.arange(count)
            if admitted == count
            else np.sort(self._rng.choice(count, admitted, replace=False))
        )

    def add(
        self,
        rows: Floats,
        features: Floats,
        now: float | None,
        lanes: Ints | None = None,
        ids: Ints | None = None,
    ) -> None:
        """A lane is a source, such as a partition, whose records may arrive in bursts."""
        if not len(rows):
            return
        ids = self._next_id + np.arange(len(rows)) if ids is None else ids
        self._next_id = int(ids.max()) + 1
        count = min(len(rows), self._capacity)
        if self._size + count > len(self._ids):
            self._trim()
        new = slice(self._size, self._size + count)
        self._rows[new], self._features[new], self._ids[new] = rows[-count:], features[-count:], ids[-count:]
        self._lanes[new] = _NO_LANE if lanes is None else lanes[-count:]
        self._arrivals[new] = -np.inf if now is None else now
        self._priorities[new] = self._rng.random(count)
        self._size += count

    def sample(self) -> Sample:
        self._trim()
        return self._copy(_interleaved(self._lanes[: self._size]))

    def recent(self) -> Sample:
        return self._copy(np.arange(self._size - min(len(self), RECENT), self._size))

    def _copy(self, places: Ints) -> Sample:
        return Sample(self._rows[places], self._features[places], self._ids[places])

    def _trim(self) -> None:
        if self._size <= self._capacity:
            return
        arrivals = self._arrivals[: self._size]
        # Expired records go first, oldest first; then those of lowest priority.
        expired = arrivals <= arrivals[-1] - self._seconds
        worth = np.where(expired, np.arange(-self._size, 0), self._priorities[: self._size])
        worth[-(self._capacity // 4) :] = 1
        kept = np.sort(np.argpartition(worth, -self._capacity)[-self._capacity :])
        for array in (self._rows, self._features, self._ids, self._lanes, self._arrivals, self._priorities):
            array[: self._capacity] = array[kept]
        self._size = self._capacity


def _interleaved(lanes: Ints) -> Ints:
    """An order in which each lane that is still arriving is spread evenly, from its first record to now.

    Kafka delivers one partition at a time. Left so, keyed records would look like runs of one kind.

    >>> _interleaved(np.array([7, 7, 7, 8, 8, 8, 7, 7, 7, 8, 8, 8])).tolist()
    [0, 1, 3, 2, 4, 5, 6, 9, 7, 10, 8, 11]
    """
    places = np.arange(len(lanes), dtype=float)
    for lane in np.unique(lanes[len(lanes) // 2 :]):
        if lane != _NO_LANE:
            own = np.flatnonzero(lanes == lane)
            places[own] = np.linspace(own[0], len(lanes), len(own), endpoint=False)
    return np.argsort(places, kind="stable")

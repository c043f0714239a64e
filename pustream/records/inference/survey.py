"""Which fields the inliers have, and the values of each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pustream.records.names import element, leaves, loose, member, stems
from pustream.records.record import Record
from pustream.records.values import to_key, to_number, unpacked

_FIXED_LENGTH = 0.95
_RARE, _MOST_RARE = 0.01, 200


@dataclass
class Observed:
    name: str
    values: Sequence[Any]  # In the file's order, without nulls.
    array: str | None = None  # The outermost array that it is an element of; "" for a bare record.
    unusable: str = ""

    def common(self) -> Iterable[tuple[Any, int]]:
        """Values and how often they occur; all of a plain number's are counted as one."""
        if set(map(type, self.values)) <= {int, float, bool}:
            return [(0.0, len(self.values))]
        try:
            return Counter(self.values).items()
        except TypeError:
            return [(value, 1) for value in self.values]


class Survey:
    def __init__(self, records: Sequence[Record]) -> None:
        self.arrays: dict[str, int] = {}
        found = _values_by_name(records)
        parents = {stem for name in found for stem in stems(name) if name[len(stem)] in ".["}
        rare = {name for name, values in found.items() if len(values) < max(2, _RARE * len(records))}
        if len(rare) <= _MOST_RARE or len(records) < 3:
            rare.clear()
        self.fields: list[Observed] = []
        for name, values in found.items():
            # A name that is null where it is not an object is no field of its own.
            if name not in rare and not (name in parents and all(to_key(v) is None for v in values)):
                self.fields += self._expand(name, values, None)
        for parent, many in Counter(
            name.partition(".")[0] if "." in name else "" for name in sorted(rare)
        ).items():
            cause = f"{many:,} keys that each occur in few inliers"
            self.fields.append(Observed(member(parent, "*"), (), unusable=cause))

    def _expand(self, name: str, values: Sequence[Any], array: str | None) -> Iterator[Observed]:
        types = set(map(type, values))
        if type(None) in types:
            values = [value for value in values if value is not None]
        lists = [value for value in values if type(value) is list and value] if list in types else []
        if not lists or 2 * len(lists) < sum(type(v) is not list and to_key(v) is not None for v in values):
            yield Observed(name, values, array)
            return
        length, times = Counter(map(len, lists)).most_common(1)[0]
        items = [item for each in lists[:100] for item in each[:100]]
        others = sum(type(item) is not list and to_number(item) is None for item in items)
        if name and len(lists) - times > max(len(lists) > 10, (1 - _FIXED_LENGTH) * len(lists)):
            yield Observed(name, values, array, "an array whose length varies")
        elif name and others > 0.1 * len(items):
            yield Observed(name, values, array, "an array of text or objects")
        else:
            self.arrays[name] = length
            for index, column in enumerate(
                zip(*(each for each in lists if len(each) == length), strict=True)
            ):
                yield from self._element(element(name, index), column, name if array is None else array)

    def _element(self, name: str, values: Sequence[Any], array: str) -> Iterator[Observed]:
        if str in set(map(type, values)):
            values = [unpacked(value) if type(value) is str else value for value in values]
        if dict in set(map(type, values)):
            objects = [{name: value} for value in values if type(value) is dict]
            for inner, found in _values_by_name(objects).items():
                yield from self._expand(inner, found, array)
        else:
            yield from self._expand(name, values, array)


def _values_by_name(records: Sequence[Record]) -> dict[str, list[Any]]:
    """Spellings that differ only loosely are one field, unless some record has both."""
    if 2 * sum(type(record) is list for record in records) > len(records):
        return {"": [record for record in records if type(record) is list]}
    objects = [record for record in records if type(record) is dict]
    found: dict[str, list[Any]] = defaultdict(list)
    for record in objects:
        for name, value in leaves(record):
            found[name].append(value)
    for _, group in groupby(sorted(found, key=loose), key=loose):
        names = sorted(group, key=lambda name: -len(found[name]))
        if len(names) > 1 and all(sum(n in names for n, _ in leaves(record)) < 2 for record in objects):
            for other in names[1:]:
                found[names[0]] += found.pop(other)
    found.pop("", None)
    return found

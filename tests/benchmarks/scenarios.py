"""Labelled streams made from public data sets. No source row is used twice in one case.

The data folder holds `adbench/*.npz` (arrays X and y), `nsl-kdd/train20.csv.gz` (with a header, and the
label in `attack`) and `mnist/` (the 10,000 test digits in IDX format).
"""

import csv
import gzip
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tests.support.streams import as_records

SCENARIOS = ("steady", "sparse", "onset", "flood", "shift", "clean", "ordered")


@dataclass(frozen=True)
class Case:
    """Only the records from `first_counted` on count in the figures."""

    name: str
    inliers: list
    stream: list
    outlier: np.ndarray
    first_counted: int = 0


def cases(folder, scenario, seed):
    if scenario == "shift":
        yield _nsl_kdd_shift(folder, np.random.default_rng([seed, 1]))
        yield _mnist_shift(folder, np.random.default_rng([seed, 2]))
        return
    for path in sorted(folder.glob("adbench/*.npz")):
        with np.load(path) as data:
            normal, outliers = data["X"][data["y"] == 0], data["X"][data["y"] == 1]
        name, rng = path.stem.partition("_")[2], np.random.default_rng([seed, 0])
        if case := _tabular(name, normal.astype(float), outliers.astype(float), scenario, rng):
            yield case


def _tabular(name, normal, outliers, scenario, rng):
    known, rest = np.split(rng.permutation(len(normal)), [min(5000, len(normal) * 2 // 5)])
    if scenario == "ordered":
        rest = np.sort(rest)
    inliers, normal = as_records(normal[known]), as_records(normal[rest[:8000]])
    outliers = as_records(rng.permutation(outliers)[:4000])
    match scenario:
        case "clean" | "ordered":
            return Case(name, inliers, normal, np.zeros(len(normal), bool))
        case "onset":
            calm = len(normal) - 380
            end, outlier = _shuffled(normal[calm:], outliers[:20], rng)
            return Case(name, inliers, normal[:calm] + end, np.append(np.zeros(calm, bool), outlier), calm)
        case "flood":
            each = min(len(normal), len(outliers))
            return (
                Case(name, inliers, *_shuffled(normal[:each], outliers[:each], rng), each)
                if each >= 1000
                else None
            )
    normal_per_outlier = {"steady": 19, "sparse": 99}[scenario]
    stream, outlier = _shuffled(normal, outliers[: len(normal) // normal_per_outlier], rng)
    return Case(name, inliers, stream, outlier, len(stream) // 2)


def nsl_kdd(folder):
    """The connections of each kind, `normal` among them."""
    kinds = defaultdict(list)
    with gzip.open(folder / "nsl-kdd" / "train20.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            kinds[row.pop("attack")].append({k: float(v) if v[0].isdigit() else v for k, v in row.items()})
    return kinds


def _nsl_kdd_shift(folder, rng):
    kinds = nsl_kdd(folder)
    normal = kinds.pop("normal")
    attacks = [kinds[name] for name in rng.permutation(sorted(kinds)) if len(kinds[name]) >= 120]
    return _in_phases("nsl-kdd", normal, attacks, 4000, 1200, rng)


def _mnist_shift(folder, rng):
    images, digits = (
        np.frombuffer(gzip.decompress((folder / "mnist" / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    pooled, digits = images[16:].reshape(-1, 7, 4, 7, 4).mean(axis=(2, 4)).reshape(-1, 49), digits[8:]
    later = [as_records(pooled[digits == digit]) for digit in range(6, 10)]
    return _in_phases("mnist-digits", as_records(pooled[digits < 6]), later, 2400, 1000, rng)


def _in_phases(name, normal, kinds, inliers, length, rng):
    """A tenth of each phase is outliers of one kind."""
    normal, odd = _sample(normal, len(normal), rng), length // 10
    starts = range(inliers, len(normal) - (length - odd) + 1, length - odd)
    phases = [
        _shuffled(normal[start : start + length - odd], _sample(kind, odd, rng), rng)
        for start, kind in zip(starts, kinds, strict=False)
    ]
    stream = [record for records, _ in phases for record in records]
    return Case(name, normal[:inliers], stream, np.concatenate([outlier for _, outlier in phases]))


def _sample(records, count, rng):
    return [records[index] for index in rng.permutation(len(records))[:count]]


def _shuffled(normal, outliers, rng):
    records, order = normal + outliers, rng.permutation(len(normal) + len(outliers))
    return [records[index] for index in order], order >= len(normal)

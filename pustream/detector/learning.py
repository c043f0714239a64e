"""Learns the evidence basis from a window, as far as the window can be trusted."""

from dataclasses import dataclass, replace

import numpy as np

from pustream.arrays import Floats
from pustream.detector import premise
from pustream.detector.evidence import EvidenceBasis, Learned
from pustream.detector.forest import Forest
from pustream.detector.growth import grow
from pustream.detector.reference import DISTANCE, NOVELTY, POINT
from pustream.detector.suspects import FEWEST, Suspects, choose_suspects
from pustream.detector.tail import Tail
from pustream.detector.window import RECENT

FEWEST_RECORDS = 50
_TREES, _RECENT_TREES = 32, 16
_RECENT_INLIERS = 1500
_SUSPECTS, _RECENT_SUSPECTS = 192, 64
_PRESENT = 0.25  # An inlier with a lower contrast has a third of its usual share of the window, or less.


@dataclass(frozen=True, eq=False)
class Lesson:
    """A basis, the newest records that it was learned from, and the inliers that stand for their normal part.

    The surprises have a column for each kind in the basis. None comes from a part that saw its record.
    """

    basis: EvidenceBasis
    positives: Floats
    held_out: Floats
    window: Floats
    positive_surprises: Floats
    window_surprises: Floats
    finding: str


@dataclass(frozen=True, eq=False)
class _Kind:
    """One kind of evidence, as surprises."""

    tail: Tail
    inliers: Floats
    window: Floats

    @classmethod
    def of(cls, inliers: Floats, window: Floats) -> "_Kind":
        tail = Tail.of(inliers)
        return cls(tail, tail.surprise(inliers), tail.surprise(window))


def learn(
    positives: Floats, held_out: Floats, window: Floats, fewest_inliers: int, rng: np.random.Generator
) -> Lesson:
    """`fewest_inliers` must remain to calibrate, if those absent from the window are set aside."""

    def novelty_alone(finding: str) -> Lesson:
        kind = _Kind.of(positives[:, NOVELTY], window[:, NOVELTY])
        basis = EvidenceBasis(kind.tail)
        surprises = kind.inliers[:, None], kind.window[:, None]
        return Lesson(basis, positives, held_out, window, *surprises, finding)

    if len(window) < FEWEST_RECORDS:
        return novelty_alone("too few records")
    present, present_held_out, current = positives, held_out, window
    forest, inliers, recent = _recent_contrast(present, window, rng)
    if premise.comes_in_runs(recent[-RECENT:]):
        return novelty_alone("records come in runs")
    if premise.lacks_inliers(inliers, recent[-RECENT:]):
        if not premise.is_shuffled(window[-RECENT:, POINT]):
            return novelty_alone("records come in runs")
        # As for a replica whose partitions are keyed by a field: compare with its part of the inliers.
        present, present_held_out = positives[inliers > _PRESENT], held_out[forest(held_out) > _PRESENT]
        if len(present) < max(fewest_inliers, FEWEST_RECORDS):
            return novelty_alone("most normal traffic is absent")
        # Records from when other parts were present too would now pass for outliers.
        current = window[-premise.unchanged_stretch(recent > _PRESENT, RECENT) :]
        forest, inliers, recent = _recent_contrast(present, current, rng)
        if premise.lacks_inliers(inliers, recent[-RECENT:]):
            return novelty_alone("the mix of normal traffic has changed")

    lesson = _learn_all(present, present_held_out, current, forest, _Kind.of(inliers, recent), rng)
    if not _shows_outliers(lesson):
        return novelty_alone("no sign of outliers")
    return lesson if present is positives else replace(lesson, finding="outliers in a part of the traffic")


def _recent_contrast(
    positives: Floats, window: Floats, rng: np.random.Generator
) -> tuple[Forest, Floats, Floats]:
    forest, inliers, recent = grow(positives[:_RECENT_INLIERS], window[-RECENT:], _RECENT_TREES, rng)
    return (
        forest,
        np.concatenate([inliers, forest(positives[_RECENT_INLIERS:])]),
        np.concatenate([forest(window[:-RECENT]), recent]),
    )


def _learn_all(
    positives: Floats,
    held_out: Floats,
    window: Floats,
    recent_forest: Forest,
    recent: _Kind,
    rng: np.random.Generator,
) -> Lesson:
    novelty = _Kind.of(positives[:, NOVELTY], window[:, NOVELTY])
    forest, *values = grow(positives, window, _TREES, rng)
    contrast = _Kind.of(*values)

    older = max(len(window) - RECENT, 0)
    lasting = choose_suspects(
        contrast.inliers + novelty.inliers / 2, contrast.window + novelty.window / 2, FEWEST, _SUSPECTS
    )
    new = older + choose_suspects(
        recent.inliers + novelty.inliers / 2,
        (recent.window + novelty.window / 2)[older:],
        0,
        _RECENT_SUSPECTS,
    )
    chosen = np.concatenate([lasting, np.setdiff1d(new, lasting)])
    suspects = Suspects(window[chosen, POINT], 0.3 * float(positives[:, DISTANCE].mean()) + 1e-6)
    own = np.full(len(window), -1)
    own[chosen] = np.arange(len(chosen))
    resemblance = _Kind.of(suspects(positives), suspects(window, own))

    kinds = novelty, contrast, recent, resemblance
    learned = Learned(forest, recent_forest, suspects, (contrast.tail, recent.tail, resemblance.tail))
    return Lesson(
        EvidenceBasis(novelty.tail, learned),
        positives,
        held_out,
        window,
        np.column_stack([kind.inliers for kind in kinds]),
        np.column_stack([kind.window for kind in kinds]),
        "outliers",
    )


def _shows_outliers(lesson: Lesson) -> bool:
    inliers, window = lesson.positive_surprises, lesson.window_surprises
    lasting, recent = np.array([1, 1, 0, 1]), np.array([1, 0, 1, 1])
    return premise.has_excess(inliers @ lasting, window @ lasting) or premise.has_excess(
        inliers @ recent, window[-RECENT:] @ recent
    )

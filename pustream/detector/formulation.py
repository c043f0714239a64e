"""Poses the convex PU problem for a window, on the evidence basis or on one of the paper's."""

from dataclasses import dataclass

import numpy as np

from pustream.arrays import Floats
from pustream.config import ModelSettings
from pustream.detector.evidence import EvidenceBasis, ramps
from pustream.detector.learning import Lesson
from pustream.detector.plain import PlainBasis
from pustream.detector.reference import POINT
from pustream.detector.window import RECENT
from pustream.pu import Gaussian, Problem
from pustream.pu.fit import candidate_bases, fitter
from pustream.pu.selection import select

_EVIDENCE_RIDGE = 0.0005
_RECENT_WEIGHT = 4.0
_FEWEST_POSITIVES = 200


@dataclass(frozen=True, eq=False)
class Formulation:
    """A problem, and the inliers that will calibrate its solution. `values` is the positives' basis."""

    basis: EvidenceBasis | PlainBasis
    problem: Problem
    positives: Floats
    values: Floats
    held_out: Floats


def on_evidence(lesson: Lesson, prior: float, settings: ModelSettings) -> Formulation:
    window = lesson.window
    weights = np.ones(len(window))
    weights[-RECENT:] = _RECENT_WEIGHT
    problem = Problem(
        ramps(_coarse(lesson.positive_surprises), lesson.positives).mean(axis=0),
        ramps(_coarse(lesson.window_surprises), window),
        prior,
        settings.ridge or _EVIDENCE_RIDGE,
        weights,
        lesson.basis.default_coef(),
        *lesson.basis.bounds(),
    )
    values = ramps(lesson.positive_surprises, lesson.positives)
    return Formulation(lesson.basis, problem, lesson.positives, values, lesson.held_out)


def _coarse(surprises: Floats) -> Floats:
    """Rounded, most of all where they say least, so that many rows of the QP are equal and merge."""
    return np.where(surprises < 2, np.floor(surprises) + 0.5, np.round(surprises * 2) / 2)


def on_plain_basis(
    positives: Floats,
    held_out: Floats,
    window: Floats,
    prior: float,
    settings: ModelSettings,
    earlier: PlainBasis | None,
    seed: int,
) -> Formulation:
    """Keeps the width and ridge of `earlier`; without it, cross-validates those that are not set."""
    assert settings.basis != "evidence"
    if settings.basis == "gaussian" and not settings.centres and len(held_out):
        # With a centre on every record the cost is cubic, and the window's size is the user's handle on it.
        positives = positives[: max(len(window), _FEWEST_POSITIVES)]
    points = positives[:, POINT].astype(float), window[:, POINT].astype(float)
    width, ridge = (earlier.width, earlier.ridge) if earlier else (settings.width, settings.ridge)
    bases = candidate_bases(
        settings.basis, np.vstack(points), width, settings.degree, settings.centres or None, seed
    )
    chosen = bases[0]
    if ridge is None or len(bases) > 1:
        best = select(*points, prior, bases, fitter(settings.loss, prior), ridge, seed)
        chosen, ridge = best.basis, best.ridge
    width, centres = (chosen.width, chosen.centres) if isinstance(chosen, Gaussian) else (0.0, np.empty(0))
    basis = PlainBasis(settings.basis, ridge, settings.degree, width, centres)
    values = basis(positives)
    return Formulation(
        basis, Problem(values.mean(axis=0), basis(window), prior, ridge), positives, values, held_out
    )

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

_EVIDENCE_RIDGE = 0.15
_RECENT_WEIGHT = 4.0
_FEWEST_POSITIVES = 200


@dataclass(frozen=True, eq=False)
class Formulation:
    """`calibration` has the basis values of the inliers that will turn `g` into a p-value."""

    basis: EvidenceBasis | PlainBasis
    problem: Problem
    calibration: Floats


def on_evidence(lesson: Lesson, window: Floats, prior: float, settings: ModelSettings) -> Formulation:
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
    if len(lesson.held_out):
        return Formulation(lesson.basis, problem, lesson.basis(lesson.held_out))
    return Formulation(lesson.basis, problem, ramps(lesson.positive_surprises, lesson.positives))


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
    calibrating = held_out if len(held_out) else positives
    if settings.basis == "gaussian" and not settings.centres:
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
    return Formulation(
        basis, Problem(basis(positives).mean(axis=0), basis(window), prior, ridge), basis(calibrating)
    )

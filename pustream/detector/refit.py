"""One refit, as a value that any process can run."""

from dataclasses import dataclass

import numpy as np

from pustream.arrays import Floats, Ints
from pustream.config import ModelSettings
from pustream.detector.evidence import ramps
from pustream.detector.learning import Lesson, learn
from pustream.detector.model import Model, g_of
from pustream.detector.tail import Tail
from pustream.detector.window import RECENT
from pustream.pu.carry import carry_duals
from pustream.pu.problem import Problem, WarmStart
from pustream.pu.solve import solve

MAX_PRIOR = 0.995  # At 1 the fit is noise.
_EVIDENCE_RIDGE = 0.15
_RECENT_WEIGHT = 4.0
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Duals:
    """The QP's dual weight for each record of a window, by id: half of a warm start."""

    ids: Ints
    values: Floats


@dataclass(frozen=True, eq=False)
class Refit:
    model: Model
    duals: Duals
    finding: str
    warm: bool
    iterations: int
    gap: float

    @property
    def prior(self) -> float:
        return self.model.prior


@dataclass(frozen=True, eq=False)
class RefitJob:
    """The same job always gives the same refit."""

    trigger: str
    settings: ModelSettings
    positives: Floats
    held_out: Floats
    fewest_inliers: int
    window: Floats
    ids: Ints
    previous: Model
    duals: Duals | None

    def run(self) -> Refit:
        """Raises if the QP is not solved to its tolerance."""
        number = self.previous.number + 1
        lesson = learn(
            self.positives, self.held_out, self.window, self.fewest_inliers, np.random.default_rng(number)
        )
        prior = self.settings.prior or _estimate_prior(lesson)
        problem = self._problem(lesson, min(prior, MAX_PRIOR))
        start = None
        if self.duals:
            dual = carry_duals(self.duals.values, self.duals.ids, self.ids)
            start = WarmStart(self.previous.coef, self.previous.intercept, dual)
        fit = solve(problem, self.settings.loss, start, tolerance=_TOLERANCE)
        values = (
            lesson.basis(lesson.held_out)
            if len(lesson.held_out)
            else ramps(lesson.positive_surprises, lesson.positives)
        )
        model = Model(
            number,
            lesson.basis,
            fit.coef,
            fit.intercept,
            prior,
            Tail.of(-g_of(values, fit.coef, fit.intercept)),
        )
        return Refit(
            model, Duals(self.ids, fit.dual), lesson.finding, start is not None, fit.iterations, fit.gap
        )

    def _problem(self, lesson: Lesson, prior: float) -> Problem:
        weights = np.ones(len(self.window))
        weights[-RECENT:] = _RECENT_WEIGHT
        return Problem(
            ramps(_coarse(lesson.positive_surprises), lesson.positives).mean(axis=0),
            ramps(_coarse(lesson.window_surprises), self.window),
            prior,
            self.settings.ridge or _EVIDENCE_RIDGE,
            weights,
            lesson.basis.default_coef(),
            *lesson.basis.bounds(),
        )


def _coarse(surprises: Floats) -> Floats:
    """Rounded, most of all where they say least, so that many rows of the QP are equal and merge."""
    return np.where(surprises < 2, np.floor(surprises) + 0.5, np.round(surprises * 2) / 2)


def _estimate_prior(lesson: Lesson) -> float:
    p, u = lesson.positive_surprises.sum(axis=1), lesson.window_surprises.sum(axis=1)
    t = np.quantile(p, 0.8)
    return float(np.clip((u <= t).mean() / (p <= t).mean(), 0.05, 1))

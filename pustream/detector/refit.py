"""One refit, as a value that any process can run."""

from dataclasses import dataclass

import numpy as np

from pustream.arrays import Floats, Ints
from pustream.config import ModelSettings
from pustream.detector.formulation import Formulation, on_evidence, on_plain_basis
from pustream.detector.learning import FEWEST_RECORDS, Lesson, learn
from pustream.detector.model import Classifier, Model
from pustream.detector.plain import PlainBasis
from pustream.pu import WarmStart, carry_duals, carry_over, estimate_prior, solve

_MOST_PRIOR = 0.995  # At 1 the fit is noise.
_GAP = 1e-5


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
        """Raises if the problem is not solved to its tolerance."""
        formulation, prior, finding = self.formulate()
        start = self.warm_start(formulation)
        fit = solve(formulation.problem, self.settings.loss, start, tolerance=_GAP)
        classifier = Classifier(formulation.basis, fit.coef, fit.intercept)
        inliers = formulation.positives, formulation.values, formulation.held_out
        # A part of the held-out inliers that only just resolves the budget leaves the threshold to chance.
        is_part = len(formulation.held_out) < len(self.held_out)
        model = Model.calibrate(
            self._number, classifier, prior, *inliers, self.fewest_inliers * (4 if is_part else 1)
        )
        duals = Duals(self._ids_in(formulation), fit.dual)
        return Refit(model, duals, finding, start is not None, fit.iterations, fit.gap)

    def formulate(self) -> tuple[Formulation, float, str]:
        """The problem, the window's share of inliers, and what the window showed."""
        settings, rng = self.settings, np.random.default_rng(self._number)
        lesson = learn(self.positives, self.held_out, self.window, self.fewest_inliers, rng)
        prior = settings.prior or _inlier_share(lesson)
        capped = min(max(prior, 1 - _MOST_PRIOR), _MOST_PRIOR)
        # The other bases see only what the window holds, so a handful of records would blind them.
        if settings.basis == "evidence" or len(self.window) < FEWEST_RECORDS:
            return on_evidence(lesson, capped, settings), prior, lesson.finding
        # Cross-validation costs dozens of fits, so it is repeated ever more seldom, and on drift.
        basis, keeps_choice = (
            self.previous.classifier.basis,
            self.trigger != "drift" and self._number.bit_count() > 1,
        )
        earlier = basis if keeps_choice and isinstance(basis, PlainBasis) else None
        plain = on_plain_basis(
            self.positives, self.held_out, self.window, capped, settings, earlier, self._number
        )
        return plain, prior, lesson.finding

    def warm_start(self, formulation: Formulation) -> WarmStart | None:
        if self.duals is None:
            return None
        earlier = self.previous.classifier
        dual = carry_duals(self.duals.values, self.duals.ids, self._ids_in(formulation))
        if isinstance(formulation.basis, PlainBasis):  # The basis may have changed, so carry `g` over.
            return carry_over(formulation.problem, earlier.g(self.window), dual)
        return WarmStart(earlier.coef, earlier.intercept, dual)

    def _ids_in(self, formulation: Formulation) -> Ints:
        return self.ids[-len(formulation.problem.unlabeled) :]

    @property
    def _number(self) -> int:
        return self.previous.number + 1


def _inlier_share(lesson: Lesson) -> float:
    inliers, window = lesson.positive_surprises.sum(axis=1), lesson.window_surprises.sum(axis=1)
    # Outliers show in the upper tail. Differences within the bulk are noise, so the bulk counts as one.
    bulk = np.quantile(inliers, 0.8)
    return estimate_prior(-np.maximum(inliers, bulk), -np.maximum(window, bulk)).prior

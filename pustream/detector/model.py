"""A fitted classifier with its calibration: all that scoring needs besides the inliers."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pustream.arrays import Floats
from pustream.detector.decision import Scores
from pustream.detector.evidence import EvidenceBasis
from pustream.detector.plain import PlainBasis
from pustream.detector.reference import NOVELTY, OVERSHOOT, REMOTENESS, Reference
from pustream.detector.tail import Tail

_CEILING_SHARE = 0.001


@dataclass(frozen=True, eq=False)
class Classifier:
    """`g = coef . basis + intercept` is positive for an inlier.

    For a record that overshoots the inliers' range, `g` is at most `ceiling`: one field out of range may
    weigh little among many, and must be noticed all the same.
    """

    basis: EvidenceBasis | PlainBasis
    coef: Floats
    intercept: float
    ceiling: float = np.inf

    def g(self, features: Floats, values: Floats | None = None) -> Floats:
        """`values` are the features' basis values, if they are known."""
        values = self.basis(features) if values is None else values
        # Not `@`, which rounds by the size of the batch and so could part a record from its ties.
        g = np.multiply(values, self.coef, order="C").sum(axis=1) + self.intercept
        return np.asarray(np.where(features[:, OVERSHOOT] > 1, np.minimum(g, self.ceiling), g))


@dataclass(frozen=True, eq=False)
class Model:
    """`calibration` is `-g` on inliers that the fit did not see."""

    number: int
    classifier: Classifier
    prior: float
    calibration: Tail

    @classmethod
    def calibrate(
        cls,
        number: int,
        classifier: Classifier,
        prior: float,
        positives: Floats,
        values: Floats,
        held_out: Floats,
        fewest: int,
    ) -> "Model":
        """`values` is the positives' basis, each from the parts of it that did not see that record.

        They calibrate along with the held-out inliers if those are under `fewest`.
        """
        basis = classifier.basis
        if isinstance(basis, EvidenceBasis):
            ceiling = np.quantile(classifier.g(positives, values), _CEILING_SHARE)
            classifier = replace(classifier, ceiling=float(ceiling))
        g = classifier.g(held_out) if len(held_out) else np.empty(0)
        if len(held_out) < fewest:
            g = np.concatenate([g, classifier.g(positives, values)])
        elif isinstance(basis, EvidenceBasis) and basis.learned is None:
            # Novelty alone fits nothing to the positives, so they are a fair second opinion. Taking the
            # stricter of the two keeps the guarantee, and guards against a held-out sample that is too tame.
            levels = np.arange(1, len(g) + 1) / (len(g) + 1)
            g = np.minimum(np.sort(g), np.quantile(classifier.g(positives, values), levels, method="lower"))
        return cls(number, classifier, prior, Tail.of(-g))

    @classmethod
    def before_refits(cls, reference: Reference, prior: float) -> "Model":
        """Novelty alone, at its default weights."""
        positives = reference.positives
        basis = EvidenceBasis(Tail.of(positives[:, NOVELTY]))
        classifier = Classifier(basis, basis.default_coef(), intercept=1.0)
        return cls.calibrate(
            0, classifier, prior, positives, basis(positives), reference.held_out, reference.fewest
        )

    @cached_property
    def id(self) -> str:
        """The number of refits so far, and a digest that tells replicas' models apart."""
        digest = hashlib.blake2b(self.calibration.values.tobytes(), digest_size=4)
        return f"{self.number}-{digest.hexdigest()}"

    def scores(self, features: Floats) -> Scores:
        g, tail = self.classifier.g(features), self.calibration
        remoteness = features[:, REMOTENESS]
        return Scores(
            g, tail.share(-g), tail.surprise(-g) / np.log(10), remoteness, 1 / (len(tail.values) + 1)
        )

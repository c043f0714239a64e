"""A fitted classifier with its calibration: all that scoring needs besides the inliers."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pustream.arrays import Floats
from pustream.detector.decision import Scores
from pustream.detector.evidence import EvidenceBasis
from pustream.detector.plain import PlainBasis
from pustream.detector.reference import NOVELTY, REMOTENESS, Reference
from pustream.detector.tail import Tail


@dataclass(frozen=True, eq=False)
class Model:
    """`g = coef . basis + intercept` is positive for an inlier. `calibration` is the inliers' `-g`."""

    number: int
    basis: EvidenceBasis | PlainBasis
    coef: Floats
    intercept: float
    prior: float
    calibration: Tail

    @classmethod
    def before_refits(cls, reference: Reference, prior: float) -> "Model":
        """Novelty alone, at its default weights."""
        basis = EvidenceBasis(Tail.of(reference.positives[:, NOVELTY]))
        values = basis(reference.held_out if len(reference.held_out) else reference.positives)
        return cls(
            0, basis, basis.default_coef(), 1.0, prior, Tail.of(-g_of(values, basis.default_coef(), 1.0))
        )

    @cached_property
    def id(self) -> str:
        """The number of refits so far, and a digest that tells replicas' models apart."""
        digest = hashlib.blake2b(self.coef.tobytes() + self.calibration.values.tobytes(), digest_size=4)
        return f"{self.number}-{digest.hexdigest()}"

    def g(self, features: Floats) -> Floats:
        return g_of(self.basis(features), self.coef, self.intercept)

    def scores(self, features: Floats) -> Scores:
        g, tail = self.g(features), self.calibration
        remote = features[:, REMOTENESS] > 1
        return Scores(g, tail.share(-g), tail.surprise(-g) / np.log(10), remote, 1 / (len(tail.values) + 1))


def g_of(values: Floats, coef: Floats, intercept: float) -> Floats:
    # Not `@`, which rounds by the size of the batch and so could part a record from its ties.
    return np.asarray(np.multiply(values, coef, order="C").sum(axis=1) + intercept)

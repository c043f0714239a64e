"""The default basis: four kinds of evidence, each as a surprise that feeds a few ramps."""

from dataclasses import dataclass

import msgspec
import numpy as np

from pustream.arrays import Floats
from pustream.detector.forest import Forest
from pustream.detector.reference import NOVELTY, REMOTENESS
from pustream.detector.suspects import Suspects
from pustream.detector.tail import Tail

KINDS = ("novelty", "contrast", "recent contrast", "resemblance")
KNOTS, MOST_SURPRISE = np.array([0.0, 2, 4, 6, 8]), 12.0

# A ramp rises from its knot at this slope, so the default coefficient is -1 for all. Each kind then counts
# about as its square, which lets one strong kind of evidence outweigh several weak ones.
SLOPES = 0.02 * np.outer([1, 0.8, 1, 1.3], [1, 2, 2, 2, 2])
_REMOTE_SLOPE = 3.0
_LEAST_KEPT = 0.25


@dataclass(frozen=True, eq=False)
class Learned:
    """The evidence that comes from a window, with the inliers' tail for each kind."""

    contrast: Forest
    recent_contrast: Forest
    resemblance: Suspects
    tails: tuple[Tail, Tail, Tail]

    def surprises(self, features: Floats) -> list[Floats]:
        values = self.contrast(features), self.recent_contrast(features), self.resemblance(features)
        return [tail.surprise(value) for tail, value in zip(self.tails, values, strict=True)]


class EvidenceBasis(msgspec.Struct, frozen=True, eq=False, tag="evidence"):
    """Without `learned`, only novelty and remoteness speak."""

    novelty: Tail
    learned: Learned | None = None

    def __call__(self, features: Floats) -> Floats:
        learned = self.learned.surprises(features) if self.learned else []
        return ramps(np.column_stack([self.novelty.surprise(features[:, NOVELTY]), *learned]), features)

    def default_coef(self) -> Floats:
        """What the QP starts from and is pulled towards."""
        coef = np.full(SLOPES.shape, -1.0 if self.learned else 0.0)
        coef[0] = -1
        return np.append(coef, -1)

    def bounds(self) -> tuple[Floats, Floats]:
        """More surprise never means more normal, and no window can switch a kind off.

        Kinds that were not learned stay at zero, and remoteness keeps its weight.
        """
        default = self.default_coef()
        lower, upper = np.where(default < 0, -np.inf, 0.0), _LEAST_KEPT * default
        lower[-1] = upper[-1] = default[-1]
        return lower, upper


def ramps(surprises: Floats, features: Floats) -> Floats:
    """The basis values: a ramp for each kind and knot, then remoteness.

    A remote record fills every ramp. Only its remoteness can then raise its score, whatever the window held.
    """
    remoteness = features[:, REMOTENESS].astype(float)
    remote = remoteness > 1
    filled = np.zeros((len(features), len(KINDS)))
    filled[:, : surprises.shape[1]] = surprises
    filled[remote] = MOST_SURPRISE
    values = np.maximum(np.minimum(filled, MOST_SURPRISE)[:, :, None] - KNOTS, 0) * SLOPES
    beyond = _REMOTE_SLOPE * (remote + np.log(np.maximum(remoteness, 1)))
    return np.column_stack([values.reshape(len(features), SLOPES.size), beyond])

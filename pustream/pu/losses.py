"""The losses whose composite `loss(z) - loss(-z)` is `-z`, which keeps the PU risk convex and unbiased."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlogy

from pustream.arrays import Floats
from pustream.errors import InputError

Curve = Callable[[Floats], Floats]


@dataclass(frozen=True)
class SmoothLoss:
    """An unlabeled row costs `value(-g) = max_t (t * g - conjugate(t))`, reached at `t = slope(g)`.

    At the optimum the slope estimates the posterior probability that the row is positive.
    """

    value: Curve
    conjugate: Curve
    slope: Curve


@dataclass(frozen=True)
class KinkedLoss:
    """An unlabeled row costs the mean of `max(0, g - kink)` over the kinks, which ascend."""

    kinks: tuple[float, ...]

    def value(self, z: Floats) -> Floats:
        return np.asarray(np.mean([np.maximum(0, -z - kink) for kink in self.kinks], axis=0))

    def conjugate(self, t: Floats) -> Floats:
        return np.asarray(np.mean(np.array(self.kinks)[:, None] * self.split(t), axis=0))

    def split(self, t: Floats) -> Floats:
        """Share each slope in [0, 1] among the kinks (one row a kink), filling the lowest first."""
        return np.asarray(np.clip(len(self.kinks) * t - np.arange(len(self.kinks))[:, None], 0, 1))


Loss = SmoothLoss | KinkedLoss

CONVEX_LOSSES: dict[str, Loss] = {
    "double_hinge": KinkedLoss((-1.0, 1.0)),
    "logistic": SmoothLoss(
        value=lambda z: np.logaddexp(0, -z),
        conjugate=lambda t: xlogy(t, t) + xlogy(1 - t, 1 - t),
        slope=expit,
    ),
    # Without the constant -1/4 of the paper's Table 1, so that a true risk is never negative.
    "squared": SmoothLoss(
        value=lambda z: (z - 1) ** 2 / 4,
        conjugate=lambda t: t * (t - 1),
        slope=lambda g: (1 + g) / 2,
    ),
    "modified_huber": SmoothLoss(
        value=lambda z: np.where(z < -1, -z, np.clip(1 - z, 0, 2) ** 2 / 4),
        conjugate=lambda t: t * (t - 1),
        slope=lambda g: np.clip((1 + g) / 2, 0, 1),
    ),
    "perceptron": KinkedLoss((0.0,)),
}
STREAM_LOSSES = ("double_hinge", "logistic", "squared", "modified_huber")
LOSSES = (*CONVEX_LOSSES, "ramp")

_NOT_LINEAR = "its composite loss(z) - loss(-z) is not linear, so its unbiased PU risk is not convex"
_OBJECTIONS = {
    "hinge": f"{_NOT_LINEAR} (double_hinge adds the kink that mends this)",
    "exponential": _NOT_LINEAR,
    "perceptron": "it has no margin, so its fit tends to g = 0",
    "ramp": "it is not convex, so a fit can end in a bad local minimum and has no duality gap",
}


def check_loss(name: str, allowed: tuple[str, ...] = STREAM_LOSSES) -> None:
    """Refuse a loss that is not among `allowed`, by default those fit for a stream, and say why."""
    if name not in allowed:
        reason = _OBJECTIONS.get(name, "there is no loss of that name")
        raise InputError(f"Cannot use the loss {name!r}: {reason}. Choose from {', '.join(allowed)}.")


def convex_loss(name: str) -> Loss:
    check_loss(name, tuple(CONVEX_LOSSES))
    return CONVEX_LOSSES[name]

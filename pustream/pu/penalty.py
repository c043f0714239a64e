"""The part of the objective that depends on the coefficients alone."""

from dataclasses import dataclass

import numpy as np

from pustream.arrays import Floats


@dataclass(frozen=True, eq=False)
class Penalty:
    """`ridge/2 * |coef - centre|^2`, within bounds."""

    ridge: float
    centre: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def plain(cls, ridge: float, columns: int) -> "Penalty":
        return cls(ridge, np.zeros(columns), np.full(columns, -np.inf), np.full(columns, np.inf))

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def __call__(self, coef: Floats) -> float:
        return self.ridge / 2 * float(np.sum((coef - self.centre) ** 2))

    def clip(self, coef: Floats) -> Floats:
        return np.clip(coef, self.lower, self.upper)

    def minimiser(self, slope: Floats) -> Floats:
        """The coefficients at which `slope . coef` plus the penalty is least."""
        return self.clip(self.centre - slope / self.ridge)

    def minimum(self, slope: Floats) -> float:
        """That least value, which is the penalty's term in every dual objective."""
        coef = self.minimiser(slope)
        return float(slope @ coef) + self(coef)

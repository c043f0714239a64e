"""The paper's own bases, taken on a record's point."""

from typing import Literal

import msgspec

from pustream.arrays import Floats
from pustream.detector.reference import POINT
from pustream.pu.bases import Gaussian, Linear, Polynomial


class PlainBasis(msgspec.Struct, frozen=True, eq=False, tag="plain"):
    """`ridge` is kept beside the width because cross-validation chooses the two together."""

    kind: Literal["gaussian", "linear", "polynomial"]
    ridge: float
    degree: int
    width: float
    centres: Floats

    def __call__(self, features: Floats) -> Floats:
        points = features[:, POINT].astype(float)
        match self.kind:
            case "gaussian":
                return Gaussian(self.centres, self.width)(points)
            case "polynomial":
                return Polynomial(self.degree)(points)
            case "linear":
                return Linear()(points)

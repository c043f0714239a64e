"""Figure 4: classes with a gap from -0.1 to 0.1, in which an unbiased boundary must fall."""

import numpy as np

from pustream.pu import hard_margin
from pustream.pu.fit import FINAL_GAP
from tests.benchmarks.paper.methods import METHODS, method_fitter

PRIORS, RIDGE = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8), 1e-3
COLUMNS = (*METHODS, "hard margin")


def boundaries(prior, rng):
    """Each method's -b/w. The hard margin alone is told the labels."""
    positives, hidden = rng.uniform(0.1, 1, (200, 1)), rng.binomial(400, prior)
    unlabeled = np.r_[rng.uniform(0.1, 1, (hidden, 1)), rng.uniform(-1.1, -0.1, (400 - hidden, 1))]
    fits = [method_fitter(method, prior, FINAL_GAP)(positives, unlabeled, RIDGE, None) for method in METHODS]
    fits.append(hard_margin(np.r_[positives, unlabeled[:hidden]], unlabeled[hidden:]))
    with np.errstate(divide="ignore"):  # A constant fit has its boundary at infinity.
        return [-fit.intercept / fit.coef[0] for fit in fits]


def report(trials=50):
    rng = np.random.default_rng(0)
    means = np.array([np.mean([boundaries(prior, rng) for _ in range(trials)], axis=0) for prior in PRIORS])
    print(f"Figure 4: the mean boundary over {trials} trials. A correct one lies between -0.1 and 0.1.")
    print("prior" + "".join(f"{name:>13}" for name in COLUMNS))
    for prior, row in zip(PRIORS, means, strict=True):
        print(f"{prior:5}" + "".join(f"{each:13.3f}" for each in row))
    return means

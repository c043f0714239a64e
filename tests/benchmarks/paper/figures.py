"""Draw the results as small PNG files."""

from contextlib import contextmanager

import numpy as np
from matplotlib.figure import Figure

from tests.benchmarks.paper import local_minima, rates, separable
from tests.benchmarks.paper.methods import METHODS


@contextmanager
def panels(path):
    figure = Figure(figsize=(9, 3.2), dpi=80, layout="constrained")
    yield figure.subplots(1, 2)
    figure.savefig(path, metadata={"Software": None}, pil_kwargs={"optimize": True})


def draw_minima(folder, seed):
    positives, unlabeled = local_minima.draw(seed)
    found = local_minima.minima(positives, unlabeled)
    fits = {"lowest minimum": found[0][1:], "highest minimum": found[-1][1:]}
    reach = 1.3 * np.abs(list(fits.values())).max(axis=0)
    w, b = np.linspace(0, reach[0], 120), np.linspace(-reach[1], reach[1], 120)
    surface = [[local_minima.objective(positives, unlabeled, each, row) for each in w] for row in b]
    with panels(folder / "ramp-minima.png") as (left, right):
        left.figure.colorbar(left.contourf(w, b, surface, 16, cmap="Greys_r"))
        for point in fits.values():
            left.plot(*point, "o")
        left.set(title="The ramp objective", xlabel="w", ylabel="b")
        x = np.array([-4, 4])
        for name, (slope, offset) in {
            **fits,
            "double hinge": local_minima.double_hinge(positives, unlabeled),
        }.items():
            right.plot(x, slope * x + offset, label=name)
        right.plot(positives, np.full(len(positives), 0.3), "k+", label="positive")
        right.plot(unlabeled, np.zeros(len(unlabeled)), "k.", label="unlabeled")
        right.set(title="The classifiers", xlabel="x", ylabel="g", ylim=(-3, 3))
        right.legend(fontsize="small")


def draw_comparison(folder, boundaries, seconds):
    with panels(folder / "boundaries-and-time.png") as (left, right):
        left.axhspan(-0.1, 0.1, color="0.92")
        left.plot(separable.PRIORS, boundaries, marker=".", label=separable.COLUMNS)
        left.set(
            title="Separable classes: correct is grey",
            xlabel="prior",
            ylabel="boundary, -b/w",
            ylim=(-0.2, 0.6),
        )
        left.legend(fontsize="small", ncols=3)
        right.bar(METHODS, seconds.mean(axis=(0, 1, 2)), color=[f"C{k}" for k in range(len(METHODS))])
        right.set(title="A fit on MNIST, with cross-validation", ylabel="CPU seconds")


def draw_rates(folder, means):
    sizes = np.array(rates.SIZES)
    with panels(folder / "convergence.png") as axes:
        for k, (panel, title) in enumerate(zip(axes, ("coefficients", "objective"), strict=True)):
            for loss, values in means.items():
                panel.loglog(sizes, values[:, k], marker=".", label=loss)
            panel.loglog(sizes, values[0, k] * 2 * np.sqrt(sizes[0] / sizes), "k:", label="slope -1/2")
            panel.set(title=f"Error of the {title}", xlabel="rows in each sample")
        axes[0].legend(fontsize="small")

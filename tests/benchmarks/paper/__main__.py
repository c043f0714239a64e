"""Reproduce the results of du Plessis, Niu and Sugiyama (2015). Fails if C-DH errs more than in the paper."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from threadpoolctl import threadpool_limits

from tests.benchmarks.paper import figures, local_minima, mnist, rates, separable


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.paper", description=__doc__)
    parser.add_argument("mnist_folder", type=Path, help="holds the test digits' two IDX files, t10k-*")
    parser.add_argument("--trials", type=int, default=3, help="for each row of Table 3")
    parser.add_argument("--jobs", type=int, default=1, help="processes for Table 3")
    parser.add_argument("--figures", type=Path, metavar="FOLDER", help="draw the figures there")
    arguments = parser.parse_args()

    with ProcessPoolExecutor(arguments.jobs) as pool:
        pairs = mnist.submit(pool, arguments.mnist_folder, arguments.trials)
        seed = local_minima.report()
        print()
        boundaries = separable.report()
        print()
        means = rates.report()
        print(flush=True)
        errors, seconds = mnist.collect(pairs)
    as_good = mnist.report(errors, seconds)
    if folder := arguments.figures:
        folder.mkdir(parents=True, exist_ok=True)
        figures.draw_minima(folder, seed)
        figures.draw_comparison(folder, boundaries, seconds)
        figures.draw_rates(folder, means)
    return 0 if as_good else 1


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())

"""Table 3 and Figure 5: the digit 0 against each other digit, in two principal components."""

import gzip
import sys
import time

import numpy as np
from scipy.stats import ttest_rel
from threadpoolctl import threadpool_limits

from pustream.pu.fit import FINAL_GAP, candidate_bases
from pustream.pu.selection import select
from tests.benchmarks.paper.methods import METHODS, method_fitter
from tests.benchmarks.paper.published import PRIORS, TABLE_3

POSITIVES, UNLABELED = 200, 400


def load(folder):
    """The MNIST test digits from their IDX files, gzipped or not."""

    def read(pattern, header):
        path = next(folder.glob(pattern), None)
        if path is None:
            sys.exit(f"{folder} has no file named {pattern}")
        data = path.read_bytes()
        return np.frombuffer(gzip.decompress(data) if path.suffix == ".gz" else data, np.uint8, offset=header)

    return read("t10k-images*", 16).reshape(-1, 784) / 255, read("t10k-labels*", 8)


def project(images, labels, digit):
    pair = np.r_[images[labels == 0], images[labels == digit]]
    pair -= pair.mean(axis=0)
    points = pair @ np.linalg.eigh(pair.T @ pair).eigenvectors[:, -2:]
    return np.split(points, [np.sum(labels == 0)])


def low_rank(gaussian):
    """The same model in fewer columns: a rotation, less the directions in which the values hardly vary."""
    variances, directions = np.linalg.eigh(np.cov(gaussian(gaussian.centres).T))
    kept = directions[:, variances > 1e-9 * variances.sum()]
    return lambda rows: gaussian(rows) @ kept


def trial(zeros, others, prior, rng):
    """Each method's error in percent on the digits not drawn, and its CPU seconds with cross-validation."""
    zeros, others = rng.permutation(zeros), rng.permutation(others)
    hidden = rng.binomial(UNLABELED, prior)
    positives, hidden_zeros, test_zeros = np.split(zeros, [POSITIVES, POSITIVES + hidden])
    hidden_others, test_others = np.split(others, [UNLABELED - hidden])
    unlabeled = np.r_[hidden_zeros, hidden_others]
    gaussians = candidate_bases("gaussian", np.r_[positives, unlabeled], max_centres=None)
    bases = [low_rank(each) for each in gaussians]
    results = []
    for method in METHODS:
        began = time.process_time()
        best = select(positives, unlabeled, prior, bases, method_fitter(method, prior))
        fit = method_fitter(method, prior, FINAL_GAP)
        found = fit(best.basis(positives), best.basis(unlabeled), best.ridge, None)
        seconds = time.process_time() - began
        g_zeros, g_others = (best.basis(x) @ found.coef + found.intercept for x in (test_zeros, test_others))
        results.append((100 * (prior * np.mean(g_zeros <= 0) + (1 - prior) * np.mean(g_others > 0)), seconds))
    return np.transpose(results)


def run_pair(digit, zeros, others, trials):
    """Errors and seconds, indexed by prior, trial, which of the two, and method."""
    with threadpool_limits(1):
        results = [
            [trial(zeros, others, prior, np.random.default_rng([digit, column, k])) for k in range(trials)]
            for column, prior in enumerate(PRIORS)
        ]
    print(f"0 vs {digit} is done", file=sys.stderr, flush=True)
    return results


def submit(pool, folder, trials):
    images, labels = load(folder)
    return [pool.submit(run_pair, digit, *project(images, labels, digit), trials) for digit in TABLE_3]


def collect(futures):
    """Errors and seconds, each indexed by digit, prior, trial and method."""
    return np.moveaxis([future.result() for future in futures], 3, 0)


def report(errors, seconds):
    def line(*cells):
        print("| " + " | ".join(map(str, cells)) + " |")

    published, trials = np.array(list(TABLE_3.values())), errors.shape[2]
    print(f"Table 3: error in percent over {trials} trials, with the paper's in brackets\n")
    line("digits", "prior", *METHODS)
    line(*["---"] * (2 + len(METHODS)))
    for row, column in np.ndindex(published.shape[:2]):
        pairs = zip(errors[row, column].mean(axis=0), published[row, column], strict=True)
        line(f"0 vs {row + 1}", PRIORS[column], *(f"{ours:.1f} ({theirs:.1f})" for ours, theirs in pairs))
    pairs = zip(errors.mean(axis=(0, 1, 2)), published.mean(axis=(0, 1)), strict=True)
    line("mean", "", *(f"{ours:.2f} ({theirs:.2f})" for ours, theirs in pairs))
    if trials > 1:
        variances = errors.var(axis=2, ddof=1).mean(axis=(0, 1)) / errors[..., 0].size
        line("its standard error", "", *(f"{each:.2f}" for each in np.sqrt(variances)))
    flat = errors.reshape(-1, len(METHODS)).T
    hinge = flat[METHODS.index("C-DH")]
    pairs = zip(METHODS, flat, strict=True)
    tests = ["" if method == "C-DH" else f"{ttest_rel(each, hinge).pvalue:.1g}" for method, each in pairs]
    line("paired t-test against C-DH, p", "", *tests)
    line("CPU seconds a trial (Figure 5)", "", *(f"{each:.2f}" for each in seconds.mean(axis=(0, 1, 2))))
    return hinge.mean() <= published[..., METHODS.index("C-DH")].mean()

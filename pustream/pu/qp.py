"""OSQP, made quiet, deterministic and interruptible. No other module imports it."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
import osqp
from osqp import ext_builtin
from scipy import sparse

from pustream.arrays import Floats
from pustream.pu.problem import BREAKDOWN, NotConverged

STEPS = 2
_SETTINGS = {
    "verbose": False,
    "scaling": 0,
    "max_iter": STEPS,
    "alpha": 1.0,  # With rho this well matched, relaxation only overshoots.
    "adaptive_rho": False,
    "check_termination": 0,
    # The box is never empty, and a mistaken verdict of infeasibility would throw the iterate away.
    "eps_prim_inf": 1e-300,
    "eps_dual_inf": 1e-300,
}
# OSQP's own rho stays at its default, since changing it costs a second factorisation.
_DEFAULT_RHO, _FREE_RHO, _PINNED_RHO = 0.1, 0.1, 30.0
_FIRST_FACTOR, _FACTOR_DECAY = 100.0, 0.9
_ONE_AT_A_TIME = threading.Lock()
# The status misses a SIGINT that comes after the last iteration. The C library's flag, if exported, does not.
_saw_sigint = getattr(ctypes.CDLL(ext_builtin.__file__), "osqp_is_interrupted", lambda: False)


def box_qp_iterates(
    hessian: Floats, cost: Floats, lower: Floats, upper: Floats, start: Floats, multipliers: Floats
) -> Iterator[Floats]:
    """Approach the minimum of `x . hessian . x / 2 + cost . x` in a box, yielding every `STEPS` iterations.

    The caller decides when to stop, and scales `x` so that the least curvature is about 1. A non-zero
    multiplier is a guess that its variable ends at a bound.

    OSQP has one step size, rho, for all inequalities. But a variable at a bound wants a large rho and
    a free one a small rho, so each constraint row is rescaled instead, by a factor that dies away.
    """
    size = len(cost)
    rho, most = np.where(multipliers != 0, _PINNED_RHO, _FREE_RHO), 10 * np.diag(hessian) + _PINNED_RHO
    scale = np.sqrt(rho / _DEFAULT_RHO)
    columns, rows = np.tril_indices(size)
    triangle = sparse.csc_matrix((hessian[rows, columns], rows, np.arange(size + 1).cumsum()))
    box = sparse.csc_matrix((scale, np.arange(size), np.arange(size + 1)))
    solver = osqp.OSQP(algebra="builtin")
    try:
        with _tamed():
            solver.setup(triangle, cost, box, lower * scale, upper * scale, **_SETTINGS)
    except osqp.OSQPException as error:
        raise NotConverged(BREAKDOWN) from error

    x, factor = start, _FIRST_FACTOR
    while True:
        solver.warm_start(x, multipliers / scale)
        x, scaled = _advance(solver, cost)
        yield x
        multipliers = scaled * scale
        pinned = np.abs(multipliers) > 1e-12 * rho * (1e-3 + np.abs(x))
        bound = np.where(multipliers > 0, upper, lower)
        x = np.where(pinned & np.isfinite(bound), bound, np.clip(x, lower, upper))
        rho = np.clip(np.where(pinned, rho * factor, rho / factor), _FREE_RHO, most)
        scale, factor = np.sqrt(rho / _DEFAULT_RHO), 1 + (factor - 1) * _FACTOR_DECAY
        with _tamed():
            solver.update(Ax=scale, l=lower * scale, u=upper * scale)


def _advance(solver: Any, cost: Floats) -> tuple[Floats, Floats]:
    with _tamed():
        result = solver.solve(raise_error=False)
        cut_short = result.info.status_val == osqp.SolverStatus.OSQP_SIGINT
        interrupted = cut_short or _saw_sigint()
    if interrupted:
        signal.raise_signal(signal.SIGINT)  # OSQP's handler swallowed it. Python's is back now.
    if cut_short:
        solver.update(q=cost)  # The handler let us go on, and only an update clears the status.
        return _advance(solver, cost)
    if result.info.status_val == osqp.SolverStatus.OSQP_NON_CVX or not np.isfinite(result.x).all():
        raise NotConverged(BREAKDOWN)
    return np.array(result.x), np.array(result.y)


@contextmanager
def _tamed() -> Iterator[None]:
    """OSQP prints despite `verbose=False`. It also swaps the SIGINT handler, which two threads must not."""
    with _ONE_AT_A_TIME, redirect_stdout(_OtherThreadsOnly()):
        yield


class _OtherThreadsOnly:
    """A stdout that drops what the creating thread writes."""

    def __init__(self) -> None:
        self._stdout, self._muted = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._muted else self._stdout.write(text)

    def flush(self) -> None:
        self._stdout.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stdout, name)

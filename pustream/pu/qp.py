"""OSQP, made quiet, deterministic and interruptible. No other module imports it."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
import osqp
from scipy import sparse

from pustream.arrays import Floats
from pustream.pu.problem import NotConverged

# OSQP's default step. Passing another costs a second factorisation, so callers scale their problem instead.
RHO = 0.1

_ONE_AT_A_TIME = threading.Lock()


class QuadraticProgram:
    """Minimise `x . (curvature * x) / 2 + cost . x` with `lower <= constraints @ x <= upper`.

    The caller scales the problem, and decides when to stop: OSQP's residuals do not bound the objective.
    """

    def __init__(
        self, curvature: Floats, cost: Floats, constraints: Any, lower: Floats, upper: Floats, steps: int
    ) -> None:
        self._solver = osqp.OSQP(algebra="builtin")
        try:
            with _tamed():
                self._solver.setup(
                    sparse.diags(curvature, format="csc"),
                    cost,
                    sparse.csc_matrix(constraints),
                    lower,
                    upper,
                    verbose=False,
                    scaling=0,
                    adaptive_rho=False,
                    check_termination=0,
                    max_iter=steps,
                    # An infeasibility verdict would throw the iterate away.
                    eps_prim_inf=1e-300,
                    eps_dual_inf=1e-300,
                )
        except osqp.OSQPException as error:
            raise NotConverged(f"OSQP could not factorise the problem (error {error})") from error

    def start_at(self, x: Floats, y: Floats) -> None:
        self._solver.warm_start(x, y)

    def advance(self) -> tuple[Floats, Floats]:
        """Take `steps` more iterations, and return the variables and the constraints' multipliers."""
        while True:
            with _tamed():
                result = self._solver.solve(raise_error=False)
            if result.info.status_val != osqp.SolverStatus.OSQP_SIGINT:
                break
            signal.raise_signal(signal.SIGINT)  # It reached another thread, where OSQP's handler took it.
        if result.info.status_val == osqp.SolverStatus.OSQP_NON_CVX or not np.isfinite(result.x).all():
            raise NotConverged("OSQP broke down numerically. Bring the basis values to a moderate scale.")
        return np.array(result.x), np.array(result.y)


@contextmanager
def _tamed() -> Iterator[None]:
    """OSQP prints despite `verbose=False`, and swaps the process's SIGINT handler for one that swallows it.

    So the signal waits until Python's handler is back, and the lock keeps two swaps from interleaving.
    """
    with _ONE_AT_A_TIME, redirect_stdout(_OtherThreadsOnly()):
        if sys.platform == "win32":
            yield
            return
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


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

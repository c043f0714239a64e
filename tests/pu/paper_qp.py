"""The double-hinge QP exactly as the paper prints it, for solvers that share no code with ours."""

import clarabel
import numpy as np
from scipy import sparse


def paper_qp(problem):
    """Minimise `x . hessian . x / 2 + cost . x` with `constraints @ x >= lower`, for x = (alpha, b, xi)."""
    n, m = problem.unlabeled.shape
    weights = np.ones(n) if problem.weights is None else problem.weights
    hessian = sparse.diags(np.r_[np.full(m, problem.ridge), np.zeros(1 + n)], format="csc")
    cost = np.r_[-problem.prior * problem.positive_mean, -problem.prior, weights / weights.sum()]
    g, xi = sparse.csc_matrix(np.c_[problem.unlabeled, np.ones(n)]), sparse.identity(n)
    constraints = sparse.bmat([[None, xi], [-g / 2, xi], [-g, xi]], format="csc")
    return hessian, cost, constraints, np.r_[np.zeros(n), np.full(n, 0.5), np.zeros(n)]


def clarabel_optimum(problem):
    """The least objective, with the centre and the bounds that the paper lacks added to its QP."""
    hessian, cost, constraints, lower = paper_qp(problem)
    penalty, pick = problem.penalty, sparse.eye(len(problem.positive_mean), len(cost), format="csr")
    below, above = np.isfinite(penalty.lower), np.isfinite(penalty.upper)
    constraints = sparse.vstack([constraints, pick[below], -pick[above]], format="csc")
    lower = np.r_[lower, penalty.lower[below], -penalty.upper[above]]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cost = cost - problem.ridge * (pick.T @ penalty.centre)
    cones = [clarabel.NonnegativeConeT(len(lower))]
    found = clarabel.DefaultSolver(hessian, cost, -constraints, -lower, cones, settings).solve()
    assert found.status == clarabel.SolverStatus.Solved
    return found.obj_val + penalty(np.zeros(pick.shape[0]))

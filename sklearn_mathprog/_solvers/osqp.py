"""Convex QPs by OSQP."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import osqp
from scipy import sparse
from scipy.sparse.linalg import splu

from .._budget import Budget
from .._certificate import Status, relative_gap
from .._programs.program import Program
from .._typing import Floats, Matrix
from .solution import Solution

# OSQP swaps the process's SIGINT handler during a solve, and overlapping solves lose the original.
_ONE_SOLVE_AT_A_TIME = threading.Lock()

_FIRST_EPS, _LAST_EPS = 1e-4, 1e-13
_SLICE = 500
_POLISH_SHIFT = 1e-9


def solve_osqp(
    program: Program,
    budget: Budget,
    *,
    judge: Callable[[Floats, Floats], tuple[float, float]],
    baseline: float,
    tol: float,
    max_iter: int,
) -> Solution:
    """Iterate until the caller's own gap is within `tol`, and return the best point seen.

    ``judge(x, dual)`` gives the objective of the model that the point stands for (infinite if it
    breaks a constraint) and a valid bound. OSQP's residual tolerances only pace the checks.
    """
    sign = 1.0 if program.sense == "minimize" else -1.0
    size, n_rows = len(program.costs), program.rows.shape[0]
    hessian = sparse.csc_array((size, size) if program.hessian is None else sign * program.hessian)
    costs = sign * program.costs
    bounded = np.isfinite(program.lower) | np.isfinite(program.upper)
    rows = sparse.vstack([program.rows, sparse.eye_array(size, format="csr")[bounded]], "csr")
    lower = np.concatenate([program.row_lower, program.lower[bounded]])
    upper = np.concatenate([program.row_upper, program.upper[bounded]])
    if (lower > upper).any():
        return Solution("infeasible", None, None, 0)
    solver = _set_up(hessian, costs, rows, lower, upper)

    best: tuple[Floats | None, Floats | None] = None, None
    best_rank = np.inf, np.inf
    eps, iterations, polished_at = _FIRST_EPS, 0, 0
    status: Status = "iteration_limit"
    while iterations < max_iter:
        result = _run_slice(solver, eps, min(_SLICE, max_iter - iterations), budget)
        name = osqp.SolverStatus(result.info.status_val).name
        iterations += max(result.info.iter, 1)
        if name == "OSQP_SIGINT":
            raise KeyboardInterrupt
        if name == "OSQP_PRIMAL_INFEASIBLE":
            return Solution("infeasible", None, None, iterations)
        if name == "OSQP_DUAL_INFEASIBLE":
            return Solution("unbounded", None, None, iterations)
        if "INFEASIBLE" in name or name in ("OSQP_NON_CVX", "OSQP_UNSOLVED"):
            status = "inaccurate"  # The point is a finite stand-in for "no solution".
            break
        points = [(np.array(result.x), np.array(result.y))]
        if (name == "OSQP_SOLVED" or iterations >= 2 * polished_at) and not budget.expired():
            polished_at = iterations
            points += _polished(hessian, costs, rows, lower, upper, *points[0])
        for x, y in points:
            objective, bound = judge(x, -y[:n_rows])
            rank = relative_gap(objective, bound, baseline), objective
            if rank <= best_rank:
                best, best_rank = (x, -y[:n_rows]), rank
                budget.report("OSQP", objective, bound)
        if name == "OSQP_SOLVED":
            eps /= 10
        if best_rank[0] <= tol:
            status = "optimal"
            break
        if budget.expired() or eps < _LAST_EPS:
            status = "time_limit" if budget.expired() else "inaccurate"
            break
    return Solution(status, *best, iterations)


def _set_up(hessian: Matrix, costs: Floats, rows: Matrix, lower: Floats, upper: Floats) -> Any:
    def own_copy(matrix: Matrix) -> Matrix:  # OSQP sorts indices in place, and wants this class.
        copy = sparse.csc_matrix(matrix, copy=True)
        copy.indices, copy.indptr = copy.indices.astype(np.int32), copy.indptr.astype(np.int32)
        return copy

    solver = osqp.OSQP(algebra="builtin")
    try:
        solver.setup(
            own_copy(sparse.triu(hessian)),
            costs,
            own_copy(rows),
            lower,
            upper,
            verbose=False,
            polishing=False,  # It prints, and can report success on a worse point.
            adaptive_rho_interval=50,  # The default may follow the clock.
            eps_prim_inf=1e-9,
            eps_dual_inf=1e-9,
        )
    except osqp.OSQPException as error:
        raise ValueError(
            f"OSQP rejected the program (its error {error}): it is not convex, or too badly scaled."
        ) from error
    return solver


def _run_slice(solver: Any, eps: float, iterations: int, budget: Budget) -> Any:
    with _ONE_SOLVE_AT_A_TIME:
        seconds = min(max(budget.remaining(), 1e-3), 1e9)
        solver.update_settings(eps_abs=eps, eps_rel=eps, max_iter=iterations, time_limit=seconds)
        return solver.solve(raise_error=False)


def _polished(
    hessian: Matrix, costs: Floats, rows: Matrix, lower: Floats, upper: Floats, x: Floats, y: Floats
) -> list[tuple[Floats, Floats]]:
    """The nearby point that is exactly stationary on the rows that look active."""
    values = rows @ x
    at_lower = (values - lower < -y) | (lower == upper)
    active = at_lower | (upper - values < y)
    tight = rows[active]
    system = sparse.block_array([[hessian, tight.T], [tight, None]], format="csc")
    target = np.concatenate([-costs, np.where(at_lower, lower, upper)[active]])
    shift = _POLISH_SHIFT * np.repeat([1.0, -1.0], [len(x), tight.shape[0]])
    try:
        factor = splu(
            sparse.csc_array(system + sparse.diags_array(shift)),
            permc_spec="COLAMD",
            diag_pivot_thresh=1e-6,
        )
    except RuntimeError:
        return []
    point = np.concatenate([x, y[active]])
    for _ in range(5):
        point += factor.solve(target - system @ point)
    if not np.abs(point).max() < 1e100:
        return []
    exact_y = np.zeros_like(y)
    exact_y[active] = point[len(x) :]
    return [(point[: len(x)], exact_y)]

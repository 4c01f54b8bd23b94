"""OSQP's iterations and their polish, on plain arrays.

Run as a script, it serves one `Engine` through its standard streams. So it imports nothing of ours.
"""

import os
import pickle
import threading
from typing import Any

import numpy as np
import osqp
from scipy import sparse
from scipy.sparse.linalg import splu

# OSQP swaps the process's SIGINT handler during a solve, and overlapping solves lose the original.
_ONE_SOLVE_AT_A_TIME = threading.Lock()

_POLISH_SHIFT = 1e-9

Point = tuple[np.ndarray, np.ndarray]


class Engine:
    """Minimises ``x @ hessian @ x / 2 + costs @ x`` subject to ``lower <= rows @ x <= upper``."""

    def set_up(
        self, hessian: Any, costs: np.ndarray, rows: Any, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        self._program = hessian, costs, rows, lower, upper
        self._solver = osqp.OSQP(algebra="builtin")
        try:
            self._solver.setup(
                _own_copy(sparse.triu(hessian)),
                costs,
                _own_copy(rows),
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
                f"OSQP rejected the program (its error {error}): it is not convex, or too badly "
                "scaled."
            ) from error

    def iterate(self, eps: float, iterations: int, seconds: float) -> tuple[str, int, Point]:
        """Go on from the last point. Returns OSQP's status, its count of steps, and the point."""
        with _ONE_SOLVE_AT_A_TIME:
            self._solver.update_settings(
                eps_abs=eps,
                eps_rel=eps,
                max_iter=iterations,
                time_limit=np.clip(seconds, 1e-3, 1e9),
            )
            result = self._solver.solve(raise_error=False)
        status = osqp.SolverStatus(result.info.status_val).name
        return status, max(result.info.iter, 1), (np.array(result.x), np.array(result.y))

    def polished(self, x: np.ndarray, y: np.ndarray) -> list[Point]:
        """The nearby point that is exactly stationary on the rows that look active, if any."""
        hessian, costs, rows, lower, upper = self._program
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


def _own_copy(matrix: Any) -> Any:
    """OSQP sorts indices in place, and wants this class."""
    copy = sparse.csc_matrix(matrix, copy=True)
    copy.indices, copy.indptr = copy.indices.astype(np.int32), copy.indptr.astype(np.int32)
    return copy


def _serve() -> None:
    """Answer each pickled call with its result or its exception, until the input ends."""
    calls, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # OSQP prints its errors.
    engine = Engine()
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        try:
            answer = getattr(engine, method)(*arguments)
        except Exception as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()

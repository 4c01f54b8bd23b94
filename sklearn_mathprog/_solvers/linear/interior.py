"""The interior-point method: follow the central path until its active set gives the optimum."""

import numpy as np

from ..._certificate import GAP_FLOOR, Status
from ..._programs.linear.standard import Problem
from ..._programs.linear.terms import Terms
from ..._typing import Floats
from .active_set import finish, snapped
from .central_path import CentralPath
from .outcome import Limits, Outcome, OutOfTime

_FINISH_GAP = 1e-6
_FALLBACK_GAP = 1e-10  # From here on an iterate may stand in for an active set that stays unclear.
_LAST_GAP = 1e-15


def interior_point(
    problem: Problem, limits: Limits, start: Floats | None = None, *, rough: float = 0.0
) -> Outcome:
    """Solve to the exact active set, or with `rough` only until the gap looks that small."""
    best = Outcome.at(problem, problem.origin() if start is None else start)
    path = CentralPath(Terms.of(problem), best.theta)
    status: Status = "iteration_limit"
    iteration = 0
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise", under="ignore"):
            while iteration < limits.max_iter:
                limits.pause()
                path.advance(limits.pause)
                iteration += 1
                gap = path.estimated_gap()
                if gap <= rough:
                    return _as_is(path).ended("feasible", iteration)
                if path.objective <= GAP_FLOOR * problem.baseline and not problem.l1.any():
                    lossless = _as_is(path)
                    if lossless.closes(problem, 0.0):
                        return lossless.ended("optimal", iteration)
                if gap <= _FINISH_GAP or path.stalled:
                    exact = finish(path.terms, path.theta, path.u, *path.ends(), limits.pause)
                    if exact.closes(problem, min(limits.tol, 1e-9)):
                        return exact.ended("optimal", iteration)
                    best = best.best_with(exact)
                if gap <= _FALLBACK_GAP or path.stalled:
                    pinned, _ = snapped(path.terms, path.theta, ~np.logical_or(*path.ends()))
                    best = best.best_with(Outcome.at(problem, pinned, path.repaired_dual()))
                    if best.closes(problem, limits.tol):
                        return best.ended("optimal", iteration)
                if gap <= _LAST_GAP or path.stalled:
                    status = "inaccurate"
                    break
                if limits.budget.due():
                    limits.report("interior point", best.best_with(_repaired(path)))
    except OutOfTime:
        status = "time_limit"
    except FloatingPointError:
        status = "inaccurate"
    with np.errstate(all="ignore"):
        best = best.best_with(_repaired(path))
    return best.ended("optimal" if best.closes(problem, limits.tol) else status, iteration)


def _as_is(path: CentralPath) -> Outcome:
    return Outcome.at(path.problem, path.theta, path.terms.row_dual(path.u))


def _repaired(path: CentralPath) -> Outcome:
    return Outcome.at(path.problem, path.theta, path.repaired_dual())

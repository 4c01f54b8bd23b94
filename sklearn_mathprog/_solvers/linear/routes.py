"""Choosing the algorithm for a standard form."""

from dataclasses import replace

import numpy as np

from ..._programs.linear.standard import Problem
from ..._typing import Floats
from .column_screening import has_spare_columns, screen_columns
from .general import by_highs, by_osqp
from .interior import interior_point
from .newton import GramMemory, finite_newton, suits_newton
from .outcome import Limits, Outcome
from .row_screening import has_spare_rows, screen_rows

# Newton's method needs a handful of steps, unless hardly any row is left outside the tube.
_NEWTON_PATIENCE = 40


class Route:
    """Solves problems that share their data, by the user's choice of `solver`."""

    def __init__(self, solver: str = "auto") -> None:
        self._solver = solver
        self._memory = GramMemory()
        self._used: dict[str, None] = {}

    @property
    def name(self) -> str:
        """The algorithms that have run."""
        return " + ".join(self._used)

    def solve(self, problem: Problem, limits: Limits, start: Floats | None = None) -> Outcome:
        if self._solver in ("highs", "osqp"):
            self._used[self._solver] = None
            return (by_highs if self._solver == "highs" else by_osqp)(problem, limits)
        if has_spare_columns(problem):
            return screen_columns(problem, limits, start, self._on_all_columns)
        return self._on_all_columns(problem, limits, start)

    def _on_all_columns(self, problem: Problem, limits: Limits, start: Floats | None) -> Outcome:
        if has_spare_rows(problem) and not _most_rows_count(problem, start):
            return screen_rows(problem, limits, start, self._on_all_rows)
        return self._on_all_rows(problem, limits, start)

    def _on_all_rows(self, problem: Problem, limits: Limits, start: Floats | None) -> Outcome:
        if self._solver == "interior-point" or not suits_newton(problem):
            self._used["interior-point"] = None
            return interior_point(problem, limits, start)
        self._used["newton"] = None
        start = problem.origin() if start is None else start
        patient = replace(limits, max_iter=min(limits.max_iter, _NEWTON_PATIENCE))
        first = finite_newton(problem, patient, start, self._memory)
        if first.status in ("optimal", "time_limit") or first.iterations == limits.max_iter:
            return first
        self._used["interior-point"] = None
        rest = replace(limits, max_iter=limits.max_iter - first.iterations)
        second = interior_point(problem, rest)
        best = second if second.status == "optimal" else first.best_with(second)
        return best.ended(second.status, first.iterations + second.iterations)


def _most_rows_count(problem: Problem, start: Floats | None) -> bool:
    """Whether the squared loss is curved on too many rows to gain by leaving out the rest."""
    if problem.loss.kind != "squared":
        return False
    if start is None or not problem.loss.tau:
        return True
    some = problem.take(np.arange(0, problem.n_rows, problem.n_rows // 200))
    return bool(np.mean(np.abs(some.residual(start)) > problem.loss.tau) > 0.1)

"""Block SMO with shrinking.

A round optimises a block of rows by compiled SMO steps, and then updates all residuals by one
kernel product. Once many rows are out of play, the rest become a smaller problem of the same kind.
Where the steps have cost as much as a dense interior-point solve would, that solve takes over.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._certificate import Status
from ..._programs.svm.dual import REACH, DualFit, NotSeparatedError, TwoClasses, refuse_overlap
from ..._programs.svm.gram import DOUBLE, Gram
from ..._typing import Floats
from .interior import BYTES_PER_VALUE, dense_effort
from .level import LONGEST_MOVE, Level, Tally
from .low_rank import solve_if_low_rank
from .selection import list_doubtful
from .settings import Settings

LEAST_FOR_SINGLE = 700

_LEVEL_GAIN = 0.01  # A shrunken problem is left at this share of the violation.
_SHRINK_BELOW, _LEAST_TO_SHRINK = 0.8, 400
_WORST_SINGLE_NOISE = 0.05
_LARGEST_DENSE, _DENSE_BLOCK = 3000, 1000
_SLOW_STEPS_PER_ROW = 50
_PASSES = 5
_GRACE_SECONDS = 0.4
_CARRY = 0.7


@dataclass
class Point:
    """Feasible coefficients and their residuals, each off by at most its `doubt`.

    `indefinite` is whether negative curvature was met on the way to it.
    """

    coef: Floats
    residual: Floats
    doubt: Floats
    indefinite: bool = False

    @classmethod
    def zero(cls, problem: TwoClasses) -> "Point":
        return cls(np.zeros(len(problem.rows)), problem.signs.copy(), np.zeros(len(problem.rows)))

    def carried_over(self, signs: Floats, old_ends: Floats, ends: Floats, ratio: float) -> "Point":
        """A start for a C that is `ratio` times larger, and the `ends` that go with it.

        If most coefficients are at an end, all grow. The arrays may hold a problem in each line.
        """
        support = self.coef != 0
        at_end = (self.coef == old_ends) & support
        grows = at_end.sum(axis=-1, keepdims=True) > _CARRY * support.sum(axis=-1, keepdims=True)
        if not grows.any():
            return Point(self.coef.copy(), self.residual.copy(), self.doubt.copy())
        factor = np.where(grows, ratio, 1.0)
        scaled = signs * np.minimum(np.abs(self.coef * factor), np.abs(ends))
        residual = signs + factor * (self.residual - signs)
        return Point(np.where(at_end & grows, ends, scaled), residual, factor * self.doubt)


def solve_smo(gram: Gram, problem: TwoClasses, settings: Settings, point: Point) -> DualFit:
    """Move `point` to the optimum."""
    return _Run(gram, problem, settings, point).solve()


def single_precision_goal(C: float, cost_norm: float, tol: float) -> float | None:
    """The violation that single precision can reach, if it is safe."""
    noise = 1e-7 * C * cost_norm
    return max(0.8 * tol, noise, 1e-5) if noise <= _WORST_SINGLE_NOISE else None


class _Run:
    def __init__(self, gram: Gram, problem: TwoClasses, settings: Settings, point: Point) -> None:
        self._gram, self._problem, self._settings, self._point = gram, problem, settings, point
        self._box = problem.reachable_box(gram)
        self._tally = Tally(indefinite=point.indefinite or gram.semidefinite is False)
        self._most_effort = 3e10 + 100 * len(problem.rows) ** 2 * min(gram.cost, 3.0)
        in_memory = math.isqrt(int(settings.memory / BYTES_PER_VALUE))
        self._largest_dense = min(max(in_memory, 128), _LARGEST_DENSE)
        self._began = settings.budget.elapsed()
        self._noise = 0.0
        # SMO alone would take for ever to show that a hard margin is infeasible.
        self._may_finish = settings.solver == "auto" or problem.hard
        large = self._may_finish and len(problem.rows) > _DENSE_BLOCK
        self._pause_at = _SLOW_STEPS_PER_ROW * len(problem.rows) if large else math.inf
        self._stopped: Status | None = None

    def solve(self) -> DualFit:
        problem, point, tally, tol = self._problem, self._point, self._tally, self._settings.tol
        gram, goal = self._first_pass()
        for number in range(_PASSES):
            level = Level(
                gram, problem.rows, point.coef, point.residual, self._box, self._settings, tally
            )
            if number == 0:
                level.open(goal)
            self._descend(level, goal, math.inf)
            self._recompute(level)
            if gram.dtype != DOUBLE and self._stopped == "inaccurate":
                self._stopped = None
            if self._stopped or level.survey()[0] <= tol:
                break
            if tally.steps >= self._pause_at:
                self._pause_at = math.inf
                self._try_low_rank()
            gram, goal = self._gram, 0.9 * tol
        return problem.judged(
            self._gram,
            point.coef.copy(),
            point.residual,
            tol=tol,
            stopped=self._stopped or "inaccurate",
            solver="SMO with interior-point finish" if tally.solved_densely else "SMO",
            iterations=max(tally.steps, 1),
            indefinite=tally.indefinite,
        )

    def _first_pass(self) -> tuple[Gram, float]:
        """Single precision and the violation that it can reach, where it pays and is safe."""
        problem, settings = self._problem, self._settings
        gram, goal = self._gram, 0.98 * settings.tol
        if len(problem.rows) >= LEAST_FOR_SINGLE and gram.rough:
            cost_norm = math.sqrt(problem.cost @ problem.cost)
            if rough_goal := single_precision_goal(problem.C, cost_norm, settings.tol):
                gram, goal = gram.rough, rough_goal
            gram = gram.focus(problem.rows, settings.row_cache)
        return gram, goal

    def _recompute(self, level: Level) -> None:
        """Compute afresh, in double precision, each residual that can matter."""
        point, rows, signs = self._point, self._problem.rows, self._problem.signs
        point.doubt += level.gram.error[rows] * self._tally.travel
        self._tally.travel, harmless = 0.0, min(1e-4 * self._settings.tol, 1e-9)
        if point.doubt.max() <= harmless:
            return
        support = point.coef.nonzero()[0]
        stale = np.empty(len(rows), dtype=np.int64)
        state = point.coef, point.residual, signs, point.doubt
        stale = stale[: list_doubtful(*state, harmless, *level.extremes, stale)]
        if len(stale):
            scores = self._gram.onto(rows[stale])(rows[support], point.coef[support])
            point.residual[stale] = signs[stale] - scores
            self._tally.effort += len(stale) * len(support) * self._gram.cost

    def _refuse_local_overlap(self) -> None:
        """If some rows cannot be separated, neither can all. Try those around the heaviest."""
        problem, settings, size = self._problem, self._settings, self._gram.size[self._problem.rows]
        heaviest = problem.rows[[np.argmax(np.abs(self._point.coef) * size)]]
        nearest = np.argsort(size**2 - 2 * self._gram.onto(problem.rows)(heaviest, np.ones(1)))
        part = problem.selected(np.sort(nearest[: min(_DENSE_BLOCK, self._largest_dense)]))
        if part.two_sided:
            with suppress(NotSeparatedError):
                quiet = replace(settings, budget=settings.budget.quiet())
                solve_smo(self._gram, part, quiet, Point.zero(part))

    def _try_low_rank(self) -> None:
        problem, point = self._problem, self._point
        if self._tally.indefinite:
            return
        found = solve_if_low_rank(self._gram, problem, self._settings)
        if found is None:
            if problem.hard:
                self._refuse_local_overlap()
            return
        coef, held_back = found
        support = coef.nonzero()[0]
        residual = problem.signs - self._gram.onto(problem.rows)(
            problem.rows[support], coef[support]
        )
        measures = problem.measured(self._gram, coef, residual)
        if problem.hard:
            refuse_overlap(measures)
        gained = coef @ (problem.signs + residual) > point.coef @ (problem.signs + point.residual)
        if gained or held_back:
            point.coef, point.residual, point.doubt[:] = coef, residual, 0.0
            self._noise, self._tally.solved_densely = measures.noise, True
        if held_back:
            self._stopped = "time_limit" if self._settings.budget.expired() else "inaccurate"

    def _descend(self, level: Level, goal: float, give_up_at: float) -> None:
        """Bring a level's violation down to `goal`, or stop when the effort is `give_up_at`."""
        count, tally = len(level.rows), self._tally
        whole = count <= self._largest_dense
        patience = dense_effort(count if whole else 2 * _DENSE_BLOCK)
        stalls_at = tally.effort + patience
        shrinkable = self._settings.shrinking and count > _LEAST_TO_SHRINK
        may_shrink = shrinkable and give_up_at == math.inf
        last_resort_used = False
        while True:
            violation, playing = level.survey()
            goal = max(goal, self._noise)
            if not violation > goal or tally.effort >= give_up_at or self._must_stop(level):
                return
            if tally.steps >= self._pause_at:
                return
            if tally.effort >= stalls_at:
                if last_resort_used or level.gram.dtype != DOUBLE:
                    self._stopped = "inaccurate"
                    return
                last_resort_used = self._relieve(level, whole, goal) and whole
                stalls_at = tally.effort + patience / 4
            elif may_shrink and playing < _SHRINK_BELOW * count:
                inner_goal, until = max(goal, _LEVEL_GAIN * violation), min(give_up_at, stalls_at)
                level.shrink(partial(self._descend, goal=inner_goal, give_up_at=until))
                may_shrink = False
            elif level.round(goal):
                may_shrink = shrinkable
            else:
                self._stopped = "inaccurate"

    def _relieve(self, level: Level, whole: bool, goal: float) -> bool:
        """The steps have stalled. Say whether a dense solve was allowed to help."""
        allowed = self._may_finish and not self._tally.indefinite
        if allowed:
            size = len(level.rows) if whole else min(_DENSE_BLOCK, self._largest_dense)
            level.solve_densely(size, goal, lambda: self._must_stop(level))
        self._noise = level.noise()
        if (np.abs(level.coef) * level.gram.size[level.rows] ** 2).max() >= REACH / 2:
            self._stopped = self._stopped or "inaccurate"
        return allowed and not self._tally.indefinite

    def _must_stop(self, level: Level) -> bool:
        """Whether a limit is reached. It also shows progress, and ends with the crew."""
        settings, tally = self._settings, self._tally
        settings.crew.check()
        if settings.budget.due():
            value = level.dual_value(self._problem.signs)
            settings.budget.report("SMO", value + level.box.gap(level.coef, level.residual), value)
        if self._stopped is None and tally.steps:
            limit = settings.max_iter
            if tally.effort > self._most_effort if limit is None else tally.steps >= limit:
                self._stopped = "iteration_limit"
            elif self._is_late(level):
                self._stopped = "time_limit"
        return self._stopped is not None

    def _is_late(self, level: Level) -> bool:
        """Whether the time that is left is needed to bring the residuals up to date."""
        budget, spent = self._settings.budget, self._tally.effort
        remaining = budget.remaining()
        if remaining in (0.0, math.inf) or spent < LONGEST_MOVE:
            return remaining == 0.0
        values, support = level.owed()
        effort = values * level.gram.cost + support * len(self._problem.rows) * self._gram.cost
        return effort / spent * (budget.elapsed() - self._began) > remaining + _GRACE_SECONDS

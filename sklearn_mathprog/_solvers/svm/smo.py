"""Block SMO with shrinking.

A round optimises a block of rows by compiled SMO steps, and then updates all residuals by one
kernel product. Once many rows are out of play, the rest become a smaller problem of the same kind.
Where the steps have cost as much as a dense interior-point solve would, that solve takes over.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from ..._certificate import Status
from ..._programs.svm.dual import REACH, Box, DualFit, TwoClasses, rounding_noise
from ..._programs.svm.gram import DOUBLE, Gram, Product
from ..._typing import Floats, Ints
from .interior import BYTES_PER_VALUE, MAX_ITERATIONS, dense_effort, solve_dense
from .settings import Settings
from .steps import choose_block, optimise_block, survey

_ONE_BLOCK = 320  # So few rows are a single block.
_MOST_KEPT = 1024
_BLOCK_GAIN = 0.1  # A block is left at this share of the violation,
_LEVEL_GAIN = 0.01  # and a shrunken problem at this one.
_SHRINK_BELOW = 0.7
_LEAST_TO_SHRINK = 600
_LEAST_TO_STRIDE, _WIDEST_STRIDE = 3000, 16
_LEAST_FOR_SINGLE = 700
_WORST_SINGLE_NOISE = 0.05
_LARGEST_DENSE, _DENSE_BLOCK = 3000, 1000
_LONGEST_ROUND = 5e7
_ROUND_EFFORT = 3e4
_PASSES = 4
_GRACE_SECONDS = 0.4


@dataclass
class Point:
    """Feasible coefficients and their residuals, each off by at most its `doubt`."""

    coef: Floats
    residual: Floats
    doubt: Floats

    @classmethod
    def zero(cls, problem: TwoClasses) -> "Point":
        return cls(np.zeros(len(problem.rows)), problem.signs.copy(), np.zeros(len(problem.rows)))

    def carry_over(self, old: TwoClasses, new: TwoClasses) -> None:
        """Start a larger C. Scaling all coefficients keeps those at an end there, at no cost."""
        at_end = self.coef == old.ends
        if at_end.sum() <= CARRY[0] * np.count_nonzero(self.coef):
            return
        ratio = new.C / old.C
        scaled = (self.coef * ratio).clip(new.box.lower, new.box.upper)
        self.coef = np.where(at_end, new.ends, scaled)
        self.residual = new.signs + ratio * (self.residual - new.signs)
        self.doubt = ratio * self.doubt


@dataclass
class _Level:
    """The rows that are in play. Residuals of the others lag until it ends."""

    gram: Gram
    rows: Ints
    coef: Floats
    residual: Floats
    box: Box
    parent: "_Level | None" = None
    places: Ints | None = None
    product: Product | None = None
    stride: int = 1
    block: Ints = field(init=False)

    def __post_init__(self) -> None:
        self.block = self.box.free(self.coef).nonzero()[0]

    def dual_value(self, signs: Floats) -> float:
        if self.parent is None:
            return float(self.coef @ (signs + self.residual)) / 2
        change = self.coef - self.parent.coef[self.places]
        gain = change @ (self.residual + self.parent.residual[self.places]) / 2
        return self.parent.dual_value(signs) + float(gain)

    def owed(self) -> tuple[float, int]:
        """The kernel values that the lagging residuals need, and a bound on the support's size."""
        if self.parent is None:
            return 0.0, int(np.count_nonzero(self.coef))
        values, support = self.parent.owed()
        before = self.parent.coef[self.places]
        lagging = len(self.parent.rows) - len(self.rows)
        values += lagging * np.count_nonzero(self.coef != before)
        return values, support + int(np.count_nonzero(self.coef) - np.count_nonzero(before))


def solve_smo(gram: Gram, problem: TwoClasses, settings: Settings, point: Point) -> DualFit:
    """Move `point` to the optimum."""
    return _Run(gram, problem, settings, point).solve()


class _Run:
    """One solve. Effort is counted as `Gram.cost` is, so no choice depends on the clock."""

    def __init__(self, gram: Gram, problem: TwoClasses, settings: Settings, point: Point) -> None:
        count = len(problem.rows)
        self._gram = gram
        self._problem, self._settings, self._point = problem, settings, point
        self._box = problem.reachable_box(gram)
        self._most_effort = 3e10 + 100 * count**2 * min(gram.cost, 3.0)
        self._largest_block = max(math.isqrt(int(settings.memory / 8 / DOUBLE.itemsize)), 128)
        self._largest_dense = max(math.isqrt(int(settings.memory / BYTES_PER_VALUE)), 128)
        self._began, self._effort = settings.budget.elapsed(), 0.0
        self._steps, self._travel, self._floor = 0, 0.0, 0.0
        self._stopped: Status | None = None
        self._indefinite = gram.semidefinite is False
        self._finished_densely = False

    def solve(self) -> DualFit:
        point, tol = self._point, self._settings.tol
        gram, goal = self._first_pass()
        for number in range(_PASSES):
            level = _Level(gram, self._problem.rows, point.coef, point.residual, self._box)
            self._descend(level, goal, math.inf)
            self._recompute(gram, always=number == 0)
            if gram is not self._gram and self._stopped == "inaccurate":
                self._stopped = None
            if self._stopped or self._box.violation(point.coef, point.residual) <= tol:
                break
            gram, goal = self._gram, 0.9 * tol
        return self._problem.judged(
            self._gram,
            point.coef.copy(),
            point.residual,
            tol=tol,
            stopped=self._stopped or "inaccurate",
            solver="SMO + interior point" if self._finished_densely else "SMO",
            iterations=max(self._steps, 1),
            indefinite=self._indefinite,
        )

    def _first_pass(self) -> tuple[Gram, float]:
        """Single precision and the violation that it can reach, where it pays and is safe."""
        problem, tol = self._problem, self._settings.tol
        if len(problem.rows) >= _LEAST_FOR_SINGLE and (rough := self._gram.rough):
            noise = 1e-7 * problem.C * math.sqrt(problem.cost @ problem.cost)
            if noise <= _WORST_SINGLE_NOISE:
                return rough, max(0.8 * tol, noise)
        return self._gram, 0.95 * tol

    def _recompute(self, used: Gram, always: bool) -> None:
        """Compute afresh, in double precision, each residual that can matter.

        A row outside the margin by more than its doubt has no loss and violates nothing.
        """
        point, rows = self._point, self._problem.rows
        drift = used.error[rows] * self._travel
        self._travel = 0.0
        if always or drift.max() > 1e-4 * self._settings.tol:
            point.doubt += drift
        top, bottom = self._box.extremes(point.coef, point.residual)
        beyond = np.where(
            self._problem.signs > 0,
            min(top, bottom) - point.residual,
            point.residual - max(top, bottom),
        )
        support = point.coef.nonzero()[0]
        slack = point.doubt + point.doubt[support].max(initial=0.0)
        stale = ((point.doubt > 0) & ((point.coef != 0) | (beyond <= slack))).nonzero()[0]
        if len(stale):
            scores = self._gram.onto(rows[stale])(rows[support], point.coef[support])
            point.residual[stale] = self._problem.signs[stale] - scores
            point.doubt[stale] = 0.0
            self._effort += len(stale) * len(support) * self._gram.cost

    def _descend(self, level: _Level, goal: float, give_up_at: float) -> None:
        """Bring a level's violation down to `goal`, or stop when the effort is `give_up_at`."""
        count = len(level.rows)
        whole = count <= min(_LARGEST_DENSE, self._largest_dense)
        patience = dense_effort(count if whole else 2 * _DENSE_BLOCK)
        stalls_at = self._effort + patience
        in_play = np.empty(count, dtype=bool)
        may_shrink = solved_densely = False
        while True:
            top, bottom, playing = survey(
                level.coef, level.residual, level.box.lower, level.box.upper, in_play
            )
            violation = top - bottom
            if not violation > max(goal, self._floor):
                return
            if self._effort >= give_up_at or self._must_stop(level):
                return
            if self._effort >= stalls_at:
                if solved_densely or level.gram.dtype != DOUBLE:
                    self._stopped = "inaccurate"
                    return
                self._help(level, whole, top, bottom, goal)
                solved_densely = whole and not self._indefinite and self._may_finish()
                stalls_at = self._effort + patience / 4
            elif may_shrink and playing < _SHRINK_BELOW * count:
                inner_goal = max(goal, _LEVEL_GAIN * violation)
                self._shrink(level, in_play, inner_goal, min(give_up_at, stalls_at))
                may_shrink = False
            else:
                self._round(level, top, bottom, goal)
                may_shrink = self._settings.shrinking and count > _LEAST_TO_SHRINK

    def _shrink(self, level: _Level, in_play: Ints, goal: float, give_up_at: float) -> None:
        inside, outside = in_play.nonzero()[0], (~in_play).nonzero()[0]
        rows, before = level.rows[inside], level.coef[inside]
        box = Box(level.box.lower[inside], level.box.upper[inside])
        gram = level.gram.focus(rows, self._settings.memory)
        level.product = None  # Its copy of the rows would add up over the levels.
        inner = _Level(gram, rows, before.copy(), level.residual[inside], box, level, inside)
        self._descend(inner, goal, give_up_at)
        level.coef[inside], level.residual[inside] = inner.coef, inner.residual
        level.block = inside[inner.block]
        change = inner.coef - before
        moved = change.nonzero()[0]
        level.residual[outside] -= level.gram.onto(level.rows[outside])(rows[moved], change[moved])
        self._effort += len(moved) * len(outside) * level.gram.cost

    def _choose(self, level: _Level, top: float, bottom: float, quota: int, keep: int) -> int:
        """Set the level's next block, and return how many of its rows are new."""
        block = np.empty(2 * (quota + keep + 1), dtype=np.int64)
        new, kept = choose_block(
            level.coef,
            level.residual,
            level.box.lower,
            level.box.upper,
            top,
            bottom,
            quota,
            level.stride,
            level.block,
            keep,
            block,
        )
        level.block = block[: new + kept]
        return new

    def _round(self, level: _Level, top: float, bottom: float, goal: float) -> None:
        count, gram = len(level.rows), level.gram
        if count <= min(_ONE_BLOCK, self._largest_block):
            level.block, new = np.arange(count), count
        else:
            quota = min(int(Q[0] * (count / 2000) ** Q[1]), 512, self._largest_block // 4)
            new = self._choose(level, top, bottom, quota, min(_MOST_KEPT, self._largest_block // 2))
            goal = max(goal, _BLOCK_GAIN * (top - bottom))
        size = len(level.block)
        step_effort = 60 + size * gram.dtype.itemsize / 10
        most_steps = int(min(dense_effort(size), _LONGEST_ROUND) / step_effort)
        if self._settings.max_iter is not None:
            most_steps = min(most_steps, self._settings.max_iter - self._steps)
        rows, moved, change = level.rows[level.block], np.empty(size, np.int64), np.empty(size)
        n_moved, steps, indefinite = optimise_block(
            *(gram.block(rows), level.block, level.coef, level.residual),
            *(level.box.lower, level.box.upper, max(0.95 * goal, self._floor), most_steps),
            *(1e-15 if gram.dtype == DOUBLE else 1e-6, moved, change),
        )
        self._spread(level, moved[:n_moved], change[:n_moved])
        self._steps += steps
        self._effort += _ROUND_EFFORT + steps * step_effort + size**2 * gram.cost
        self._indefinite |= indefinite and not gram.semidefinite
        if not n_moved:
            self._stopped = "inaccurate"
        if count >= _LEAST_TO_STRIDE:
            # The worst rows tend to be neighbours, and then moving a few of them serves them all.
            share = (n_moved - (size - new)) / max(new, 1)
            if top - bottom > 1 and share < 0.15:
                level.stride = min(2 * level.stride, _WIDEST_STRIDE)
            elif top - bottom <= 1 or share > 0.3:
                level.stride = max(level.stride // 2, 1)

    def _spread(self, level: _Level, moved: Ints, change: Floats) -> None:
        """Update the residuals for a change of coefficients."""
        sources = level.rows[moved]
        level.product = level.product or level.gram.onto(level.rows)
        level.residual -= level.product(sources, change)
        self._travel += float(np.abs(change) @ level.gram.size[sources])
        self._effort += len(moved) * len(level.rows) * level.gram.cost

    def _may_finish(self) -> bool:
        return self._settings.solver == "auto" and not self._indefinite

    def _help(self, level: _Level, whole: bool, top: float, bottom: float, goal: float) -> None:
        """The steps have stalled: solve densely, and note what rounding leaves within reach."""
        if self._may_finish():
            if whole:
                level.block = np.arange(len(level.rows))
            else:
                size = min(_DENSE_BLOCK, self._largest_dense)
                self._choose(level, top, bottom, size // 4, size // 2)
            with self._settings.crew.large_memory:
                self._solve_block_densely(level, goal)
        self._floor = rounding_noise(level.gram, level.rows, level.coef)

    def _solve_block_densely(self, level: _Level, goal: float) -> None:
        block, rows = level.block, level.rows[level.block]
        before, box = level.coef[block], Box(level.box.lower[block], level.box.upper[block])
        result = solve_dense(
            level.gram.square(rows),
            before,
            level.residual[block],
            box,
            goal / 10,
            MAX_ITERATIONS,
            lambda *_: self._must_stop(level),
        )
        change = result.coef - before
        moved = change.nonzero()[0]
        level.coef[block] = result.coef
        self._spread(level, block[moved], change[moved])
        self._steps += result.iterations
        self._effort += dense_effort(len(block), result.iterations)
        self._indefinite |= result.indefinite and not level.gram.semidefinite
        self._finished_densely = True
        if (np.abs(result.coef) * level.gram.size[rows] ** 2).max() >= REACH / 2:
            self._stopped = self._stopped or "inaccurate"

    def _must_stop(self, level: _Level) -> bool:
        """Whether a limit is reached. It also shows progress, and ends with the crew."""
        settings = self._settings
        settings.crew.check()
        if settings.budget.due():
            value = level.dual_value(self._problem.signs)
            settings.budget.report("SMO", value + level.box.gap(level.coef, level.residual), value)
        if self._stopped is None and self._steps:
            if settings.max_iter is None:
                spent = self._effort > self._most_effort
            else:
                spent = self._steps >= settings.max_iter
            if spent:
                self._stopped = "iteration_limit"
            elif self._is_late(level):
                self._stopped = "time_limit"
        return self._stopped is not None

    def _is_late(self, level: _Level) -> bool:
        """Whether the time that is left is needed to bring the residuals up to date."""
        budget = self._settings.budget
        remaining = budget.remaining()
        if remaining in (0.0, math.inf):
            return remaining == 0.0
        values, support = level.owed()
        effort = values * level.gram.cost + support * len(self._problem.rows) * self._gram.cost
        seconds = effort * (budget.elapsed() - self._began) / self._effort
        return self._effort > _LONGEST_ROUND and seconds > remaining + _GRACE_SECONDS


Q = [80, 0.4]
CARRY = [0.5]

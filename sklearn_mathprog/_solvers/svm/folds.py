"""The folds of one pair of classes, at several values of C.

A fold is the pair's problem with a cost of 0 on the rows that it holds out, so all folds can step
on one stored kernel matrix. Then one matrix product gives every fit's exact residuals. The fits
that fail this check step again, and any that stall go to the general solver.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._lanes import TAGS
from ..._programs.svm.dual import Box, DualFit, TwoClasses
from ..._programs.svm.gram import Gram, LinearGram
from ..._programs.svm.sums import Measures, measure_each
from .level import LONGEST_MOVE, allowed_steps
from .routes import solve_path
from .settings import Settings
from .smo import Point, single_precision_goal, solve_smo
from .steps import Stepper

_LONGEST_CHECK = 1e9
_PASSES = 4
_LEAST_ROWS_TO_SHARE = 250


def solve_fold(
    gram: Gram, Cs: Sequence[float], fold: TwoClasses, settings: Settings
) -> list[DualFit]:
    """One fold's path, by the general solver."""
    path = solve_path(gram, fold.selected(fold.cost > 0), Cs, settings)
    return [_widened(fit, fold) for fit in path]


def _widened(fit: DualFit, fold: TwoClasses) -> DualFit:
    coef = np.zeros(len(fold.rows))
    coef[fold.cost > 0] = fit.coef
    return replace(fit, coef=coef)


def can_solve_together(gram: Gram, folds: Sequence[TwoClasses], settings: Settings) -> bool:
    if settings.solver not in ("auto", "smo") or isinstance(gram, LinearGram):
        return False
    if folds[0].hard or not all(fold.two_sided for fold in folds):
        return False
    count, dtype = len(folds[0].rows), _stepping_gram(gram, folds[0], settings).dtype
    fits = count <= TAGS and count**2 * dtype.itemsize <= settings.row_cache
    return fits and count**2 * gram.cost <= _LONGEST_CHECK


def _stepping_gram(gram: Gram, pair: TwoClasses, settings: Settings) -> Gram:
    safe = single_precision_goal(pair.C, float(np.linalg.norm(pair.cost)), settings.tol)
    return gram.rough if safe and gram.rough else gram


def solve_together(
    gram: Gram, folds: Sequence[TwoClasses], Cs: Sequence[float], settings: Settings
) -> list[list[DualFit]]:
    """Each fold's path over the increasing `Cs`. The folds' own C is the largest of those."""
    return _Together(gram, folds, Cs, settings).solve()


class _Together:
    """A fit is a line of the arrays. All folds at one C come before those at the next."""

    def __init__(
        self, gram: Gram, folds: Sequence[TwoClasses], Cs: Sequence[float], settings: Settings
    ) -> None:
        self._gram, self._folds, self._Cs, self._settings = gram, folds, Cs, settings
        self._rows, self._signs = folds[0].rows, folds[0].signs
        self._K = _stepping_gram(gram, folds[0], settings).tile(self._rows, self._rows)
        self._threads = gram.readers if len(self._rows) >= _LEAST_ROWS_TO_SHARE else 1
        self._idle_steppers: list[Stepper] = []

        costs, count = np.array([fold.cost for fold in folds]), len(Cs) * len(folds)
        self._cost_norms = np.linalg.norm(costs, axis=1).tolist()
        self._ends = np.multiply.outer(Cs, costs * self._signs).reshape(count, -1)
        self._box = Box.between_zero_and(self._ends)
        self._coefs, self._residuals = np.zeros((2, *self._ends.shape))
        self._steps, self._indefinite, self._stalled = [0] * count, [False] * count, [False] * count
        self._fits: dict[int, DualFit] = {}

    def solve(self) -> list[list[DualFit]]:
        crew, reached = self._settings.crew, self._walk()
        waiting = list(range(reached))
        for number in range(_PASSES):
            self._check(waiting)
            waiting = [line for line in waiting if line not in self._fits]
            again = [line for line in waiting if not self._stalled[line]]
            if not again or number == _PASSES - 1:
                break
            crew.map(self._step, again, self._threads)
        del self._K, self._idle_steppers
        crew.map(self._finish, waiting, self._threads)
        count = len(self._folds)
        return [[self._fits[line] for line in range(at, reached, count)] for at in range(count)]

    def _walk(self) -> int:
        """Start each C from the last, and say how many lines were reached in time."""
        count, coefs, residuals = len(self._folds), self._coefs, self._residuals
        residuals[:count] = self._signs
        for number, C in enumerate(self._Cs):
            last, now = (slice(at * count, (at + 1) * count) for at in (number - 1, number))
            if number:
                if self._settings.budget.expired():
                    return now.start
                point = Point(coefs[last], residuals[last], np.zeros(1)).carried_over(
                    self._signs, self._ends[last], self._ends[now], C / self._Cs[number - 1]
                )
                coefs[now], residuals[now] = point.coef, point.residual
            self._settings.crew.map(self._step, range(now.start, now.stop), self._threads)
        return len(coefs)

    def _step(self, line: int) -> None:
        settings, taken = self._settings, self._steps[line]
        goal = 0.9 * settings.tol
        if self._K.dtype != self._gram.dtype and not taken:
            at, fold = divmod(line, len(self._folds))
            goal = single_precision_goal(self._Cs[at], self._cost_norms[fold], settings.tol) or goal
        try:
            stepper = self._idle_steppers.pop()
        except IndexError:
            stepper = Stepper(self._K, settings.shrinking)
        most = allowed_steps(stepper, len(self._rows), taken, 4 * LONGEST_MOVE, settings)
        box = self._box.selected(line)
        work = stepper.run(self._coefs[line], self._residuals[line], box, goal, most)
        self._idle_steppers.append(stepper)
        self._steps[line] += work.steps
        self._indefinite[line] |= work.indefinite and not self._gram.semidefinite
        self._stalled[line] = work.steps == most

    def _check(self, lines: list[int]) -> None:
        """Compute exact residuals, and give a result to each fit that is optimal or must stop."""
        gram, settings, coefs = self._gram, self._settings, self._coefs[lines]
        residuals = self._signs - gram.products(coefs, self._rows, self._rows)
        self._residuals[lines] = residuals
        table = measure_each(
            coefs, residuals, self._ends[lines], self._rows[None], gram.size, gram.error
        )
        late = settings.budget.expired()
        for line, point in zip(lines, map(Measures._make, table.tolist()), strict=True):
            if point.meets(settings.tol) or late or self._steps[line] == settings.max_iter:
                self._fits[line] = self._problem(line).judged(
                    gram,
                    self._coefs[line],
                    self._residuals[line],
                    tol=settings.tol,
                    stopped="time_limit" if late else "iteration_limit",
                    solver="SMO",
                    iterations=max(self._steps[line], 1),
                    indefinite=self._indefinite[line],
                    point=point,
                )

    def _problem(self, line: int) -> TwoClasses:
        at, fold = divmod(line, len(self._folds))
        return TwoClasses(self._rows, self._signs, self._folds[fold].cost, self._Cs[at])

    def _finish(self, line: int) -> None:
        fold, settings = self._problem(line), self._settings
        if settings.max_iter is not None:
            settings = replace(settings, max_iter=settings.max_iter - self._steps[line])
        kept = fold.cost > 0
        coef, residual = self._coefs[line, kept], self._residuals[line, kept]
        point = Point(coef, residual, np.zeros(len(coef)), self._indefinite[line])
        fit = solve_smo(self._gram, fold.selected(kept), settings, point)
        self._fits[line] = _widened(fit, fold)

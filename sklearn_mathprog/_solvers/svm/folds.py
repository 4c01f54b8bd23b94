"""The folds of one pair of classes, at several values of C.

A fold is the pair's problem with a cost of 0 on the rows that it holds out, so all folds can step
on one stored kernel matrix. Then one matrix product gives every fit's exact residuals. The fits
that fail this check step again, and any that stall go to the general solver.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._certificate import is_finished
from ..._lanes import TAGS
from ..._programs.svm.dual import DualFit, TwoClasses
from ..._programs.svm.gram import Gram, LinearGram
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
    return gram.rough if gram.rough and single_precision_goal(pair, settings.tol) else gram


@dataclass
class _Fit:
    problem: TwoClasses
    point: Point
    steps: int = 0
    indefinite: bool = False
    stalled: bool = False
    result: DualFit | None = None


def solve_together(
    gram: Gram, folds: Sequence[TwoClasses], Cs: Sequence[float], settings: Settings
) -> list[list[DualFit]]:
    """Each fold's path over the increasing `Cs`. The folds' own C is the largest of those."""
    return _Together(gram, folds, settings).solve(Cs)


class _Together:
    def __init__(self, gram: Gram, folds: Sequence[TwoClasses], settings: Settings) -> None:
        self._gram, self._folds, self._settings = gram, folds, settings
        self._rows, self._signs = folds[0].rows, folds[0].signs
        self._K = _stepping_gram(gram, folds[0], settings).tile(self._rows, self._rows)
        self._threads = gram.readers if len(self._rows) >= _LEAST_ROWS_TO_SHARE else 1

    def solve(self, Cs: Sequence[float]) -> list[list[DualFit]]:
        settings = self._settings
        paths = settings.crew.map(lambda fold: self._walk(fold, Cs), self._folds, self._threads)
        waiting = [fit for path in paths for fit in path]
        for number in range(_PASSES):
            self._check(waiting)
            waiting = [fit for fit in waiting if fit.result is None]
            again = [fit for fit in waiting if not fit.stalled]
            if not again or number == _PASSES - 1:
                break
            settings.crew.map(lambda fit: self._step(self._stepper(), fit), again, self._threads)
        del self._K
        settings.crew.map(self._finish, waiting, self._threads)
        return [[fit.result for fit in path if fit.result] for path in paths]

    def _stepper(self) -> Stepper:
        return Stepper(self._K, self._settings.shrinking)

    def _walk(self, fold: TwoClasses, Cs: Sequence[float]) -> list[_Fit]:
        """Start each C from the last."""
        path: list[_Fit] = []
        stepper = self._stepper()
        for C in Cs:
            problem = TwoClasses(fold.rows, fold.signs, fold.cost, C)
            if not path:
                point = Point.zero(problem)
            elif self._settings.budget.expired():
                break
            else:
                point = path[-1].point.carried_over(path[-1].problem, problem)
            path.append(_Fit(problem, point))
            self._step(stepper, path[-1])
        return path

    def _step(self, stepper: Stepper, fit: _Fit) -> None:
        settings, point = self._settings, fit.point
        settings.crew.check()
        goal = 0.9 * settings.tol
        if self._K.dtype != self._gram.dtype and not fit.steps:
            goal = single_precision_goal(fit.problem, settings.tol) or goal
        most = allowed_steps(stepper, len(self._rows), fit.steps, 4 * LONGEST_MOVE, settings)
        work = stepper.run(point.coef, point.residual, fit.problem.box, goal, most)
        fit.steps += work.steps
        fit.indefinite |= work.indefinite and not self._gram.semidefinite
        fit.stalled = work.steps == most

    def _check(self, fits: Sequence[_Fit]) -> None:
        """Compute exact residuals, and give a result to each fit that is optimal."""
        coefs = np.array([fit.point.coef for fit in fits])
        residuals = self._signs - self._gram.products(coefs, self._rows, self._rows)
        late, max_iter = self._settings.budget.expired(), self._settings.max_iter
        for fit, residual in zip(fits, residuals, strict=True):
            fit.point.residual = residual
            result = fit.problem.judged(
                self._gram,
                fit.point.coef,
                residual,
                tol=self._settings.tol,
                stopped="time_limit" if late else "iteration_limit",
                solver="SMO",
                iterations=max(fit.steps, 1),
                indefinite=fit.indefinite,
            )
            if is_finished(result.certificate.status) or late or fit.steps == max_iter:
                fit.result = result

    def _finish(self, fit: _Fit) -> None:
        fold, settings, kept = fit.problem, self._settings, fit.problem.cost > 0
        if settings.max_iter is not None:
            settings = replace(settings, max_iter=settings.max_iter - fit.steps)
        coef, residual = fit.point.coef[kept], fit.point.residual[kept]
        point = Point(coef, residual, np.zeros(len(coef)), fit.indefinite)
        fit.result = _widened(solve_smo(self._gram, fold.selected(kept), settings, point), fold)

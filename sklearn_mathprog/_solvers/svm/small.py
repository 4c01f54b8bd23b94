"""Problems so small that the general solver would spend longer on its set-up than on its steps.

They share one stored kernel matrix and one work space. The few that are not solved by a brief run
of steps go on to the general solver.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from ..._certificate import is_finished
from ..._lanes import aligned_empty, padded
from ..._programs.svm.dual import Box, DualFit, TwoClasses
from ..._programs.svm.gram import DOUBLE, Gram, LinearGram, read_only
from ..._programs.svm.tiles import copy_stored
from .level import LATE_STEPS, LONGEST_MOVE
from .routes import solve_path, with_plane
from .settings import Settings
from .smo import LEAST_FOR_SINGLE, Point
from .steps import Stepper

_STEPS_PER_ROW = 30


def are_small(gram: Gram, problems: Sequence[TwoClasses], settings: Settings) -> bool:
    if settings.solver not in ("auto", "smo") or settings.max_iter is not None or problems[0].hard:
        return False
    values = len(gram.size) ** 2
    return (
        values * gram.cost <= LONGEST_MOVE
        and 2 * values * DOUBLE.itemsize <= settings.memory
        and all(len(problem.rows) < LEAST_FOR_SINGLE for problem in problems)
    )


def solve_small(gram: Gram, problems: Sequence[TwoClasses], settings: Settings) -> list[DualFit]:
    """The problems have the same C."""
    if len(problems) == 1:
        whole, K = None, gram.tile(problems[0].rows, problems[0].rows)
    else:
        every = np.arange(len(gram.size))
        whole, most = read_only(gram.tile(every, every)), max(len(p.rows) for p in problems)
        K = aligned_empty((most, padded(most, DOUBLE)), DOUBLE)
    stepper, tol = Stepper(K, settings.shrinking), settings.tol
    signs = np.concatenate([problem.signs for problem in problems])
    cost = np.concatenate([problem.cost for problem in problems])
    box, coefs = Box.between_zero_and(signs * (cost * problems[0].C)), np.zeros(len(signs))
    linear = gram if isinstance(gram, LinearGram) else None

    def solve(problem: TwoClasses, last: int) -> DualFit:
        count = len(problem.rows)
        own = slice(last - count, last)
        if whole is not None:
            copy_stored(whole, problem.rows, problem.rows, K)
        late = settings.budget.expired()
        coef, most = coefs[own], LATE_STEPS if late else _STEPS_PER_ROW * count
        work = stepper.run(coef, signs[own], box.selected(own), 0.98 * tol, most)
        residual = problem.signs - K[:count, :count] @ coef
        indefinite = work.indefinite and not gram.semidefinite
        if work.steps and (late or work.steps < most):
            fit = problem.judged(
                gram,
                coef,
                residual,
                tol=tol,
                stopped="time_limit" if late else "inaccurate",
                solver="SMO",
                iterations=work.steps,
                indefinite=indefinite,
            )
            if late or is_finished(fit.certificate.status):
                return fit if linear is None else with_plane(linear, problem, fit, settings)
        start = Point(coef, residual, np.zeros(count), indefinite)
        (fit,) = solve_path(gram, problem, [problem.C], settings, start)
        return replace(fit, iterations=fit.iterations + work.steps)

    return list(map(solve, problems, accumulate(len(problem.rows) for problem in problems)))

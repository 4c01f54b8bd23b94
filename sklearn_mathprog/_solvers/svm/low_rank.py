"""A way round SMO for many rows under an ill-conditioned kernel.

Such a matrix often has a low rank, up to rounding. It is then ``L @ L.T`` for a narrow L, and the
problem is a linear SVM on the rows of L, which an interior-point method solves at any scale.
"""

from dataclasses import replace

import numpy as np

from ..._programs.svm.dual import TwoClasses
from ..._programs.svm.gram import DOUBLE, Gram
from ..._typing import Floats, Ints
from .primal import solve_primal
from .settings import Settings

_MOST_RANK = 400
_COPIES = 4  # Of L, between here and the primal solver.
_ITERATIONS = 60
_MOST_NOISE = 0.1
_ROUNDING = 1e-14
_DIAGONAL_BLOCK = 64


def solve_if_low_rank(
    gram: Gram, problem: TwoClasses, settings: Settings
) -> tuple[Floats, bool] | None:
    """Feasible coefficients near the optimum, and whether rounding held them back from it."""
    count, rows = len(problem.rows), problem.rows
    most = min(_MOST_RANK, int(settings.memory / (_COPIES * DOUBLE.itemsize * count)))
    # What is left out of K moves a score by about its diagonal times C, times the root of the rows.
    harmless = 1e-2 / (problem.C * float(np.linalg.norm(problem.cost)))
    # Coefficients that are too large drown the scores in rounding: a lower C gives a better model.
    cost = np.ones(count) if problem.hard else problem.cost
    noise = 4 * gram.error[rows].max() * float(np.linalg.norm(cost * gram.size[rows]))
    C = min(problem.C, _MOST_NOISE / noise)
    linear = TwoClasses(np.arange(count), problem.signs, cost, C)
    with settings.crew.large_memory:
        L = _pivoted_cholesky(gram, rows, most, harmless, settings)
        if L is None:
            return None
        quiet = replace(settings, max_iter=_ITERATIONS, budget=settings.budget.quiet())
        coef = linear.box.snapped(solve_primal(L, linear, quiet).coef, np.zeros(count))
    return coef, bool(C < problem.C and (coef / linear.ends).max() > 0.5)


def _pivoted_cholesky(
    gram: Gram, rows: Ints, most: int, harmless: float, settings: Settings
) -> Floats | None:
    blocks = np.array_split(rows, len(rows) // _DIAGONAL_BLOCK + 1)
    left = np.concatenate([gram.square(block).diagonal() for block in blocks])
    allowed = _ROUNDING * left + 8 * gram.error[rows] * gram.size[rows] + harmless + 1e-300
    column_of, columns = gram.onto(rows), np.empty((most, len(rows)))
    for rank in range(most):
        settings.crew.check()
        if settings.budget.expired():
            break
        pivot = int(np.argmax(left / allowed))
        if left[pivot] <= allowed[pivot]:
            definite = rank > 0 and (left >= -100 * allowed).all()
            return np.ascontiguousarray(columns[:rank].T) if definite else None
        column = column_of(rows[[pivot]], np.ones(1)) - columns[:rank, pivot] @ columns[:rank]
        columns[rank] = column / np.sqrt(left[pivot])
        left -= columns[rank] ** 2
        left[pivot] = 0.0
    return None

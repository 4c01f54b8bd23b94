"""A support vector machine for each pair of classes, for several weightings and values of C."""

from collections.abc import Sequence

import numpy as np

from .._programs.svm.dual import DualFit, TwoClasses
from .._programs.svm.expansion import class_pairs
from .._programs.svm.gram import Gram
from .._solvers.svm.routes import solve_path
from .._solvers.svm.settings import Settings
from .._typing import Floats, Ints

MOST_AT_ONCE = 8
"""Problems that are solved at the same time. Each has an eighth of the memory for its blocks."""

_LEAST_ROWS_TO_SHARE = 2000


def pair_problems(y: Ints, cost: Floats, n_classes: int, C: float) -> list[TwoClasses]:
    """The rows of positive cost in each pair, with SVC's signs.

    The first class of a pair is positive, unless there are only two classes.
    """
    members = [((y == code) & (cost > 0)).nonzero()[0] for code in range(n_classes)]
    problems = []
    for first, second in class_pairs(n_classes).tolist():
        rows = np.concatenate([members[first], members[second]])
        rows.sort(kind="stable")
        signs = np.where(y[rows] == (second if n_classes == 2 else first), 1.0, -1.0)
        problems.append(TwoClasses(rows, signs, cost[rows], C))
    return problems


def solve_all(
    gram: Gram, problems: Sequence[TwoClasses], Cs: Sequence[float], settings: Settings
) -> list[list[DualFit]]:
    """The path of each problem. Threads take whole problems if there are enough, and else share."""
    sizes = np.array([len(problem.rows) for problem in problems])
    threads = min(settings.crew.idle(), MOST_AT_ONCE) if len(problems) > 1 else 1
    # A problem that is much larger than the rest would leave threads without work.
    balanced = threads * sizes.max() ** 2 <= 0.7 * (sizes @ sizes)
    apart = gram.concurrent and balanced and len(Cs) * sizes.sum() >= _LEAST_ROWS_TO_SHARE
    order = np.argsort(-sizes, kind="stable").tolist()
    paths = settings.crew.map(
        lambda at: solve_path(gram, problems[at], Cs, settings), order, threads if apart else 1
    )
    return [paths[at] for at in np.argsort(order)]


def scores_of(gram: Gram, problem: TwoClasses, fit: DualFit, rows: Ints) -> Floats:
    """Decision values on other rows of the same matrix."""
    if fit.plane is not None:
        return gram.X[rows] @ fit.plane + fit.intercept  # type: ignore[attr-defined]
    support = fit.coef.nonzero()[0]
    return gram.onto(rows)(problem.rows[support], fit.coef[support]) + fit.intercept

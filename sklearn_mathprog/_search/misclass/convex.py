"""The convex steps: the LP plane, dropping and restoring rows, and the widest margin."""

import numpy as np
from scipy import sparse

from ..._budget import Budget
from ..._programs.misclass import FewestErrors, Plane
from ..._solvers.hinge import separate, solve_hinge
from ..._typing import Ints, Mask
from .incumbent import Incumbent

# The LP may take this share of the time, so that a fit which it outlasts still searches.
_LP_SHARE = 0.7
_LAST_MOVE_SECONDS = 0.3
_DROPPED_SHARE = 0.25


def lp_plane(best: Incumbent) -> Plane:
    """The plane of least hinge loss, which is offered and returned."""
    budget = Budget(_LP_SHARE * best.budget.remaining())
    plane = _least_hinge(best.problem, slice(None), budget, widest=True)
    if budget.expired():
        best.status = "time_limit"
    best.offer(plane, "LP plane")
    return plane


def _least_hinge(
    problem: FewestErrors, rows: Mask | slice, budget: Budget, *, widest: bool = False
) -> Plane:
    signed = problem.n_classes == 2
    fit = solve_hinge(
        problem.X if isinstance(rows, slice) else problem.X[rows],
        problem.y[rows],
        problem.cost[rows],
        budget,
        n_classes=problem.n_classes,
        fit_intercept=problem.fit_intercept,
        lower=problem.lower if signed else None,
        upper=problem.upper if signed else None,
        widest=widest,
        spread_weight=problem.weight[rows],
    )
    return Plane(np.clip(fit.coef, problem.lower, problem.upper), fit.intercept)


def lp_work(problem: FewestErrors) -> float:
    """About the arithmetic of one LP, in the units of `step_work`."""
    n_rows, unknowns = len(problem.y), problem.n_scores * (len(problem.usable) + 1)
    if sparse.issparse(problem.X):
        return 2e7 + 5.0 * problem.X.nnz * problem.n_scores * min(n_rows, unknowns)
    return 2e7 + n_rows * (1e4 * problem.n_scores + 4.0 * unknowns * min(n_rows, unknowns))


def drop_and_restore(best: Incumbent, plane: Plane, most_solves: int) -> Plane:
    """Drop the LP's worst rows until the rest are separable, then take back those that fit.

    Where errors are few and columns many, a few far rows bend the LP plane, and each of them is
    found in one solve where a walk needs many pivots.
    """
    problem, budget = best.problem, best.budget.quiet()
    kept = np.ones(len(problem.y), dtype=bool)
    solves = 0
    while solves < most_solves and not best.should_stop():
        margins = problem.margins(plane)
        wrong = np.flatnonzero(kept & (margins <= 0))
        if not len(wrong):
            break
        share = max(_DROPPED_SHARE, 2 / (most_solves - solves + 1))
        worst_first = wrong[np.argsort((margins[wrong] - 1) / problem.cost[wrong], kind="stable")]
        kept[worst_first[: int(np.ceil(share * len(wrong)))]] = False
        if len(np.unique(problem.y[kept])) < 2:
            break
        plane, solves = _least_hinge(problem, kept, budget), solves + 1
        best.offer(plane, "dropping rows")
    merit, margins = problem.merit(plane), problem.margins(plane)
    dropped = np.flatnonzero(margins <= 0)
    for row in dropped[np.argsort(-margins[dropped], kind="stable")][: most_solves - solves]:
        kept = ~problem.wrong(plane)
        kept[row] = True
        if best.should_stop() or len(np.unique(problem.y[kept])) < 2:
            break
        restored = _least_hinge(problem, kept, budget)
        if (new := best.offer(restored, "restoring rows")) < merit:
            plane, merit = restored, new
    return plane


def widest_plane(
    problem: FewestErrors, right: Mask, columns: Ints, budget: Budget
) -> tuple[Plane, bool | None]:
    """The plane on `columns` that clears the rows `right` by most, and whether one clears them."""
    labels = np.unique(problem.y[right])
    if not len(columns) or not len(labels) or (len(labels) == 1 and problem.fit_intercept):
        return problem.constant(labels[0] if len(labels) else 0), len(labels) <= 1
    signed = problem.n_classes == 2
    X = problem.X[right]
    found = separate(
        X if len(columns) == X.shape[1] else X[:, columns].copy(),
        problem.y[right],
        budget,
        n_classes=problem.n_classes,
        fit_intercept=problem.fit_intercept,
        lower=problem.lower[columns] if signed else None,
        upper=problem.upper[columns] if signed else None,
        scale=problem.scaling.scale[columns],
    )
    coef = np.clip(found.coef, problem.lower[columns], problem.upper[columns])
    return problem.embedded(Plane(coef, found.intercept), columns), found.separable


def widen(best: Incumbent) -> None:
    """Move to the widest margin that keeps the same rows right, if a recount is no worse."""
    problem = best.problem
    budget = Budget(max(best.budget.remaining(), _LAST_MOVE_SECONDS))
    plane, _ = widest_plane(problem, ~problem.wrong(best.plane), best.plane.columns, budget)
    if budget.expired():
        best.status = "time_limit"
    if (merit := problem.merit(plane)) <= best.merit:
        best.plane, best.merit = plane, merit

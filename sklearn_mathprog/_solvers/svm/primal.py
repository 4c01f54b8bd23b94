"""The linear kernel, solved for the weight vector by the interior-point solver of hinge losses."""

import numpy as np

from ..._certificate import Status, is_finished
from ..._programs.svm.dual import DualFit, TwoClasses, raise_overlap
from ..._programs.svm.kernel import as_row_of
from ..._typing import Matrix
from ..hinge import HingeFit, Separation, separate, solve_hinge
from .settings import Settings

_ITERATIONS = 200
# A row is told to be on the margin, or off it, only when the gap is far below any usual tol.
_GAP = 1e-9


def solve_primal(X: Matrix, problem: TwoClasses, settings: Settings) -> DualFit:
    X = X if len(problem.rows) == X.shape[0] else X[problem.rows]
    y, max_iter = (problem.signs > 0).astype(np.intp), settings.max_iter or _ITERATIONS
    gap = min(_GAP, settings.tol)
    result: HingeFit | Separation
    if problem.hard:
        result = separate(X, y, settings.budget, tol=gap, max_iter=max_iter)
        if result.separable is False:
            raise_overlap()
        scale, solver, scope = 1.0, "interior-point", None
    else:
        # That solver's objective is the mean loss plus alpha |w|^2 / 2: ours, divided by `scale`.
        scale = problem.C * float(problem.cost.sum())
        result = solve_hinge(
            X,
            y,
            problem.cost,
            settings.budget,
            alpha=1 / scale,
            l1_ratio=0.0,
            tol=gap,
            max_iter=max_iter,
        )
        solver, scope = result.solver, result.scope

    box, plane, intercept = problem.box, result.coef[0], float(result.intercept[0])
    coef = problem.signs * result.dual * scale
    coef = np.where(np.abs(coef) >= (1 - 1e-12) * problem.C * problem.cost, problem.ends, coef)
    scores = X @ plane
    top, bottom = box.extremes(coef, problem.signs - scores)
    if top < bottom:  # No row is free, so the intercept has room. SVC takes the middle.
        intercept = (top + bottom) / 2
    margins = problem.signs * (scores + intercept)
    loss = problem.C * float(problem.cost @ np.maximum(1 - margins, 0.0))
    objective = problem.primal(float(plane @ plane), loss, float(margins.min()))
    bound = result.bound * scale
    # The plane does not come from the coefficients, so the gap must vouch that the two agree.
    agree = objective - bound <= max(settings.tol, 1e-7) * objective
    status: Status = "inaccurate" if is_finished(result.status) else result.status
    if agree and top - bottom <= settings.tol:
        status = "optimal"
    else:
        coef = box.snapped(coef, np.zeros(len(coef)))
    certificate = problem.certificate(objective, bound, status, solver, scope)
    return DualFit(coef, intercept, certificate, max(result.iterations, 1), as_row_of(X, plane))

"""The perspective bound, which knows that only r more groups may be taken.

Split the Hessian as ``Q + diag(d)``, with Q semidefinite and d positive. The ridge is such a d, and
independent columns leave room for more. Q lies above its tangent at any v, so a subset S has::

    value(S) >= 1 - v'Qv - sum over j in S of g_j^2 / d_j,    g = A'target - Qv.

Summing over the groups taken and the r largest free ones bounds a node. The best v solves a convex
relaxation, here by ADMM; but every v gives a valid bound, so it may stop at any time.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from ..._budget import Budget
from ..._typing import Floats, Ints
from .design import EPS, MAX_GRAM, Design
from .kernel import FREE, LEFT_OUT, TAKEN

_MAX_ROUNDS = 40
_STEPS_A_ROUND = 5
_OVER_RELAXATION = 1.6
_CG_STEPS = 8
# Below this, a diagonal bounds nothing, and dividing by it only magnifies rounding.
_LEAST_DIAGONAL = 1e-10


@dataclass(frozen=True)
class Relaxed:
    """A node's bound, its states less the groups that the bound decides, and where ADMM stopped."""

    bound: float
    states: Ints
    point: Floats
    usage: Floats
    work: float


class Perspective:
    """The relaxation, in variables ``u = sqrt(d) * w`` that turn the diagonal into the identity."""

    def __init__(self, design: Design, diagonal: Floats, gram: Floats | None) -> None:
        self._design = design
        self._unit = design.usable / np.sqrt(np.where(design.usable, diagonal, 1.0))
        self._cross = self._unit * design.correlate(design.target)
        self._quadratic = None
        if gram is not None:
            self._quadratic = (gram - np.diag(diagonal)) * np.outer(self._unit, self._unit)
        curvatures = (self._unit**2 - 1)[design.usable]
        self._stiffness = max(float(np.exp(np.log1p(curvatures).mean() / 2)), 1.0)
        self._resolvent = self._make_resolvent()
        cells = design.matrix.size if gram is None else gram.size / 2
        self._step_work = 6e4 + 60 * design.n_columns + cells / 2

    @classmethod
    def of(cls, design: Design) -> "Perspective | None":
        """None where there is no positive diagonal to split off."""
        if not design.usable.any():
            return None
        diagonal, gram = design.ridge, None
        if design.n_columns <= min(design.n_rows, MAX_GRAM) and not sparse.issparse(design.matrix):
            gram = design.matrix.T @ design.matrix + np.diag(design.ridge)
            live = np.flatnonzero(design.usable)
            spare = _spare_diagonal(gram[np.ix_(live, live)] - np.diag(design.ridge[live]))
            diagonal = diagonal.copy()
            diagonal[live] += spare
        return (
            cls(design, diagonal, gram) if diagonal[design.usable].min() > _LEAST_DIAGONAL else None
        )

    def point_of(self, columns: Ints, coef: Floats) -> Floats:
        point = np.zeros(self._design.n_columns)
        point[columns] = coef / self._unit[columns]
        return point

    def relax(
        self, states: Ints, places: int, cutoff: float, point: Floats, budget: Budget
    ) -> Relaxed:
        """Raise the bound until it reaches the cutoff, or it is clear that it will not."""
        taken = states == TAKEN
        taken[list(self._design.forced)] = True
        free = np.flatnonzero(states == FREE)
        places, stiffness = min(places, len(free)), self._stiffness
        bound, scores, slope = self._bound(point, taken, free, places)
        dual, usage, rounds = slope / stiffness, np.zeros(len(states)), 0
        smooth = feasible = point
        while bound < cutoff and rounds < _MAX_ROUNDS and not budget.expired():
            rounds += 1
            for _ in range(_STEPS_A_ROUND):
                mixed = _OVER_RELAXATION * smooth + (1 - _OVER_RELAXATION) * feasible + dual
                feasible, usage = self._shrink(mixed, taken, free, places)
                dual = mixed - feasible
                smooth = self._resolvent(self._cross + stiffness * (feasible - dual), smooth)
            trial, trial_scores, _ = self._bound(smooth, taken, free, places)
            if trial > bound:
                bound, scores, point = trial, trial_scores, smooth
            relaxed = self._relaxed_value(feasible, usage)
            if relaxed - bound < (cutoff - relaxed) / 4:
                break
        decided = _decide(states, free, scores[free], places, cutoff - bound)
        weights = usage * self._design.by_group(feasible**2)
        return Relaxed(bound, decided, point, weights, self._step_work * (1 + 7 * rounds))

    def _apply(self, point: Floats) -> Floats:
        """``Q @ point``."""
        if self._quadratic is not None:
            return self._quadratic @ point
        return self._unit * self._design.correlate(self._design.combine(self._unit * point))

    def _bound(
        self, point: Floats, taken: Ints, free: Ints, places: int
    ) -> tuple[float, Floats, Floats]:
        """The bound from the tangent at a point, each group's term in it, and g."""
        curved = self._apply(point)
        slope = self._cross - curved
        scores = self._design.by_group(slope**2 * (self._design.sign * slope >= 0))
        largest = np.partition(scores[free], len(free) - places)[len(free) - places :]
        rounding = 16 * EPS * (1 + np.abs(point) @ self._unit) ** 2
        bound = 1.0 - point @ curved - scores[taken].sum() - largest.sum() - rounding
        return float(bound), scores, slope

    def _relaxed_value(self, point: Floats, usage: Floats) -> float:
        """``1 - 2 c'u + u'Qu + sum(u^2 / z)``, which no bound exceeds."""
        squares, used = self._design.by_group(point**2), usage > 0
        smooth = 1.0 + point @ (self._apply(point) - 2 * self._cross)
        return float(smooth + (squares[used] / usage[used]).sum())

    def _shrink(self, point: Floats, taken: Ints, free: Ints, places: int) -> tuple[Floats, Floats]:
        """Minimise ``sum(u^2 / z) + stiffness |u - point|^2`` over u, and z with sum `places`."""
        design = self._design
        point = point * (design.sign * point >= 0)
        usage = taken.astype(float)
        norms = np.sqrt(design.by_group(point**2)[free])
        usage[free] = _allocate(norms, 1 / self._stiffness, places)
        share = usage / (usage + 1 / self._stiffness)
        return point * share[design.group], usage

    def _make_resolvent(self) -> Callable[[Floats, Floats], Floats]:
        """A solver of ``(Q + stiffness I) u = right``, given a guess."""
        design, unit, stiffness = self._design, self._unit, self._stiffness
        if self._quadratic is not None:
            inverse = _shifted_inverse(self._quadratic, stiffness)
            return lambda right, _: inverse @ right
        if design.n_rows <= MAX_GRAM and not sparse.issparse(design.matrix):
            scaled = design.matrix * unit  # Woodbury's identity needs a matrix of the rows only.
            inverse = _shifted_inverse(scaled @ scaled.T, stiffness)
            return lambda right, _: (right - inverse @ (scaled @ right) @ scaled) / stiffness
        shape = (design.n_columns, design.n_columns)
        operator = LinearOperator(shape, lambda u: self._apply(u) + stiffness * u, dtype=float)
        return lambda right, guess: cg(operator, right, guess, rtol=1e-9, maxiter=_CG_STEPS)[0]


def _spare_diagonal(gram: Floats) -> Floats:
    """A diagonal that leaves the Gram matrix semidefinite, or zeros if that is near singular.

    It is the largest multiple of ``1 / diag(inverse)``, so that a few collinear columns cost the
    others little.
    """
    upper, failed = lapack.dpotrf(gram)
    if failed or (upper.diagonal() ** 2 <= _LEAST_DIAGONAL * gram.diagonal()).any():
        return np.zeros(len(gram))
    distances = 1 / np.sqrt((lapack.dtrtri(upper)[0] ** 2).sum(axis=1))
    scaled = gram / np.outer(distances, distances)
    least = linalg.eigvalsh(scaled, subset_by_index=[0, 0], check_finite=False)[0]
    return max(least - 64 * EPS * scaled.trace(), 0.0) * distances**2


def _shifted_inverse(matrix: Floats, shift: float) -> Floats:
    shifted = matrix + shift * np.eye(len(matrix))
    shifted[np.diag_indices(len(matrix))] *= 1 + EPS * len(matrix)  # Definite despite rounding.
    upper = lapack.dpotri(lapack.dpotrf(shifted)[0])[0]
    return upper + np.triu(upper, 1).T


def _allocate(norms: Floats, offset: float, total: int) -> Floats:
    """``clip(t * norms - offset, 0, 1)`` at the t that gives it this sum."""
    positive = norms[norms > 1e-100]
    if len(positive) <= total:
        return (norms > 1e-100).astype(float)
    # The sum is piecewise linear in t, with a bend where a term leaves 0 and where it reaches 1.
    inverses = 1 / np.sort(positive)[::-1]
    bends = np.concatenate([offset * inverses, (1 + offset) * inverses])
    order = np.argsort(bends, kind="stable")
    slopes = np.concatenate([1 / inverses, -1 / inverses])[order].cumsum()
    bends = bends[order]
    sums = np.concatenate([[0.0], (np.maximum(slopes[:-1], 0.0) * np.diff(bends)).cumsum()])
    return np.clip(np.interp(total, sums, bends) * norms - offset, 0.0, 1.0)


def _decide(states: Ints, free: Ints, scores: Floats, places: int, gap: float) -> Ints:
    """Decide each group for which the other choice would raise the bound by the whole gap."""
    states = states.copy()
    if gap > 0 and places < len(free):
        first_out, last_in = np.sort(scores)[-places - 1 :][:2]
        states[free[last_in - scores >= gap]] = LEFT_OUT
        states[free[scores - first_out >= gap]] = TAKEN
    return states

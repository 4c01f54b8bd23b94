"""A finite Newton method for the squared tolerant loss.

Each step solves least squares on the rows outside the tube, and searches the line exactly. Once
those rows stay the same, the step lands on the optimum.
"""

import numpy as np

from ..._certificate import GAP_FLOOR, Status
from ..._programs.linear.designs import Pause
from ..._programs.linear.standard import Problem
from ..._typing import Floats, Mask
from .outcome import Limits, Outcome, OutOfTime
from .quadratic import model_minimum
from .systems import FACTOR_SIZE, newton_system

_REFINEMENTS = 4


class GramMemory:
    """The Gram matrix of some rows of one design, kept up to date by the rows that change."""

    def __init__(self) -> None:
        self._design: object = None
        self._rows, self._gram = np.empty(0, dtype=bool), np.empty((0, 0))

    def of(self, problem: Problem, rows: Mask, pause: Pause) -> Floats:
        design, weight = problem.design, problem.loss.high
        changed = rows != self._rows if design is self._design else rows
        if np.count_nonzero(changed) >= np.count_nonzero(rows):
            gram = design.gram(weight * rows, pause)
        else:
            gram = self._gram
            for sign, part in (1.0, changed & rows), (-1.0, changed & ~rows):
                if part.any():
                    gram = gram + sign * design.gram(weight * part, pause)
        self._design, self._rows, self._gram = design, rows, gram
        return gram


def suits_newton(problem: Problem) -> bool:
    """Penalties with kinks and constraints need the Gram matrix."""
    return problem.loss.kind == "squared" and (
        _has_small_gram(problem) or not (problem.has_kinks or len(problem.side))
    )


def _has_small_gram(problem: Problem) -> bool:
    fits = problem.size <= FACTOR_SIZE or not problem.design.is_sparse
    return fits and problem.size <= 1.5 * problem.n_rows + 100


def finite_newton(problem: Problem, limits: Limits, start: Floats, memory: GramMemory) -> Outcome:
    loss, design = problem.loss, problem.design
    theta = start.clip(problem.lower, problem.upper)
    residual = problem.residual(theta)
    best: Outcome | None = None
    status: Status = "iteration_limit"
    iteration = settled = 0
    try:
        while iteration < limits.max_iter:
            limits.pause()
            excess = loss.excess(residual)
            outside = excess != 0 if loss.tau else np.ones(len(excess), dtype=bool)
            pull = design.adjoint(loss.high * excess)
            goal, step, side_dual = _step(problem, theta, pull, outside, memory, limits)
            change = design.apply(step)
            iteration += 1
            # The model's own excess meets the dual's equalities, whatever the true one does.
            modelled = (excess - change) * outside
            landed = residual - change
            astray = np.flatnonzero(np.abs(loss.excess(landed) - modelled) > 1e-13 * (1 + loss.tau))
            if len(astray) and (not len(problem.side) or np.isfinite(problem.side.value(theta))):
                length = _line_search(problem, theta, step, residual, change)
            else:
                length = 1.0
            theta = goal if length == 1 else theta + length * step
            residual = landed if length == 1 else residual - length * change
            if not len(astray) or length < 1e-12 or limits.budget.due():
                dual = problem.clip_dual(np.append(loss.high * modelled, side_dual))
                objective = problem.objective(theta, residual)
                outcome = Outcome(theta, dual, objective, problem.bound(theta, dual))
                if not len(astray) and outcome.closes(problem, min(limits.tol, 1e-10)):
                    return outcome.ended("optimal", iteration)
                best = outcome if best is None else best.best_with(outcome)
                limits.report("Newton", best)
            if not len(astray) or length < 1e-12:
                settled += 1
                if settled >= _REFINEMENTS:
                    status = "inaccurate"
                    break
            elif problem.objective(theta, residual) <= GAP_FLOOR**2 * problem.baseline:
                break
    except OutOfTime:
        status = "time_limit"
    except FloatingPointError:
        status = "inaccurate"
    last = Outcome.at(problem, theta)
    if iteration:
        last = Outcome.at(problem, theta, np.append(loss.high * modelled, side_dual))
    best = last if best is None else best.best_with(last)
    return best.ended("optimal" if best.closes(problem, limits.tol) else status, iteration)


def _step(
    problem: Problem, theta: Floats, pull: Floats, outside: Mask, memory: GramMemory, limits: Limits
) -> tuple[Floats, Floats, Floats]:
    if _has_small_gram(problem):
        return model_minimum(
            problem, theta, pull, memory.of(problem, outside, limits.pause), limits
        )
    part = problem if outside.all() else problem.take(np.flatnonzero(outside))
    weight = np.append(part.loss.high, np.zeros(problem.size))
    system = newton_system(part, weight, problem.movable, limits.pause)
    force = np.append(
        part.loss.high * part.loss.excess(part.residual(theta)), weight[part.n_rows :]
    )
    step, _ = system(-problem.ridge * theta, force)
    return theta + step, step, np.empty(0)


def _line_search(
    problem: Problem, theta: Floats, step: Floats, residual: Floats, change: Floats
) -> float:
    """The least objective on the step, whose slope is piecewise linear and rising.

    Only the rows that cross an edge of the tube bend that slope.
    """
    loss = problem.loss
    before, after = loss.excess(residual), loss.excess(residual - change)
    crossing = np.flatnonzero(np.sign(before) != np.sign(after))
    weighted = loss.high * change
    bending, residual, change = weighted[crossing], residual[crossing], change[crossing]
    weighted[crossing] = 0.0
    first = problem.ridge * theta @ step - weighted @ before
    last = problem.ridge * (theta + step) @ step - weighted @ after

    def slope(length: float) -> float:
        point = theta + length * step
        from_left = np.where(np.abs(point) > 1e-14 * np.abs(step), np.sign(point), -np.sign(step))
        smooth = first + length * (last - first) - bending @ loss.excess(residual - length * change)
        return float(smooth + problem.l1 * step @ from_left)

    low, high = 0.0, 1.0
    at_low, at_high = slope(1e-13), slope(high)
    if at_high <= 0 or at_low >= 0:
        return 1.0 if at_high <= 0 else 0.0
    enough = -1e-6 * at_low
    for count in range(60):
        secant = low + (high - low) * at_low / (at_low - at_high)
        length = (low + high) / 2 if count % 3 == 2 else secant
        value = slope(length)
        if abs(value) <= enough:
            break
        if value < 0:
            low, at_low = length, value
        else:
            high, at_high = length, value
    return length

"""Solving an L1-penalised problem on the few features that it uses.

A feature can stay at 0 while the dual point pulls on it with less than its penalty. So solve on a
working set, let in the features that are pulled hardest, and repeat until none is left.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._programs.linear.standard import Problem
from ..._typing import Floats
from .outcome import Limits, Outcome

Solver = Callable[[Problem, Limits, Floats | None], Outcome]

_FIRST_FEATURES = 100
_ROUNDS_THAT_DROP = 12


def has_spare_columns(problem: Problem) -> bool:
    n_features = problem.size // problem.design.n_scores
    wide = n_features > min(max(problem.n_rows / 2, 4 * _FIRST_FEATURES), 1000)
    return wide and problem.loss.kind != "hard" and bool(problem.l1.any())


def screen_columns(
    problem: Problem, limits: Limits, start: Floats | None, solver: Solver
) -> Outcome:
    origin = problem.origin()
    needed = _by_feature(problem, (problem.l1 == 0) & problem.movable | (origin != 0))
    needed |= _by_feature(problem, np.abs(problem.side.matrix).sum(axis=0) > 0)
    needed[-1] = True  # The intercept, or without one some feature to begin with.
    best = Outcome.at(problem, origin if start is None else start)
    working = needed | _by_feature(problem, best.theta != 0)
    iterations = rounds = 0
    while True:
        features = np.flatnonzero(working)
        at = problem.coordinates(features)
        small = solver(problem.select(features), limits.quiet(), best.theta[at] if rounds else None)
        iterations, rounds = iterations + small.iterations, rounds + 1
        theta, pull = origin.copy(), problem.pull(small.dual)
        theta[at] = small.theta
        outcome = replace(small, theta=theta, bound=problem.bound(theta, small.dual, pull))
        if outcome.closes(problem, min(limits.tol, 1e-10)):
            return outcome.ended("optimal", iterations)
        best = best.best_with(outcome)
        limits.report(f"{len(features):,} features in use", best)
        pressure = _pressure(problem, pull)
        entering = np.flatnonzero(~working & (pressure > 1))
        if small.status in ("time_limit", "iteration_limit") or not len(entering):
            return best.ended(small.status, iterations)
        used = _by_feature(problem, theta != 0)
        if rounds <= _ROUNDS_THAT_DROP:
            working = needed | used | (working & (pressure > 0.9))
        room = max(_FIRST_FEATURES, np.count_nonzero(used))
        outside = np.where(working, 0.0, pressure)
        strongest = np.argsort(-outside, kind="stable")[:room]
        working[strongest[outside[strongest] > 0.9]] = True


def _by_feature(problem: Problem, values: Floats) -> Floats:
    return values.reshape(problem.design.n_scores, -1).max(axis=0)


def _pressure(problem: Problem, pull: Floats) -> Floats:
    """The pull on each feature over its penalty, in a direction that its bounds leave open."""
    is_open = np.where(pull > 0, problem.upper > 0, problem.lower < 0) & (problem.l1 > 0)
    return _by_feature(problem, np.abs(pull) * is_open / np.where(is_open, problem.l1, 1.0))

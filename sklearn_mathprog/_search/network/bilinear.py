"""The parametric bilinear program (37), by Frank-Wolfe steps and a secant search.

The codes r are free between 0 and 1, and must earn the level mu: ``1 - loss(r) >= mu``. With a
unit's input a, the program minimises their disagreement with the planes::

    g(mu) = sum_i share_i sum_k r_ik max(0, 1 - a_ik) + (1 - r_ik) max(0, 1 + a_ik)

That is (37)'s complementarity term with a margin on both sides of the plane. With the margin on
one side, as printed, planes with w = 0 and a = epsilon make it 0 for any codes.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._budget import Budget
from ..._programs.builder import ProgramBuilder, numbered
from ..._programs.network import Network, NetworkProblem, Planes
from ..._solvers.highs import solve_highs
from ..._solvers.hinge import solve_hinge
from ..._typing import Floats
from ..secant import secant_search
from .output import Trained, complete, fit_output
from .tree import splits

MOST_CODES = 200_000
MOST_ENTRIES = 50_000_000

_FRANK_WOLFE_STEPS = 10
_LEAST_PROGRESS = 0.01
_ZERO = 1e-9
# The price of missing the level, where fixed votes cannot reach it, per unit of the dearest code.
_SHORTFALL_PRICE = 1e3


def solve_bilinear(
    problem: NetworkProblem,
    n_units: int,
    max_iter: int,
    generator: np.random.Generator,
    budget: Budget,
) -> Trained:
    """Lower mu from 1, where every row is right, and keep the best network met on the way."""
    planes = _first_planes(problem, n_units, generator, budget)
    best = complete(problem, planes, budget)
    search = _Search(problem, budget, _committee(problem, planes), best, problem.objective(best))
    search.record(1 - search.least, 0.0, 0, search.least)
    levels = secant_search(search.solve, 1 - search.least, 1.0, 1 / len(problem.y))
    for count, _ in enumerate([] if budget.expired() else levels, start=1):
        if budget.expired():
            break
        if count == max_iter:
            return Trained(search.best, search.history, count, "iteration_limit")
    return Trained(search.best, search.history, len(search.history) - 1)


@dataclass
class _Search:
    problem: NetworkProblem
    budget: Budget
    current: Network
    best: Network
    least: float
    history: list[dict[str, Any]] = field(default_factory=list)

    def solve(self, level: float) -> tuple[float, float]:
        """A stationary value of g at `level`, and the level that the best network reaches.

        g is linear in the codes and convex in the planes, and their constraints are apart, so a
        Frank-Wolfe step in either goes all the way to the optimum of an LP.
        """
        problem, budget = self.problem, self.budget.quiet()
        value, objective, steps = np.inf, np.inf, 0
        while steps < _FRANK_WOLFE_STEPS and value > _ZERO:
            codes = _nearest_codes(problem, self.current, 1 - level, budget)
            if codes is None or (planes := _nearest_planes(problem, codes, budget)) is None:
                break
            output = fit_output(replace(problem, X=codes, alpha=0.0), budget)
            self.current, steps = Network(planes, *output), steps + 1
            objective = min(objective, self._offer(planes))
            last, value = value, _disagreement(problem, planes, codes)
            if value > (1 - _LEAST_PROGRESS) * last:
                break
        if steps:
            self.record(level, value, steps, objective)
        return (0.0 if value <= _ZERO else value), 1 - self.least

    def record(self, level: float, value: float, steps: int, objective: float) -> None:
        self.history.append({"mu": level, "value": value, "steps": steps, "objective": objective})

    def _offer(self, planes: Planes) -> float:
        network = complete(self.problem, planes, self.budget)
        objective = self.problem.objective(network)
        if objective < self.least:
            self.best, self.least = network, objective
        self.budget.report("Frank-Wolfe", self.least)
        return objective


def _first_planes(
    problem: NetworkProblem, n_units: int, generator: np.random.Generator, budget: Budget
) -> Planes:
    """The tree's planes, and random ones through the centre where it has too few."""
    parts = [split.plane for split in splits(problem, n_units, budget)]
    normals = generator.normal(size=(n_units - len(parts), problem.X.shape[1]))
    return Planes.joined(
        [*parts, Planes(*problem.scaling.to_user(normals, np.zeros(len(normals))))]
    )


def _committee(problem: NetworkProblem, planes: Planes) -> Network:
    """An equal say for every unit. The LP's own votes are mostly 0, and would stay so."""
    codes = planes.codes(problem.X)
    fired = (np.eye(problem.n_classes)[problem.y].T * problem.share) @ codes
    rate = fired / np.maximum(problem.class_shares, np.finfo(float).tiny)[:, None]
    votes = np.where(rate > rate.mean(axis=0), 1.0, -1.0)[-problem.n_scores :]
    votes *= 2 / problem.n_scores**0.5
    return Network(planes, votes, -votes @ (problem.share @ codes))


def _disagreement(problem: NetworkProblem, planes: Planes, codes: Floats) -> float:
    inputs = planes.inputs(problem.X)
    terms = codes * np.maximum(1 - inputs, 0.0) + (1 - codes) * np.maximum(1 + inputs, 0.0)
    return float(problem.share @ terms.sum(axis=1))


def _nearest_codes(
    problem: NetworkProblem, network: Network, most_loss: float, budget: Budget
) -> Floats | None:
    """The codes of least g whose loss is at most `most_loss`. Only rows with a loss need change."""
    inputs = network.planes.inputs(problem.X)
    codes = (inputs > 0) * 1.0
    rows = np.flatnonzero(problem.losses(network.scores(codes)) > _ZERO)
    if not len(rows):
        return codes
    share = problem.share[rows] * len(problem.y)  # About 1, for HiGHS's absolute tolerances.
    price = np.maximum(1 - inputs[rows], 0.0) - np.maximum(1 + inputs[rows], 0.0)
    contests = problem.part(rows, share).contests()
    builder = ProgramBuilder()
    free = builder.variables(
        numbered("code", range(price.size)), cost=(share[:, None] * price).ravel(), lower=0, upper=1
    ).reshape(price.shape)
    slack = builder.variables(numbered("slack", range(len(contests.row))), lower=0.0)
    missed = builder.variables(["missed"], cost=_SHORTFALL_PRICE * np.abs(price).max(), lower=0.0)
    gains = contests.signs @ network.votes
    terms = [(gains[:, unit], free[contests.row, unit]) for unit in range(gains.shape[1])]
    builder.rows((1.0, slack), *terms, lower=1 - contests.signs @ network.bias)
    builder.rows(
        (share[None, contests.row], slack), (-1.0, missed), upper=most_loss * len(problem.y)
    )
    solution = solve_highs(builder.build(), budget)
    if solution.status != "optimal" or solution.x is None:
        return None
    codes[rows] = np.clip(solution.x[free], 0.0, 1.0).round(9)
    return codes


def _nearest_planes(problem: NetworkProblem, codes: Floats, budget: Budget) -> Planes | None:
    """The planes of least g: a hinge LP for each unit, with a fractional row on both sides."""
    coef, intercept = np.zeros((codes.shape[1], problem.X.shape[1])), 2 * codes[0] - 1
    for unit, code in enumerate(codes.T):
        cost = problem.share * np.array([1 - code, code])
        side, rows = np.nonzero(cost)
        if np.ptp(side):
            fit = solve_hinge(problem.X[rows], side, cost[side, rows], budget)
            coef[unit], intercept[unit] = fit.coef[0], fit.intercept[0]
        if budget.expired():
            return None
    return Planes(coef, intercept)

"""Prove the optimum among networks with a margin, by HiGHS's branch and bound."""

from dataclasses import replace

import numpy as np

from ..._budget import Budget
from ..._certificate import Status
from ..._programs.network import Network, NetworkProblem, Planes
from ..._programs.network_milp import NetworkMilp, scope
from ..._programs.scaling import Scaling
from ..._solvers.highs import solve_highs
from ..._solvers.hinge import separate
from .output import Trained, complete

MOST_CODES = 20_000
MOST_ENTRIES = 2_000_000

# HiGHS's tolerances are absolute, so the least cost is scaled to 1. It cannot weigh a cost below
# this share of the largest. Those are left out, which only lowers the bound.
_LEAST_COST = 1e-9


def solve_exactly(
    problem: NetworkProblem, n_units: int, margin: float, start: Network, budget: Budget
) -> Trained:
    """The better of `start` and the MILP's network, with the MILP's bound."""
    objective = problem.objective(start)
    history = [{"stage": "start", "objective": objective, "bound": problem.bound()}]
    if budget.expired() or problem.is_solved_by(start):
        return Trained(start, history, 1)
    costs = np.append(problem.share, problem.alpha)
    unit = float(costs[costs >= _LEAST_COST * costs.max()].min())
    scaled = np.where(costs >= unit, costs / unit, 0.0)
    milp = _standardised_milp(
        replace(problem, share=scaled[:-1], alpha=scaled[-1]), n_units, margin
    )
    solution = solve_highs(milp.program, budget, milp.start(start, problem.X), mip_abs_gap=1e-9)
    network = start
    if solution.x is not None:
        found = milp.planes(solution.x)
        planes = Planes(*problem.scaling.to_user(found.coef, found.intercept))
        rival = complete(problem, _widened(problem, planes, budget), budget)
        network = min(start, rival, key=problem.objective)
    objective, bound = problem.objective(network), unit * float(np.fmax(solution.bound, 0.0))
    # HiGHS meets rows to 1e-6, so its bound can fall a little short of an optimum. That is
    # forgiven only where it is slight beside both the objective and the lightest cost.
    slight = min(1e-5 * objective, 1e-3 * costs[costs > 0].min())
    if solution.status == "optimal" and abs(objective - bound) <= slight:
        bound = objective
    history.append({"stage": "MILP", "objective": objective, "bound": bound})
    status: Status = "optimal" if solution.status == "optimal" else "inaccurate"
    return Trained(
        network,
        history,
        1,
        "time_limit" if solution.status == "time_limit" else status,
        bound,
        scope(n_units, margin),
    )


def _standardised_milp(problem: NetworkProblem, n_units: int, margin: float) -> NetworkMilp:
    n_rows, n_features = problem.X.shape
    identity = Scaling(np.zeros(n_features), np.ones(n_features), problem.scaling.varies)
    standard = replace(problem, X=problem.scaling.apply(problem.X), scaling=identity)
    names = range(n_features), range(problem.n_classes), range(n_rows)
    return NetworkMilp.of(standard, n_units, margin, *names)


def _widened(problem: NetworkProblem, planes: Planes, budget: Budget) -> Planes:
    """Each plane at the widest margin that keeps its codes. A MILP's vertex grazes the rows."""
    coef, intercept = planes.coef.copy(), planes.intercept.copy()
    for unit, fires in enumerate(planes.codes(problem.X).T):
        if fires.any() and not fires.all() and not budget.expired():
            wide = separate(problem.X, fires.astype(np.intp), budget, scale=problem.scaling.scale)
            if wide.separable:
                coef[unit], intercept[unit] = wide.coef[0], wide.intercept[0]
    return Planes(coef, intercept)

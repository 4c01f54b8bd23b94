"""From any planes to a finished network: prune the units, and fit the output by LP."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._budget import Budget
from ..._certificate import GAP_FLOOR, Status
from ..._limits import check_memory
from ..._programs.network import Network, NetworkProblem, Planes
from ..._solvers.hinge import solve_hinge
from ..._typing import Floats, Ints, Mask

# Planes are no model without their output, so its LP may run this long past the deadline.
_OVERTIME_SECONDS = 0.3

_SLIGHT = 1e-3
_LEAST_PENALTY = 1e-8
_SAME_LOSS = 1e-9
_SCALES = 0.5 ** np.arange(8)
# With more votes than this, an LP on all the taught rows would take most of the fit's time.
_MOST_TAUGHT_VOTES = 256

# Sums of votes on a binary grid are exact in any order, so a tied score is tied on every machine.
_GRIDS = (1.0, 2.0**-4, 2.0**-10, 2.0**-44)


@dataclass(frozen=True)
class Trained:
    """What a method returns. `status` is why it stopped, and `bound` holds within `scope`."""

    network: Network
    history: list[dict[str, Any]]
    iterations: int
    status: Status = "feasible"
    bound: float = 0.0
    scope: str | None = None


def check_size(problem: NetworkProblem, n_units: int) -> None:
    n_rows, n_features = problem.X.shape
    # A few copies of the units' inputs, and a few dozen of their weights.
    n_bytes = 8.0 * n_units * (3 * n_rows + 30 * n_features)
    what = f"A layer of {n_units:,} units on {n_rows:,} rows of {n_features:,} features"
    check_memory(what, n_bytes, "Lower n_hidden.")


def complete(
    problem: NetworkProblem, planes: Planes, budget: Budget, otherwise: Network | None = None
) -> Network:
    """The best network on these planes, or `otherwise` if time ran out with the LP behind it."""
    planes, codes = _distinct_units(problem, planes)
    vertices = _on_the_cube(problem, codes)
    in_time = (
        budget.quiet() if budget.remaining() > _OVERTIME_SECONDS else Budget(_OVERTIME_SECONDS)
    )
    network = Network(planes, *_fit_output(vertices, in_time))
    if in_time.expired() and otherwise is not None:
        otherwise_objective = problem.objective(otherwise)
        if otherwise_objective < vertices.objective(network, vertices.X):
            return _tidied(otherwise)
    return _tidied(_rounded(vertices, network))


def complete_as_taught(
    problem: NetworkProblem, taught: NetworkProblem, planes: Planes, budget: Budget
) -> Network | None:
    """The best network on these planes for the taught rows, at the best scale for the true ones.

    None if that takes too long, or if on the true rows it is no better than constant scores.
    """
    if len(planes) * (problem.n_classes - 1) > _MOST_TAUGHT_VOTES:
        return None
    planes, codes = _distinct_units(problem, planes)
    lesson, vertices = _on_the_cube(taught, planes.codes(taught.X)), _on_the_cube(problem, codes)
    lesson = _with_every_class(lesson, vertices)
    network = _rounded(lesson, Network(planes, *_fit_output(lesson, budget.quiet())))
    scaled = (Network(planes, network.votes * by, network.bias * by) for by in _SCALES)
    network = min(scaled, key=lambda one: vertices.objective(one, vertices.X))
    gain = _constant_objective(problem) - vertices.objective(network, vertices.X)
    return None if budget.expired() or gain <= GAP_FLOOR * problem.baseline else _tidied(network)


def _with_every_class(lesson: NetworkProblem, vertices: NetworkProblem) -> NetworkProblem:
    """A class that the teacher erased gets a slight say, or its score could fall without end."""
    lost = lesson.class_shares[vertices.y] == 0
    X, y = np.vstack([lesson.X, vertices.X[lost]]), np.append(lesson.y, vertices.y[lost])
    cost = np.append(lesson.share, _SLIGHT * vertices.share[lost])
    return replace(lesson, X=X, y=y, share=cost / cost.sum())


def _constant_objective(problem: NetworkProblem) -> float:
    """The least objective without units, where the m largest classes score 1 and the rest 0."""
    n_classes, top = problem.n_classes, np.arange(1, problem.n_classes + 1)
    share = np.cumsum(np.sort(problem.class_shares)[::-1])
    return float(np.min(share * (top - 1) + (1 - share) * (n_classes + top - 1)))


def _fit_output(vertices: NetworkProblem, budget: Budget) -> tuple[Floats, Floats]:
    """The votes and the bias of least objective, for a problem whose X holds the hidden codes.

    Many are often equally good, without bound. Zero loss goes to the widest margin, and any other
    to the least 1-norm, which a slight penalty finds.
    """
    n_rows, n_units = vertices.X.shape
    X = vertices.X if n_units else np.zeros((n_rows, 1))
    solve = partial(
        solve_hinge, X, vertices.y, vertices.share, budget, n_classes=vertices.n_classes
    )
    fit = solve(alpha=vertices.alpha)
    if n_units and not vertices.alpha and fit.objective > GAP_FLOOR * vertices.baseline:
        small = solve(alpha=max(_SLIGHT * vertices.share.min(), _LEAST_PENALTY))
        loss = vertices.share @ vertices.losses(X @ small.coef.T + small.intercept)
        if loss <= fit.objective * (1 + _SAME_LOSS):
            fit = small
    return fit.coef[:, :n_units], fit.intercept


def _distinct_rows(codes: Mask, labels: Ints) -> tuple[Ints, Ints]:
    """The first row with each pair of code and label, and each row's position among those."""
    group = labels.astype(np.int64)
    for start in range(0, max(codes.shape[1], 1), 24):
        bits = codes[:, start : start + 24]
        keys = (group << 24) + (bits @ 2.0 ** np.arange(bits.shape[1])).astype(np.int64)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first, group


def clear_threshold(inputs: Floats, rounding: float) -> float | None:
    """The value halfway between the inputs on either side of 0, or None if one side has none.

    Inputs up to `rounding` count as 0, so that no row's side depends on the order of a sum.
    """
    fires = inputs > rounding + 1e-12 * max(inputs.max(), -inputs.min())
    if fires.all() or not fires.any():
        return None
    return float(inputs[fires].min() + inputs[~fires].max()) / 2


def _distinct_units(problem: NetworkProblem, planes: Planes) -> tuple[Planes, Mask]:
    """One unit for each way in which the planes divide the rows, and the rows' codes.

    The planes are scaled so that an input is a distance in standardised features.
    """
    length = np.linalg.norm(planes.coef * problem.scaling.scale, axis=1)
    planes = planes.times(1 / np.where(length > 0, length, 1.0))
    inputs = np.ascontiguousarray(planes.inputs(problem.X).T)
    rounding = 4 * np.finfo(float).eps * (np.abs(planes.coef) @ np.abs(problem.scaling.center))
    thresholds = np.zeros(len(planes))
    divisions: dict[bytes, int] = {}
    for unit in range(len(planes)):
        if (threshold := clear_threshold(inputs[unit], rounding[unit])) is not None:
            thresholds[unit] = threshold
            fires = inputs[unit] > threshold
            divisions.setdefault(np.packbits(fires ^ fires[0]).tobytes(), unit)
    live = np.fromiter(divisions.values(), dtype=np.intp)
    codes = (inputs > thresholds[:, None])[live].T
    return Planes(planes.coef, planes.intercept - thresholds)[live], codes


def _on_the_cube(problem: NetworkProblem, codes: Mask) -> NetworkProblem:
    """The problem on the codes, with one row for each class at each vertex of the cube."""
    first, group = _distinct_rows(codes, problem.y)
    share = np.bincount(group, problem.share)
    return replace(problem, X=codes[first] * 1.0, y=problem.y[first], share=share)


def _rounded(vertices: NetworkProblem, network: Network) -> Network:
    """The output on the coarsest grid that costs nothing. An LP's vertex is often whole."""
    allowed = vertices.objective(network, vertices.X) + GAP_FLOOR * vertices.baseline / 8
    for grid in _GRIDS:
        votes, bias = (np.round(part / grid) * grid + 0.0 for part in (network.votes, network.bias))
        rounded = Network(network.planes, votes, bias)
        if vertices.objective(rounded, vertices.X) <= allowed:
            break
    return rounded


def _tidied(network: Network) -> Network:
    """Only units that vote, the weightiest first. With two classes every vote is positive."""
    if len(network.votes) == 1:
        network = network.flipped(network.votes[0] < 0)
    say = np.abs(network.votes).sum(axis=0)
    return network.keeping(np.argsort(-say, kind="stable")[: np.count_nonzero(say)])

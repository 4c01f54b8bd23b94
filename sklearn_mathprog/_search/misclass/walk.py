"""Simulated annealing on the vertices of an arrangement of planes, by exact line searches.

At a vertex, as many rows are tight as the plane has degrees of freedom. A step releases one of them
and turns the plane about the others, as a simplex pivot does, but it may pass rows. The rows that
it meets are sorted, each gives a vertex with a known count, and one is drawn by its Boltzmann
weight. The released row is the steepest edge toward a wrong row near the plane, so a few steps
either restore that row or give up others for it.

Every vertex has the same chance, however thin the cells around it, and the best cells are thin.
"""

import math

import numpy as np

from ..._jit import jit_reordered
from ..._typing import Floats, Ints
from .system import System

# A right row has a random margin of about this size, so that no rows ever tie.
_MARGIN = 1e-6
TIE = 1e-9
"""A wall, or a weak row that may tie, can be this far on the wrong side."""

_STEPS_PER_TARGET = 5
_NEAR = 0.03  # Wrong rows within this angle are about equally likely targets.
_REACH = 10.0  # A line search turns back this many mean costs above the least count it has met.
_SMALLEST_PIVOT = 1e-6
_PENALTY_GROWTH = 1.03

# Crossings are binned by the leading bits of their distance: four bins an octave, up to 16.
_BINS = 160
_FIRST_BIN = 4 * 1027 - _BINS


def step_work(n_rows: int, n_unknowns: int) -> int:
    """The arithmetic of one step."""
    return n_rows * (n_unknowns + 24) + 6 * n_unknowns**2 + 3000


def walk(
    system: System, start: Floats, radius: float, steps: int, ties: bool, rng: np.random.Generator
) -> Floats:
    """The best point met within `radius` of the unit vector `start`, in its tangent plane."""
    tangent = np.linalg.qr(start[:, None], mode="complete")[0][:, 1:]
    n_soft = system.starts[-1]
    may_tie = system.weak & ties
    may_tie[n_soft:] = True
    needed = np.where(may_tie, -TIE / 2, _MARGIN) * rng.uniform(1, 2, len(may_tie))
    unit = system.cost[:n_soft].mean()
    cost = system.cost / unit
    coolest = 0.3 * np.sort(cost[:n_soft])[n_soft // 10]
    free = tangent.shape[1]
    best = np.zeros(free)
    _anneal(
        np.ascontiguousarray((system.rows @ tangent).T),
        system.rows @ start - needed,
        cost,
        system.labels,
        system.starts,
        system.allowance / unit,
        np.geomspace(1.0, min(coolest, 0.3), steps),
        rng.random((steps, 3)),
        radius,
        np.full(free, -1),
        np.eye(free),
        np.zeros((4, free)),
        np.zeros((4, max(len(cost), len(system.starts)))),
        np.zeros((4, max(len(cost), 2 * _BINS)), dtype=np.int32),
        best,
    )
    return start + tangent @ best


@jit_reordered
def _anneal(
    columns: Floats,
    slack: Floats,
    cost: Floats,
    labels: Ints,
    starts: Ints,
    allowance: Floats,
    temperatures: Floats,
    draws: Floats,
    radius: float,
    tight: Ints,
    edges: Floats,
    vectors: Floats,
    reals: Floats,
    links: Ints,
    best: Floats,
) -> None:
    """Row i holds while ``slack[i] >= 0``. Along ``edges[k]``, only ``tight[k]`` leaves zero."""
    n_free, n_rows = columns.shape
    n_soft, n_classes = starts[-1], len(allowance)
    point, direction, entering = vectors[0], vectors[1], vectors[2]
    rate, distance, energy, excess = reals[0], reals[1], reals[2], reals[3]
    bins, heads, following, met = links[0], links[1], links[2], links[3]
    bits = distance.view(np.int64)
    least_shortfall, least_errors, penalty = np.inf, np.inf, 1.0
    target, patience = 0, 0
    for step in range(len(temperatures)):
        errors, shortfall = 0.0, 0.0
        for k in range(n_classes):
            lost = _lost(slack[starts[k] : starts[k + 1]], cost[starts[k] : starts[k + 1]])
            excess[k] = lost - allowance[k]
            errors += lost
            shortfall += excess[k] if excess[k] > 0 else 0.0
        if shortfall < least_shortfall or (shortfall == least_shortfall and errors < least_errors):
            least_shortfall, least_errors = shortfall, errors
            for j in range(n_free):
                best[j] = point[j]
        if errors == 0:
            return
        # The price of a shortfall follows the walk, and so keeps it at the edge of the allowances.
        if shortfall > 0 and penalty < 1e9:
            penalty *= _PENALTY_GROWTH
        elif penalty > 0.1:
            penalty /= _PENALTY_GROWTH

        if patience == 0 or slack[target] >= 0:
            target, patience = (
                _draw_target(slack[:n_soft], energy, draws[step, 0]),
                _STEPS_PER_TARGET,
            )
        patience -= 1
        for j in range(n_free):
            entering[j] = columns[j, target]
        edge, steepest = int(draws[step, 1] * n_free), 1e-9
        for k in range(n_free):
            slope = _dot(edges[k], entering) / math.sqrt(_dot(edges[k], edges[k]))
            if slope > steepest:
                edge, steepest = k, slope
        if steepest == 1e-9:
            patience = 0  # The tight rows and the target cannot all hold.
        released = tight[edge]

        released_rate = 1 / math.sqrt(_dot(edges[edge], edges[edge]))
        for i in range(n_rows):
            rate[i] = 0.0
        for j in range(n_free):
            direction[j] = edges[edge, j] * released_rate
            _add(rate, direction[j], columns[j])
        for i in range(n_soft, n_rows):
            slack[i] = slack[i] if slack[i] > 1e-300 else 1e-300
        for j in range(n_free):
            if tight[j] >= 0:
                rate[tight[j]] = 0.0
        for i in range(n_rows):
            distance[i] = -slack[i] / rate[i]
        for i in range(n_rows):
            level = ((bits[i] >> 50) & 8191) - _FIRST_BIN
            level = 0 if level < 0 else _BINS - 1 if level >= _BINS else level
            bins[i] = level + (_BINS if bits[i] < 0 else 0)
        for at in range(2 * _BINS):
            heads[at] = -1
        for i in range(n_rows):
            following[i] = heads[bins[i]]
            heads[bins[i]] = i

        # Go outward on each side, and sort only the bins that are reached.
        along = _dot(direction, point)
        half_chord = math.sqrt(abs(along * along + radius * radius - _dot(point, point)))
        here = errors + penalty * shortfall
        n_met, lowest = 0, here
        for side in range(2):
            if side == 1 and released >= n_soft:
                break
            end, now, first_met = half_chord + (2 * side - 1) * along, here, n_met
            if side == 1 and released >= 0:
                now += _charge(excess, labels[released], cost[released], penalty)
            for at in range(side * _BINS, (side + 1) * _BINS - 1):
                if heads[at] < 0:
                    continue
                n_sorted = _append_sorted(met, n_met, heads[at], following, distance)
                while n_met < n_sorted and abs(distance[met[n_met]]) <= end:
                    i, before = met[n_met], now
                    if i < n_soft:
                        change = -cost[i] if slack[i] < 0 else cost[i]
                        now += _charge(excess, labels[i], change, penalty)
                    count = now if now < before else before  # A tight row holds.
                    energy[n_met] = count if abs(rate[i]) > _SMALLEST_PIVOT else 1e300
                    lowest = energy[n_met] if energy[n_met] < lowest else lowest
                    n_met += 1
                    if i >= n_soft or now > lowest + _REACH + 2 * penalty:
                        end = -1.0
                if n_met < n_sorted or end < 0:
                    break
            for at in range(first_met, n_met):
                i = met[at]
                if i < n_soft:
                    excess[labels[i]] -= -cost[i] if slack[i] < 0 else cost[i]

        # Staying is a thousand times less likely than a move to an equal count.
        staying = 1e-3 * math.exp((lowest - here) / temperatures[step])
        total = staying
        for at in range(n_met):
            exponent = (lowest - energy[at]) / temperatures[step]
            total += math.exp(exponent) if exponent > -12 else 0.0
            energy[at] = total
        if draws[step, 2] * total <= staying:
            continue
        chosen = met[_first_reaching(energy[:n_met], draws[step, 2] * total)]

        length = distance[chosen]
        _add(slack, length, rate)
        _add(point, length, direction)
        if released >= 0:
            slack[released] = length * released_rate
        slack[chosen], tight[edge] = 0.0, chosen
        for j in range(n_free):
            direction[j] /= rate[chosen]
            entering[j] = columns[j, chosen]
        for k in range(n_free):
            _add(edges[k], -_dot(edges[k], entering), direction)
        for j in range(n_free):
            edges[edge, j] = direction[j]


@jit_reordered
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit_reordered
def _add(total: Floats, factor: float, term: Floats) -> None:
    for i in range(len(total) if len(total) < len(term) else len(term)):
        total[i] += factor * term[i]


@jit_reordered
def _lost(slack: Floats, cost: Floats) -> float:
    total = 0.0
    for i in range(len(slack)):
        total += cost[i] * (slack[i] < 0)
    return total


@jit_reordered
def _charge(excess: Floats, label: int, change: float, penalty: float) -> float:
    """Add `change` to the errors of a class, and return the change in the penalised count."""
    before, after = excess[label], excess[label] + change
    excess[label] = after
    return change + penalty * ((after if after > 0 else 0.0) - (before if before > 0 else 0.0))


@jit_reordered
def _draw_target(slack: Floats, totals: Floats, draw: float) -> int:
    for i in range(len(slack)):
        totals[i] = (slack[i] < 0) / (_NEAR + abs(slack[i])) ** 2
    for i in range(1, len(slack)):
        totals[i] += totals[i - 1]
    return _first_reaching(totals[: len(slack)], draw * totals[len(slack) - 1])


@jit_reordered
def _first_reaching(totals: Floats, level: float) -> int:
    at = 0
    while at < len(totals) - 1 and totals[at] < level:
        at += 1
    return at


@jit_reordered
def _append_sorted(met: Ints, first: int, row: int, following: Ints, distance: Floats) -> int:
    """Put the rows of a linked list at ``met[first:]``, nearest first, and return their end."""
    end = first
    while row >= 0:
        at = end
        while at > first and abs(distance[met[at - 1]]) > abs(distance[row]):
            met[at] = met[at - 1]
            at -= 1
        met[at] = row
        row = following[row]
        end += 1
    return end

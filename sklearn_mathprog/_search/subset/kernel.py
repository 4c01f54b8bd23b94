"""Depth-first branch and bound on sweeps of a Gram matrix, at a few vector operations a node.

A node has taken some groups, left some out, and is free in the rest. Two stacks of sweeps describe
it. The *forward* one has swept in the columns taken: it gives the value of the subset, and of each
subset with one more column. The *backward* one starts with every column swept in, and sweeps out
those left out: it gives the bound, which is the value with all remaining columns, and the cost of
leaving out each. The search branches on the costliest group, and takes it first.

A sweep on column j with pivot d is the rank-one update ``M - v v' / d``, where v is row j. No level
holds its whole matrix. It holds v, the diagonal and the target's row, and derives any other row
from the level below when a sweep asks for it. A subtree asks for the same few rows again and
again, so they are kept.

What cannot be done safely in this arithmetic is not done: the node is reported as open.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._jit import jit_unmanaged
from ..._typing import Floats, Ints, Mask

# The state of a group.
FREE, TAKEN, LEFT_OUT = 0, 1, 2
# The role of a column in the bound: swept in, in the span of those, or held at 0 by its sign.
BASIC, DEPENDENT, PARKED = 0, 1, 2
# The rows of a level. The others are kept rows of its matrix, row j at KEPT + j % their number.
PIVOT, DIAGONAL, CROSS, KEPT = 0, 1, 2, 3

MAX_COLUMNS = 1024
MAX_REPORTS = 256
"""After so many reports the search only winds up, which adds one for each group taken."""

_NONE, _UNSAFE = -1, -2
# A swept column of unit length has a diagonal entry of -1 or less, and any other about 0 or more.
_SWEPT = -0.5


class Sweeps(NamedTuple):
    """A stack of sweeps on `matrix`. `tags` says whose rows a level keeps."""

    matrix: Floats
    rows: Floats
    tags: Ints
    reciprocals: Floats
    values: Floats


class Branching(NamedTuple):
    """The groups, which are runs of columns from `starts`, and the path to the present node.

    `free` is 1 for a column of a free group. A line of `path` is a group that was branched on, with
    the forward and the backward level before it. `roles` has a line for each backward level.
    """

    starts: Ints
    owner: Ints
    states: Ints
    free: Floats
    path: Ints
    roles: Ints


class Checks(NamedTuple):
    """What signs and dependent columns need.

    Columns taken before this search have the coefficients ``forced[:, -1] - forced[:, :-1] @ w``,
    each times its sign. A subset of wrong signs is dominated by a smaller one, unless it has a
    `bound_in` column, which cannot leave alone. `scratch` is as long as the `vectors`.
    """

    sign: Floats
    forced: Floats
    bound_in: Mask
    vectors: Floats
    noise: Floats
    scratch: Floats


class Rules(NamedTuple):
    """`max_trace` limits the trace of any inverse, which makes `margin` a limit on rounding."""

    max_work: int
    max_trace: float
    margin: float
    bounded: bool
    signed: bool
    singular: bool
    only_best: bool


@jit_unmanaged
def search(
    forward: Sweeps,
    backward: Sweeps,
    branching: Branching,
    checks: Checks,
    rules: Rules,
    cutoffs: Floats,
    reported: Ints,
    findings: Floats,
) -> tuple[int, int]:
    """Report the subsets of t groups below ``cutoffs[t]``, and the nodes left open.

    A report is a line of states, and a line of `findings`: a value, and 1 for an open node.
    `cutoffs` never rise and end with four times -inf. Returns the number of reports and the work.
    """
    starts, states, free, path = branching.starts, branching.states, branching.free, branching.path
    single = len(states) == len(branching.owner)
    zero: Any = np.int64(0)  # A literal would make every callee compile twice.
    depth, taken, ahead, behind, count, work = zero, zero, zero, zero, zero, zero
    if rules.signed:
        behind = _restore_signs(backward, branching, checks, rules, behind)
    while True:
        group, bound = _NONE, backward.values[behind]
        work += len(free) + 64
        if bound < cutoffs[taken + 1]:
            # A small subtree costs less to finish than to set up again.
            allowance = rules.max_work * (1 if bound < cutoffs[taken + 4] else 2)
            if work > allowance or count >= MAX_REPORTS:
                count = _report(states, bound, 1.0, reported, findings, count)
            elif single and bound >= cutoffs[taken + 2]:
                group = _completion(forward, ahead, free, cutoffs[taken + 1], rules.max_trace)
            else:
                group = _costliest(backward.rows, behind, branching, single)
        if group >= 0:
            path[depth, 0], path[depth, 1], path[depth, 2] = group, ahead, behind
            depth, taken, states[group] = depth + 1, taken + 1, TAKEN
            for j in range(starts[group], starts[group + 1]):
                free[j] = 0.0
                if ahead >= 0:
                    ahead = _take(forward, branching, checks, rules, ahead, j)
            if ahead >= 0:
                value = forward.values[ahead]
                if value < cutoffs[taken]:
                    right, dominated = _signs(forward.rows, ahead, branching, checks)
                    if not dominated:
                        count = _report(states, value, 0.0, reported, findings, count)
                    if right and rules.only_best:
                        for t in range(taken, len(cutoffs)):
                            cutoffs[t] = min(cutoffs[t], value + 2 * rules.margin)
                continue
            count = _report(states, bound, 1.0, reported, findings, count)
        while True:
            if depth == 0:
                return count, work
            group = path[depth - 1, 0]
            if states[group] == TAKEN:
                ahead, behind = path[depth - 1, 1], path[depth - 1, 2]
                taken, states[group], bound = taken - 1, LEFT_OUT, backward.values[behind]
                if rules.bounded:
                    cutoff = cutoffs[taken + 1]
                    behind = _leave_out(backward, branching, checks, rules, behind, group, cutoff)
                if behind >= 0:
                    break
                if behind == _UNSAFE:
                    count = _report(states, bound, 1.0, reported, findings, count)
            depth, states[group] = depth - 1, FREE
            for j in range(starts[group], starts[group + 1]):
                free[j] = 1.0


@jit_unmanaged
def _report(
    states: Ints, value: float, is_open: float, reported: Ints, findings: Floats, count: int
) -> int:
    for group in range(len(states)):
        reported[count, group] = states[group]
    findings[count, 0], findings[count, 1] = value, is_open
    return count + 1


@jit_unmanaged
def _row(sweeps: Sweeps, level: int, j: int) -> int:
    """Bring row j of the level's matrix up to date, and return its place."""
    rows, tags, width = sweeps.rows, sweeps.tags, sweeps.rows.shape[2]
    slot = j & (tags.shape[1] - 1)
    known = level
    while known > 0 and tags[known, slot] != j:
        known -= 1
    if tags[known, slot] != j:
        tags[0, slot] = j
        for i in range(width):
            rows[0, KEPT + slot, i] = sweeps.matrix[j, i]
    for at in range(known + 1, level + 1):
        tags[at, slot] = j
        factor = rows[at, PIVOT, j] * sweeps.reciprocals[at]
        old, new, pivots = rows[at - 1, KEPT + slot], rows[at, KEPT + slot], rows[at, PIVOT]
        for i in range(width):
            new[i] = old[i] - factor * pivots[i]
    return KEPT + slot


@jit_unmanaged
def _sweep(sweeps: Sweeps, level: int, j: int) -> int:
    """Sweep column j in or out, and return the new level."""
    rows, new = sweeps.rows, level + 1
    row = rows[level, _row(sweeps, level, j)]
    diagonal, cross = rows[level, DIAGONAL], rows[level, CROSS]
    pivots, new_diagonal, new_cross = rows[new, PIVOT], rows[new, DIAGONAL], rows[new, CROSS]
    pivot = diagonal[j]
    reciprocal = 1.0 / pivot
    step = cross[j] * reciprocal
    for i in range(len(row)):
        entry = row[i]
        pivots[i] = entry
        new_diagonal[i] = diagonal[i] - reciprocal * entry * entry
        new_cross[i] = cross[i] - step * entry
    # With this entry in v, the rank-one update also divides column j by |pivot|, as a sweep does.
    direction = 1.0 if pivot > 0 else -1.0
    pivots[j] = pivot - direction
    new_diagonal[j], new_cross[j] = -reciprocal, direction * step
    sweeps.reciprocals[new] = reciprocal
    sweeps.values[new] = sweeps.values[level] - step * cross[j]
    for slot in range(sweeps.tags.shape[1]):
        sweeps.tags[new, slot] = _NONE
    return new


@jit_unmanaged
def _completion(forward: Sweeps, level: int, free: Floats, cutoff: float, max_trace: float) -> int:
    """A free column whose gain, ``cross^2 / diagonal``, may bring the value below the cutoff."""
    diagonal, cross = forward.rows[level, DIAGONAL], forward.rows[level, CROSS]
    need, doubt = max(forward.values[level] - cutoff, 0.0), 1.0 / max_trace
    hits = 0
    for i in range(len(free)):
        hits += (cross[i] * cross[i] >= need * (diagonal[i] - doubt)) & (free[i] > 0)
    best, best_gain = _NONE, -1.0
    if hits:
        for i in range(len(free)):
            gain = cross[i] * cross[i] / (diagonal[i] - doubt) if diagonal[i] > doubt else np.inf
            if free[i] > 0 and gain > best_gain:
                best, best_gain = i, gain
    return best


@jit_unmanaged
def _costliest(rows: Floats, level: int, branching: Branching, single: bool) -> int:
    """The free group whose columns cost most to leave out, ``cross^2 / -diagonal`` each."""
    diagonal, cross, free = rows[level, DIAGONAL], rows[level, CROSS], branching.free
    if single:
        # Positive floats order as their bits do. With the position in the last bits, the search
        # for the largest is an integer maximum, which vectorises.
        top: Any = np.int32(_NONE)
        for i in range(len(free)):
            cost = np.float32(cross[i] * cross[i]) / np.float32(-diagonal[i])
            bits = np.float32(cost if diagonal[i] < _SWEPT else np.float32(0)).view(np.int32)
            key = np.int32((bits & -MAX_COLUMNS) | i if free[i] > 0 else _NONE)
            top = key if key > top else top
        return top & (MAX_COLUMNS - 1) if top >= 0 else _NONE
    best, best_total = _NONE, -1.0
    for group in range(len(branching.states)):
        total = 0.0
        for i in range(branching.starts[group], branching.starts[group + 1]):
            total -= cross[i] * cross[i] / diagonal[i] if diagonal[i] < _SWEPT else 0.0
        if branching.states[group] == FREE and total > best_total:
            best, best_total = group, total
    return best


@jit_unmanaged
def _take(
    forward: Sweeps, branching: Branching, checks: Checks, rules: Rules, level: int, j: int
) -> int:
    """Sweep column j in, unless it depends on those taken. Returns the level, or `_UNSAFE`."""
    rows = forward.rows
    if rows[level, DIAGONAL, j] * rules.max_trace > 1:
        level = _sweep(forward, level, j)
        if rules.singular and _trace(rows, level) > rules.max_trace:
            return _UNSAFE
        return level
    # The diagonal is a square, and cannot tell 1e-8 from 0. The residual itself can.
    recipe, residual, noise = rows[level, _row(forward, level, j)], checks.scratch, checks.noise[j]
    for at in range(len(residual)):
        residual[at] = checks.vectors[j, at]
    for i in range(len(branching.owner)):
        if rows[level, DIAGONAL, i] < _SWEPT:
            noise += abs(recipe[i]) * checks.noise[i]
            for at in range(len(residual)):
                residual[at] -= recipe[i] * checks.vectors[i, at]
    square = 0.0
    for at in range(len(residual)):
        square += residual[at] * residual[at]
    return level if square <= noise * noise else _UNSAFE


@jit_unmanaged
def _trace(rows: Floats, level: int) -> float:
    """Of the inverse Gram matrix of the columns that are swept in."""
    total = 0.0
    for i in range(rows.shape[2]):
        entry = rows[level, DIAGONAL, i]
        total -= entry if entry < 0 else 0.0
    return total


@jit_unmanaged
def _signs(rows: Floats, level: int, branching: Branching, checks: Checks) -> tuple[bool, bool]:
    """Whether the subset's fit has the right signs, and whether it is dominated."""
    diagonal, coef, width = rows[level, DIAGONAL], rows[level, CROSS], len(branching.owner)
    right, may_shrink = True, True
    for i in range(width):
        if branching.states[branching.owner[i]] == TAKEN:
            right &= diagonal[i] > _SWEPT or checks.sign[i] * coef[i] >= 0
            may_shrink &= not checks.bound_in[i]
    for line in range(len(checks.forced)):
        signed_coef = checks.forced[line, width]
        for i in range(width):
            signed_coef -= checks.forced[line, i] * coef[i] if diagonal[i] < _SWEPT else 0.0
        right &= signed_coef >= 0
    return right, may_shrink and not right


@jit_unmanaged
def _leave_out(
    backward: Sweeps,
    branching: Branching,
    checks: Checks,
    rules: Rules,
    level: int,
    group: int,
    cutoff: float,
) -> int:
    """Sweep the group out. Returns the level, `_NONE` if that prunes the node, or `_UNSAFE`."""
    rows = backward.rows
    for j in range(branching.starts[group], branching.starts[group + 1]):
        if level + 3 > len(rows):
            return _UNSAFE
        if not (rules.signed or rules.singular):
            cross = rows[level, CROSS, j]
            if cross * cross >= (backward.values[level] - cutoff) * rows[level, DIAGONAL, j]:
                return _NONE
            level = _sweep(backward, level, j)
        elif branching.roles[level, j] == BASIC:
            heir = _heir(backward, branching, checks, rules, level, j)
            if heir == _UNSAFE:
                return _UNSAFE
            level = _change_role(backward, branching.roles, level, j)
            if heir >= 0:
                level = _change_role(backward, branching.roles, level, heir)
                if _trace(rows, level) > rules.max_trace:
                    return _UNSAFE
    return _restore_signs(backward, branching, checks, rules, level) if rules.signed else level


@jit_unmanaged
def _change_role(backward: Sweeps, roles: Ints, level: int, j: int) -> int:
    for i in range(roles.shape[1]):
        roles[level + 1, i] = roles[level, i]
    roles[level + 1, j] = PARKED if roles[level, j] == BASIC else BASIC
    return _sweep(backward, level, j)


@jit_unmanaged
def _heir(
    backward: Sweeps, branching: Branching, checks: Checks, rules: Rules, level: int, j: int
) -> int:
    """The dependent column that keeps the span whole when basic column j goes, if there is one."""
    if not rules.singular:
        return _NONE
    shares = backward.rows[level, _row(backward, level, j)]
    unit = -1.0 / backward.rows[level, DIAGONAL, j]
    heir, farthest = _NONE, 0.0
    for i in range(len(branching.owner)):
        if branching.roles[level, i] == DEPENDENT:
            square = shares[i] * shares[i] * unit  # Of its distance from the span without j.
            remains = branching.states[branching.owner[i]] != LEFT_OUT
            if remains and square > farthest and square > checks.noise[i] * checks.noise[i]:
                heir, farthest = i, square
    return _UNSAFE if heir >= 0 and farthest * rules.max_trace < 1 else heir


@jit_unmanaged
def _restore_signs(
    backward: Sweeps, branching: Branching, checks: Checks, rules: Rules, level: int
) -> int:
    """Raise the bound by parking columns of the wrong sign, then make it valid again.

    It is valid when no parked column would enter with its right sign.
    """
    rows, roles, role = backward.rows, branching.roles, BASIC
    while True:
        worst, worst_change = _NONE, 0.0
        for i in range(len(branching.owner)):
            pull = checks.sign[i] * rows[level, CROSS, i]
            if roles[level, i] == role and (pull < 0 if role == BASIC else pull > 0):
                change = pull * pull / abs(rows[level, DIAGONAL, i])
                if change > worst_change and branching.states[branching.owner[i]] != LEFT_OUT:
                    worst, worst_change = i, change
        if role == BASIC:
            # Half of the levels are kept, so that the root can always undo its parking.
            can_park = worst >= 0 and 2 * level + 4 < len(rows)
            if not can_park or _heir(backward, branching, checks, rules, level, worst) != _NONE:
                role = PARKED
                continue
        elif worst < 0:
            return level
        elif level + 2 > len(rows) or rows[level, DIAGONAL, worst] * rules.max_trace < 1:
            return _UNSAFE
        level = _change_role(backward, roles, level, worst)

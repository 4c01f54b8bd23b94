"""Depth-first branch and bound on sweeps of a Gram matrix, at a few vector operations a node.

A node has taken some groups, left some out, and is free in the rest. Two stacks of sweeps describe
it. The *forward* one has swept in the columns taken: it gives the value of the subset, and of each
subset with one more column. The *backward* one starts with every column swept in, and sweeps out
those left out: it gives the bound, which is the value with all remaining columns, and the cost of
leaving out each. The search branches on the costliest group, and takes it first.

What cannot be done safely in this arithmetic is not done: the node is reported as open.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._jit import jit_inlined, jit_unmanaged
from ..._typing import Floats, Ints, Mask
from .sweeps import (
    CROSS,
    DIAGONAL,
    MARK,
    NONE,
    SWEPT,
    Sweeps,
    costliest,
    least_loss,
    may_pair,
    row,
    sweep,
    trace,
)

# The state of a group.
FREE, TAKEN, LEFT_OUT = 0, 1, 2
# The role of a column in the bound: swept in, in the span of those, or held at 0 by its sign.
BASIC, DEPENDENT, PARKED = 0, 1, 2

MAX_REPORTS = 256
"""After so many reports the search only winds up, which adds one for each group taken."""

_UNSAFE = -2
# The costliest column that must go costs about so many times the mean.
_CAP = 6.0


class Branching(NamedTuple):
    """The groups, which are runs of columns from `starts`, and the path to the present node.

    `marks` shows the columns of the free groups. A line of `path` is a group that was branched on,
    with the forward and the backward level before it. ``diag(floor)`` is under the Gram matrix.
    """

    starts: Ints
    owner: Ints
    states: Ints
    marks: Floats
    floor: Floats
    path: Ints


class Checks(NamedTuple):
    """What signs and dependent columns need.

    Columns taken before this search have the coefficients ``forced[:, -1] - forced[:, :-1] @ w``,
    each times its sign. A subset of wrong signs is dominated by a smaller one, unless it has a
    `bound_in` column, which cannot leave alone. `scratch` is as long as the `vectors`, and
    `roles` has a line for each backward level.
    """

    sign: Floats
    forced: Floats
    bound_in: Mask
    vectors: Floats
    noise: Floats
    scratch: Floats
    roles: Ints


class Rules(NamedTuple):
    """`max_trace` limits the trace of any inverse, which makes `margin` a limit on rounding."""

    max_work: int
    max_trace: float
    margin: float
    bounded: bool
    floored: bool
    signed: bool
    singular: bool
    only_best: bool


@jit_unmanaged
def search(
    forward: Sweeps,
    backward: Sweeps,
    branching: Branching,
    checks: Checks | None,
    rules: Rules,
    cutoffs: Floats,
    reported: Ints,
    findings: Floats,
) -> tuple[int, int]:
    """Report the subsets of t groups below ``cutoffs[t]``, and the nodes left open.

    A report is a line of states, and a line of `findings`: a value, and 1 for an open node.
    `cutoffs` never rise and end with twice -inf. Returns the number of reports and the work.
    Independent columns without signs need no `checks`, and get a leaner compiled kernel.
    """
    starts, states, marks, path = (
        branching.starts,
        branching.states,
        branching.marks,
        branching.path,
    )
    single = len(states) == len(branching.owner)
    extra_work = 3 * rules.max_work // len(cutoffs)
    zero: Any = np.int64(0)  # A literal would make every callee compile twice.
    depth, taken, ahead, behind, count, work = zero, zero, zero, zero, zero, zero
    if checks is not None and rules.signed:
        behind = _restore_signs(backward, branching, checks, rules, behind)
    while True:
        group, bound = NONE, backward.values[behind]
        work += len(marks) + 64
        if rules.floored and bound < cutoffs[taken + 1]:
            gap, places = cutoffs[taken + 1] - bound, len(cutoffs) - 3 - taken
            cap = _CAP * gap / max(len(states) - depth - places, 1)
            bound += max(
                least_loss(backward.rows, behind, marks, branching.floor, places, cap), 0.0
            )
        if bound < cutoffs[taken + 1]:
            # A deep subtree gets longer, since it costs less to finish than to set up again.
            if work > rules.max_work + taken * extra_work or count >= MAX_REPORTS:
                count = _report(states, bound, 1.0, reported, findings, count)
            elif not single:
                group = _costliest_group(backward.rows, behind, branching)
            elif bound < cutoffs[taken + 2]:
                group = costliest(backward.rows, behind, marks)
            else:
                group = _completion(forward, ahead, marks, cutoffs[taken + 1], rules.max_trace)
        if group >= 0:
            path[depth, 0], path[depth, 1], path[depth, 2] = group, ahead, behind
            depth, taken, states[group] = depth + 1, taken + 1, TAKEN
            for j in range(starts[group], starts[group + 1]):
                marks[j] = -np.inf
            # Most of a tree has two places left, and nearly all of those nodes end here.
            pair = single and cutoffs[taken + 2] <= bound < cutoffs[taken + 1]
            if not pair or may_pair(
                forward, ahead, group, marks, cutoffs[taken], cutoffs[taken + 1], rules.max_trace
            ):
                ahead = _take(forward, branching, checks, rules, ahead, group)
                if ahead >= 0:
                    value = forward.values[ahead]
                    if value < cutoffs[taken]:
                        right, dominated = True, False
                        if checks is not None:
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
                marks[j] = j * MARK


@jit_inlined
def _report(
    states: Ints, value: float, is_open: float, reported: Ints, findings: Floats, count: int
) -> int:
    for group in range(len(states)):
        reported[count, group] = states[group]
    findings[count, 0], findings[count, 1] = value, is_open
    return count + 1


@jit_inlined
def _completion(forward: Sweeps, level: int, marks: Floats, cutoff: float, max_trace: float) -> int:
    """The best free column, if its gain ``cross^2 / diagonal`` may reach the cutoff."""
    best, best_gain = NONE, forward.values[level] - cutoff
    for i in range(len(marks)):
        cross = forward.rows[level, CROSS, i]
        room = forward.rows[level, DIAGONAL, i] - 1.0 / max_trace
        if (marks[i] >= 0) & ((cross * cross >= best_gain * room) | (room <= 0)):
            if room <= 0:
                return i
            best, best_gain = i, cross * cross / room
    return best


@jit_inlined
def _costliest_group(rows: Floats, level: int, branching: Branching) -> int:
    """The free group whose columns cost most to leave out, ``cross^2 / -diagonal`` each."""
    best, best_total = NONE, -1.0
    for group in range(len(branching.states)):
        if branching.states[group] == FREE:
            total = 0.0
            for i in range(branching.starts[group], branching.starts[group + 1]):
                diagonal, cross = rows[level, DIAGONAL, i], rows[level, CROSS, i]
                total -= cross * cross / diagonal if diagonal < SWEPT else 0.0
            if total > best_total:
                best, best_total = group, total
    return best


@jit_inlined
def _take(
    forward: Sweeps,
    branching: Branching,
    checks: Checks | None,
    rules: Rules,
    level: int,
    group: int,
) -> int:
    """Sweep in the columns that do not depend on those taken. Returns the level, or `_UNSAFE`."""
    for j in range(branching.starts[group], branching.starts[group + 1]):
        if forward.rows[level, DIAGONAL, j] * rules.max_trace > 1:
            level = sweep(forward, level, j)
            if rules.singular and trace(forward.rows, level) > rules.max_trace:
                return _UNSAFE
        elif checks is None or not _is_dependent(forward, checks, level, j):
            return _UNSAFE
    return level


@jit_inlined
def _is_dependent(forward: Sweeps, checks: Checks, level: int, j: int) -> bool:
    """The diagonal is a square, and cannot tell 1e-8 from 0. The residual itself can."""
    rows = forward.rows
    recipe, residual, noise = rows[level, row(forward, level, j)], checks.scratch, checks.noise[j]
    for at in range(len(residual)):
        residual[at] = checks.vectors[j, at]
    for i in range(len(checks.noise)):
        if rows[level, DIAGONAL, i] < SWEPT:
            noise += abs(recipe[i]) * checks.noise[i]
            for at in range(len(residual)):
                residual[at] -= recipe[i] * checks.vectors[i, at]
    square = 0.0
    for at in range(len(residual)):
        square += residual[at] * residual[at]
    return square <= noise * noise


@jit_inlined
def _signs(rows: Floats, level: int, branching: Branching, checks: Checks) -> tuple[bool, bool]:
    """Whether the subset's fit has the right signs, and whether it is dominated."""
    diagonal, coef, width = rows[level, DIAGONAL], rows[level, CROSS], len(branching.owner)
    right, may_shrink = True, True
    for i in range(width):
        if branching.states[branching.owner[i]] == TAKEN:
            right &= diagonal[i] > SWEPT or checks.sign[i] * coef[i] >= 0
            may_shrink &= not checks.bound_in[i]
    for line in range(len(checks.forced)):
        signed_coef = checks.forced[line, width]
        for i in range(width):
            signed_coef -= checks.forced[line, i] * coef[i] if diagonal[i] < SWEPT else 0.0
        right &= signed_coef >= 0
    return right, may_shrink and not right


@jit_inlined
def _leave_out(
    backward: Sweeps,
    branching: Branching,
    checks: Checks | None,
    rules: Rules,
    level: int,
    group: int,
    cutoff: float,
) -> int:
    """Sweep the group out. Returns the level, `NONE` if that prunes the node, or `_UNSAFE`."""
    rows = backward.rows
    for j in range(branching.starts[group], branching.starts[group + 1]):
        if level + 3 > len(rows):
            return _UNSAFE
        if checks is None:
            cross = rows[level, CROSS, j]
            if cross * cross >= (backward.values[level] - cutoff) * rows[level, DIAGONAL, j]:
                return NONE
            level = sweep(backward, level, j)
        elif checks.roles[level, j] == BASIC:
            heir = _heir(backward, branching, checks, rules, level, j)
            if heir == _UNSAFE:
                return _UNSAFE
            level = _change_role(backward, checks.roles, level, j)
            if heir >= 0:
                level = _change_role(backward, checks.roles, level, heir)
                if trace(rows, level) > rules.max_trace:
                    return _UNSAFE
    if checks is not None and rules.signed:
        return _restore_signs(backward, branching, checks, rules, level)
    return level


@jit_inlined
def _change_role(backward: Sweeps, roles: Ints, level: int, j: int) -> int:
    for i in range(roles.shape[1]):
        roles[level + 1, i] = roles[level, i]
    roles[level + 1, j] = PARKED if roles[level, j] == BASIC else BASIC
    return sweep(backward, level, j)


@jit_inlined
def _heir(
    backward: Sweeps, branching: Branching, checks: Checks, rules: Rules, level: int, j: int
) -> int:
    """The dependent column that keeps the span whole when basic column j goes, if there is one."""
    if not rules.singular:
        return NONE
    shares = backward.rows[level, row(backward, level, j)]
    unit = -1.0 / backward.rows[level, DIAGONAL, j]
    heir, farthest = NONE, 0.0
    for i in range(len(branching.owner)):
        if checks.roles[level, i] == DEPENDENT:
            square = shares[i] * shares[i] * unit  # Of its distance from the span without j.
            remains = branching.states[branching.owner[i]] != LEFT_OUT
            if remains and square > farthest and square > checks.noise[i] * checks.noise[i]:
                heir, farthest = i, square
    return _UNSAFE if heir >= 0 and farthest * rules.max_trace < 1 else heir


@jit_inlined
def _restore_signs(
    backward: Sweeps, branching: Branching, checks: Checks, rules: Rules, level: int
) -> int:
    """Raise the bound by parking columns of the wrong sign, then make it valid again.

    It is valid when no parked column would enter with its right sign.
    """
    rows, roles, role = backward.rows, checks.roles, BASIC
    while True:
        worst, worst_change = NONE, 0.0
        for i in range(len(branching.owner)):
            pull = checks.sign[i] * rows[level, CROSS, i]
            if roles[level, i] == role and (pull < 0 if role == BASIC else pull > 0):
                change = pull * pull / abs(rows[level, DIAGONAL, i])
                if change > worst_change and branching.states[branching.owner[i]] != LEFT_OUT:
                    worst, worst_change = i, change
        if role == BASIC:
            # Half of the levels are kept, so that the root can always undo its parking.
            can_park = worst >= 0 and 2 * level + 4 < len(rows)
            if not can_park or _heir(backward, branching, checks, rules, level, worst) != NONE:
                role = PARKED
                continue
        elif worst < 0:
            return level
        elif level + 2 > len(rows) or rows[level, DIAGONAL, worst] * rules.max_trace < 1:
            return _UNSAFE
        level = _change_role(backward, roles, level, worst)

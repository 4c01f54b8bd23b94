"""Second-order SMO steps on a kernel matrix that is stored, or computed a row at a time.

A row can rise if its coefficient is below its upper end, and fall if it is above its lower end. A
step raises one row and lowers another by as much.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._jit import jit_inlined, jit_outlined, jit_unmanaged
from ..._lanes import (
    LINE_BYTES,
    aligned_empty,
    best_tag,
    exp2,
    lane_count,
    larger,
    largest,
    load,
    multiply_add,
    padded,
    rough_inverse_root,
    spread,
    spread_at,
    store,
    tagged,
)
from ..._programs.svm.dual import Box
from ..._typing import Floats, Ints

_OVERSHOOT = 1.4  # Once the steps zigzag, longer ones need fewer, as in over-relaxation.
_NEGATIVE_CURVATURE = 1e-9
_STEP_EFFORT = 60
_NARROW_SHARE, _WIDEST_NARROW = 0.65, 1200
_NARROW_GAIN = 0.1  # A narrow stage ends at this share of the violation.
_ZERO: Any = np.int64(0)  # numba would compile a helper once more for the literal.


class Work(NamedTuple):
    """What a call did: `computed` counts kernel rows, and `indefinite` is negative curvature."""

    steps: int
    effort: float
    computed: int
    indefinite: bool


class Stepper:
    """Steps on at most `TAGS` rows.

    With no `panels`, K is their kernel matrix, padded to whole lanes. Otherwise it is a cache of
    the latest kernel rows, which are computed on demand, and a run ends once it has computed
    more rows than there are.
    """

    def __init__(self, K: Floats, shrinking: bool, panels: Floats | None = None) -> None:
        self._width, dtype = K.shape[1], K.dtype
        self._value_effort = K.itemsize / 14
        narrow = min(int(_NARROW_SHARE * self._width), math.isqrt(K.size // 2), _WIDEST_NARROW)
        # An odd number of lines in a row spreads the rows over the processor's cache.
        narrow_width = padded(narrow, dtype) | LINE_BYTES // K.itemsize
        if panels is None and dtype == np.float32:
            panels = np.empty((0, 0, 0), dtype)  # One compiled form for each precision.
        self._arrays: Any = (
            K,
            panels,
            aligned_empty((4, self._width), dtype),
            aligned_empty((narrow * shrinking, narrow_width), dtype),
            np.empty(self._width),
            *np.empty((4, self._width), np.int64),
        )

    def steps_within(self, effort: float) -> int:
        return int(effort / self._effort(1, self._width)) + 1

    def run(self, coef: Floats, residual: Floats, box: Box, goal: float, max_steps: int) -> Work:
        """Update `coef` and `residual` until the violation is within `goal`."""
        state = coef, residual, box.lower, box.upper, goal, max_steps
        steps, passed, computed, indefinite = _take_steps(*(self._arrays + state))
        return Work(steps, self._effort(steps, passed), computed, indefinite)

    def _effort(self, steps: int, values: int) -> float:
        return _STEP_EFFORT * steps + values * self._value_effort


# The rows of the work array. A bar is 0 where a row can move that way, and otherwise infinite.
_RESIDUAL, _RISE_BAR, _FALL_BAR, _DIAGONAL = range(4)


@jit_inlined
def _update_and_find_rising(
    work: Floats, K: Floats, width: int, up: int, down: int, step: float
) -> int:
    """Apply a step between two rows of K, and find the row that most wants to rise."""
    number = K.dtype.type
    best, back = spread(number(-np.inf)), spread(number(-step))
    for at in range(0, width, lane_count(best)):
        now = multiply_add(
            load(K, (up, at)) - load(K, (down, at)), back, load(work, (_RESIDUAL, at))
        )
        store(work, (_RESIDUAL, at), now)
        best = larger(tagged(now + load(work, (_RISE_BAR, at)), at), best)
    return best_tag(best)


@jit_inlined
def _find_falling(
    work: Floats, K: Floats, width: int, i: int, up: int, flat: float
) -> tuple[int, Any]:
    """The partner of row i with the largest gain, slope^2 / curvature, and the steepest slope."""
    number = K.dtype.type
    minus_two, floor = spread(number(-2)), spread(number(flat))
    top, own = spread(work[_RESIDUAL, i] + work[_RISE_BAR, i]), spread(work[_DIAGONAL, i])
    best = steepest = spread(number(0))
    for at in range(0, width, lane_count(best)):
        slope = top - load(work, (_RESIDUAL, at)) - load(work, (_FALL_BAR, at))
        steepest = larger(slope, steepest)
        curvature = multiply_add(load(K, (up, at)), minus_two, own + load(work, (_DIAGONAL, at)))
        best = larger(tagged(slope * rough_inverse_root(larger(curvature, floor)), at), best)
    return best_tag(best), largest(steepest)


@jit_outlined
def _load_row(K: Floats, panels: Floats, i: int, turn: int, slot_of: Ints, owner: Ints) -> None:
    """Put the expanded RBF kernel of packed row i into the slot of K whose `turn` it is."""
    slot = turn % len(K)
    if turn >= len(K):
        slot_of[owner[slot]] = -1
    slot_of[i], owner[slot] = slot, i
    count, n_columns, width = panels.shape
    home, lane, last = i // width, i % width, n_columns - 1
    own = spread_at(panels, (home, last, lane))
    for p in range(0, count, 3):
        q, r = p + (p + 1 < count), p + 2 * (p + 2 < count)
        a, b = own + load(panels, (p, last, 0)), own + load(panels, (q, last, 0))
        c = own + load(panels, (r, last, 0))
        for k in range(last):
            x = spread_at(panels, (home, k, lane))
            a = multiply_add(x, load(panels, (p, k, 0)), a)
            b = multiply_add(x, load(panels, (q, k, 0)), b)
            c = multiply_add(x, load(panels, (r, k, 0)), c)
        store(K, (slot, p * width), a)
        store(K, (slot, q * width), b)
        store(K, (slot, r * width), c)
    for at in range(0, count * width, width):
        store(K, (slot, at), exp2(load(K, (slot, at))))


@jit_inlined
def _list_playing(
    coef: Floats, residual: Floats, lower: Floats, upper: Floats, playing: Ints
) -> tuple[float, float, int]:
    """The largest residual that can rise, the least that can fall, and the rows between them."""
    top, bottom, count = -np.inf, np.inf, 0
    for i in range(len(coef)):
        rising = residual[i] if coef[i] < upper[i] else -np.inf
        falling = residual[i] if coef[i] > lower[i] else np.inf
        top, bottom = rising if rising > top else top, falling if falling < bottom else bottom
    for i in range(len(coef)):
        r, playing[count] = residual[i], i
        count += ((coef[i] < upper[i]) & (r >= bottom)) | ((coef[i] > lower[i]) & (r <= top))
    return top, bottom, count


@jit_unmanaged
def _take_steps(
    K: Floats,
    panels: Floats | None,
    work: Floats,
    narrow_K: Floats,
    before: Floats,
    members: Ints,
    copied: Ints,
    slot_of: Ints,
    owner: Ints,
    coef: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    goal: float,
    max_steps: int,
) -> tuple[int, int, int, bool]:
    """The steps go in stages. A stage may work on a narrow copy of K, among the rows in play.

    The other residuals catch up at its end. A stage's `members` had the coefficients `before`, and
    some are `copied`. `slot_of` and `owner` map the rows to those of K, and back. It is one
    function since each further one adds to the time of compiling.
    """
    size, (n_slots, width) = len(coef), K.shape
    on_demand = False if panels is None else len(panels) > 0
    number = K.dtype.type
    lanes = lane_count(spread(number(0)))
    for at in range(size):
        slot_of[at] = -1 if on_demand else at
    steps = passed = computed = _ZERO
    indefinite = False

    while (steps < max_steps) & (computed <= size):
        top, bottom, count = _list_playing(coef, residual, lower, upper, members)
        if not top - bottom > goal:
            break
        # A copy pays once the steps return to the same rows.
        narrow = (count <= len(narrow_K)) & (count < steps)
        if narrow:
            M, length, aim = narrow_K, 10 * count + 100, _NARROW_GAIN * (top - bottom)
        else:
            M, count, length, aim = K, size, size // 4 + 50, 0.0
        span = count + -count % lanes
        aim, first = 0.98 * (aim if aim > goal else goal), steps
        last = first + length if first + length < max_steps else max_steps
        centre = (top + bottom) / 2  # Single precision needs its digits for the differences.
        for at in range(span):
            real = at < count
            row = (members[at] if narrow else at) if real else 0
            work[_RESIDUAL, at] = residual[row] - centre
            work[_RISE_BAR, at] = 0.0 if real & (coef[row] < upper[row]) else -np.inf
            work[_FALL_BAR, at] = 0.0 if real & (coef[row] > lower[row]) else np.inf
            work[_DIAGONAL, at] = 1.0 if on_demand else K[row, row]
            if narrow | (on_demand & (computed == 0)):
                M[0, at] = 0.0
            if real:
                members[at], before[at], copied[at] = row, coef[row], 0

        i = j = up = down = _ZERO
        step = flat = 0.0
        while True:
            for side in range(2):
                if side == 0:
                    i = j = _update_and_find_rising(work, M, span, up, down, step)
                    if steps == last:
                        j = -1
                        break
                else:
                    up = down
                    flat = (1e-15 if lanes == 8 else 1e-6) * abs(work[_DIAGONAL, i]) + 1e-200
                    j, steepest = _find_falling(work, M, span, i, up, flat)
                    if not steepest > aim:
                        j = -1
                        break
                row = members[j]
                if not copied[j]:
                    if panels is not None and slot_of[row] < 0:
                        computed += (side == 1) & (computed % n_slots == slot_of[members[i]])
                        _load_row(K, panels, row, computed, slot_of, owner)
                        computed += 1
                    if narrow:
                        source, copied[j] = slot_of[row], 1
                        for at in range(span):
                            M[j, at] = K[source, np.uint64(members[at] if at < count else 0)]
                down = j if narrow else slot_of[row]
            if j < 0:
                break

            both = work[_DIAGONAL, i] + work[_DIAGONAL, j]
            curvature = both - 2 * M[up, j]
            indefinite |= curvature < -_NEGATIVE_CURVATURE * abs(both)
            step = work[_RESIDUAL, i] - work[_RESIDUAL, j]
            step *= _OVERSHOOT if steps > size // 2 else 1.0
            step /= curvature if curvature > flat else flat
            rising, falling = members[i], members[j]
            high, low = upper[rising], lower[falling]
            room_i, room_j = high - coef[rising], coef[falling] - low
            step = room_i if room_i < step else step
            step = room_j if room_j < step else step
            # An end that is missed by rounding alone is reached, or the row would count as free.
            reach = step * (1 + 1e-14)
            coef[rising] = high if reach >= room_i else coef[rising] + step
            coef[falling] = low if reach >= room_j else coef[falling] - step
            work[_RISE_BAR, i] = 0.0 if coef[rising] < high else -np.inf
            work[_FALL_BAR, j] = 0.0 if coef[falling] > low else np.inf
            work[_FALL_BAR, i] = work[_RISE_BAR, j] = 0.0
            steps += 1

        if steps == first:
            break
        passed += (steps - first) * span
        if narrow:
            for at in range(width):
                work[_RESIDUAL, at] = 0.0
            for member in range(count):
                row = members[member]
                if coef[row] != before[member]:
                    if panels is not None and slot_of[row] < 0:
                        _load_row(K, panels, row, computed, slot_of, owner)
                        computed += 1
                    back, source = spread(number(before[member] - coef[row])), slot_of[row]
                    for at in range(0, width, lanes):
                        now = multiply_add(load(K, (source, at)), back, load(work, (_RESIDUAL, at)))
                        store(work, (_RESIDUAL, at), now)
        for at in range(size):
            residual[at] = work[_RESIDUAL, at] + (residual[at] if narrow else centre)
    return steps, passed, computed, indefinite

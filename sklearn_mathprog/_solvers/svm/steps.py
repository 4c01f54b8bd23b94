"""The compiled parts of block SMO: choosing a block, and two-variable steps inside it.

A row can rise if its coefficient is below its upper end, and fall if it is above its lower end.
The optimum is where no row that can rise has a larger residual than a row that can fall.
"""

from typing import Any

import numpy as np

from ..._jit import jit, jit_inner
from ..._lanes import (
    LINE_BYTES,
    exp2,
    if_above,
    larger,
    largest,
    load,
    multiply_add,
    rough_reciprocal,
    spread,
    store,
)
from ..._typing import Floats, Ints, Mask

_BINS = 512
_OVERSHOOT = 1.4  # Once the steps zigzag, longer ones need fewer, as in over-relaxation.
_NEGATIVE_CURVATURE = 1e-9


@jit
def survey(
    coef: Floats, residual: Floats, lower: Floats, upper: Floats, in_play: Mask
) -> tuple[float, float, int]:
    """The largest residual that can rise, the least that can fall, and a count of `in_play`.

    That marks the rows which are in some violating pair, or are close to it.
    """
    n = len(coef)
    whole = n - n % 8
    tops = bottoms = never = spread(np.float64(-np.inf))
    for i in range(0, whole, 8):
        a, r = load(coef, (i,)), load(residual, (i,))
        tops = larger(tops, if_above(load(upper, (i,)), a, r, never))
        bottoms = larger(bottoms, if_above(a, load(lower, (i,)), r * spread(np.float64(-1)), never))
    top, bottom = largest(tops), -largest(bottoms)
    for i in range(whole, n):
        top = residual[i] if coef[i] < upper[i] and residual[i] > top else top
        bottom = residual[i] if coef[i] > lower[i] and residual[i] < bottom else bottom
    count = 0
    for i in range(n):
        rises, falls = coef[i] < upper[i], coef[i] > lower[i]
        playing = (rises & (residual[i] >= bottom)) | (falls & (residual[i] <= top))
        in_play[i] = playing
        count += playing
    return top, bottom, count


@jit
def list_doubtful(
    coef: Floats,
    residual: Floats,
    signs: Floats,
    doubt: Floats,
    top: float,
    bottom: float,
    listed: Ints,
) -> int:
    """List and count the rows whose doubt matters, and clear it, for the caller to recompute them.

    The intercept lies between `top` and `bottom`, give or take the support's doubt. A row that is
    outside the margin by more than both doubts has no loss and violates nothing.
    """
    shared = 0.0
    for i in range(len(coef)):
        shared = doubt[i] if (coef[i] != 0) & (doubt[i] > shared) else shared
    middle, room = (top + bottom) / 2, abs(top - bottom) / 2 + shared
    count = 0
    for i in range(len(coef)):
        near = signs[i] * (middle - residual[i]) <= room + doubt[i]
        if (doubt[i] > 0) & (near | (coef[i] != 0)):
            listed[count], doubt[i] = i, 0.0
            count += 1
    return count


@jit
def choose_block(
    coef: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    top: float,
    bottom: float,
    quota: int,
    stride: int,
    previous: Ints,
    most_kept: int,
    block: Ints,
) -> tuple[int, int]:
    """Fill `block` with about `quota` bad rows of each side, then the `previous` free rows.

    It takes every `stride`-th of the worst rows, and returns the numbers of new and kept rows.
    A histogram finds them without sorting. It reaches as far again beyond the violators, since
    those rows are the next to violate.
    """
    n = len(coef)
    bins, counts = np.empty(n, np.int32), np.empty(_BINS + 8, np.int32)
    size = 0
    per_bin = _BINS / (2 * (top - bottom))
    kept = 0
    for at in range(len(previous)):
        i = previous[at]
        if (kept < most_kept) & (lower[i] < coef[i]) & (coef[i] < upper[i]):
            block[len(block) - 1 - kept] = i
            kept += 1
    for side in range(2):
        end, worst, sign = (upper, top, per_bin) if side == 0 else (lower, bottom, -per_bin)
        for i in range(n):
            depth = (worst - residual[i]) * sign
            # Several bins for the rows that are out, so that counting them is no long chain.
            out = np.float64(_BINS + (i & 7))
            bins[i] = np.int32(depth if (coef[i] != end[i]) & (depth < _BINS) else out)
        for at in range(size):
            bins[block[at]] = _BINS
        for at in range(kept):
            bins[block[len(block) - 1 - at]] = _BINS
        for at in range(len(counts)):
            counts[at] = 0
        for i in range(n):
            counts[bins[i]] += 1
        last_bin, room = 0, quota * stride
        while last_bin < _BINS - 1 and counts[last_bin] < room:
            room -= counts[last_bin]
            last_bin += 1
        seen, needs_worst = 0, True
        for i in range(n):
            if bins[i] <= last_bin:
                room -= bins[i] == last_bin
                wanted = (room >= 0) | (bins[i] < last_bin)
                seen += wanted
                is_worst = needs_worst & (residual[i] == worst)
                if is_worst | (wanted & (seen % stride == 0)):
                    needs_worst &= not is_worst
                    block[size] = i
                    size += 1
    for at in range(kept):
        block[size + at] = block[len(block) - 1 - at]
    return size, kept


# The rows of the work array. A bar is 0 where a row can move that way, and otherwise infinite.
_RESIDUAL, _RISE_BAR, _FALL_BAR, _DIAGONAL, _POSITION = range(5)


@jit_inner
def _update_and_find_rising(work: Floats, K: Floats, up: int, down: int, step: float) -> int:
    """Apply a step between two rows of K, and find the row that most wants to rise."""
    number = K.dtype.type
    best, where, back = spread(number(-np.inf)), spread(number(0)), spread(number(-step))
    for at in range(0, K.shape[1], LINE_BYTES // K.itemsize):
        now = multiply_add(
            load(K, (up, at)) - load(K, (down, at)), back, load(work, (_RESIDUAL, at))
        )
        store(work, (_RESIDUAL, at), now)
        now = now + load(work, (_RISE_BAR, at))
        where = if_above(now, best, load(work, (_POSITION, at)), where)
        best = larger(now, best)
    return int(largest(if_above(spread(largest(best)), best, spread(number(0)), where)))


@jit_inner
def _find_falling(work: Floats, K: Floats, i: int, up: int, flat: float) -> tuple[int, Any]:
    """The partner of row i with the largest gain, slope^2 / curvature, and the steepest slope."""
    number = K.dtype.type
    zero, minus_two, floor = spread(number(0)), spread(number(-2)), spread(number(flat))
    top, own = spread(work[_RESIDUAL, i] + work[_RISE_BAR, i]), spread(work[_DIAGONAL, i])
    best, where, steepest = zero, zero, zero
    for at in range(0, K.shape[1], LINE_BYTES // K.itemsize):
        slope = larger(top - load(work, (_RESIDUAL, at)) - load(work, (_FALL_BAR, at)), zero)
        steepest = larger(slope, steepest)
        curvature = multiply_add(load(K, (up, at)), minus_two, own + load(work, (_DIAGONAL, at)))
        gain = slope * slope * rough_reciprocal(larger(curvature, floor))
        where = if_above(gain, best, load(work, (_POSITION, at)), where)
        best = larger(gain, best)
    most = largest(best)
    return int(largest(if_above(spread(most), best, zero, where))), largest(steepest) * (most > 0)


@jit_inner
def _compute_row(K: Floats, slot: int, panels: Floats, i: int) -> None:
    """``K[slot]`` becomes the values of packed row i, in the expanded form of the RBF kernel."""
    count, n_columns, width = panels.shape
    home, lane, last = i // width, i % width, n_columns - 1
    own = spread(panels[home, last, lane])
    for p in range(0, count, 3):
        q, r = p + (p + 1 < count), p + 2 * (p + 2 < count)
        a, b = own + load(panels, (p, last, 0)), own + load(panels, (q, last, 0))
        c = own + load(panels, (r, last, 0))
        for k in range(last):
            x = spread(panels[home, k, lane])
            a = multiply_add(x, load(panels, (p, k, 0)), a)
            b = multiply_add(x, load(panels, (q, k, 0)), b)
            c = multiply_add(x, load(panels, (r, k, 0)), c)
        store(K, (slot, p * width), a)
        store(K, (slot, q * width), b)
        store(K, (slot, r * width), c)
    for at in range(0, count * width, width):
        store(K, (slot, at), exp2(load(K, (slot, at))))


@jit
def optimise_block(
    K: Floats,
    panels: Floats,
    block: Ints,
    coef: Floats,
    residual: Floats,
    lower: Floats,
    upper: Floats,
    goal: float,
    max_steps: int,
    least_curvature: float,
    moved: Ints,
    change: Floats,
) -> tuple[int, int, int, bool]:
    """Take second-order SMO steps on the rows `block`, until their violation is within `goal`.

    With no `panels`, `K` is their kernel matrix, padded to whole lanes, and `residual` is left as
    it is. Otherwise kernel rows are computed on demand, `K` is a cache of the latest, and the
    block's residuals are updated. It updates `coef`, and lists the rows that `moved` with their
    `change`. It returns the numbers of those, of steps and of computed rows, and whether it met
    negative curvature.
    """
    size, (n_slots, width), on_demand = len(block), K.shape, len(panels) > 0
    centre = residual[block[0]]  # Single precision needs its digits for the differences.
    work = np.empty((5, width), K.dtype)
    slot_of, owner = np.empty(size, np.int64), np.empty(n_slots, np.int64)
    for at in range(width):
        real = at < size
        row = block[at if real else 0]
        work[_RESIDUAL, at], work[_POSITION, at] = residual[row] - centre, at
        work[_RISE_BAR, at] = 0.0 if real & (coef[row] < upper[row]) else -np.inf
        work[_FALL_BAR, at] = 0.0 if real & (coef[row] > lower[row]) else np.inf
        work[_DIAGONAL, at] = 1.0 if on_demand or not real else K[at, at]
        if on_demand:
            K[0, at] = 0.0
        if real:
            change[at], slot_of[at] = coef[row], -1 if on_demand else at

    i = j = up = down = steps = computed = np.int64(0)  # A literal would compile helpers twice.
    step, flat, indefinite = 0.0, 0.0, False
    while True:
        for side in range(2):
            if side == 0:
                i = j = _update_and_find_rising(work, K, up, down, step)
            else:
                up, flat = slot_of[i], least_curvature * abs(work[_DIAGONAL, i]) + 1e-200
                j, steepest = _find_falling(work, K, i, up, flat)
                if steps >= max_steps or not steepest > goal:
                    j = -1
            if j >= 0 and slot_of[j] < 0:
                computed += (side == 1) & (computed % n_slots == up)
                slot = computed % n_slots
                if computed >= n_slots:
                    slot_of[owner[slot]] = -1
                slot_of[j], owner[slot] = slot, j
                _compute_row(K, slot, panels, j)
                computed += 1
        if j < 0:
            break

        down, both = slot_of[j], work[_DIAGONAL, i] + work[_DIAGONAL, j]
        curvature = both - 2 * K[up, j]
        indefinite |= curvature < -_NEGATIVE_CURVATURE * abs(both)
        step = (work[_RESIDUAL, i] - work[_RESIDUAL, j]) / (curvature if curvature > flat else flat)
        step *= _OVERSHOOT if steps > size // 2 else 1.0
        rising, falling = block[i], block[j]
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

    count = 0
    for at in range(size):
        row = block[at]
        if on_demand:
            residual[row] = centre + work[_RESIDUAL, at]
        if coef[row] != change[at]:
            moved[count], change[count] = row, coef[row] - change[at]
            count += 1
    return count, steps, computed, indefinite

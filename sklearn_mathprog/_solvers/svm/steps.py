"""The compiled parts of block SMO: choosing a block, and two-variable steps inside it.

A row can rise if its coefficient is below its upper end, and fall if it is above its lower end.
The optimum is where no row that can rise has a larger residual than a row that can fall.
"""

import numpy as np

from ..._jit import jit
from ..._lanes import (
    LINE_BYTES,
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
_NEGATIVE_CURVATURE = 1e-9


@jit
def survey(
    coef: Floats, residual: Floats, lower: Floats, upper: Floats, in_play: Mask
) -> tuple[float, float, int]:
    """The largest residual that can rise, the least that can fall, and a count of `in_play`.

    That marks the rows which are in some violating pair, or are close to it.
    """
    top, bottom = -np.inf, np.inf
    for i in range(len(coef)):
        rising = residual[i] if coef[i] < upper[i] else -np.inf
        falling = residual[i] if coef[i] > lower[i] else np.inf
        top = rising if rising > top else top
        bottom = falling if falling < bottom else bottom
    count = 0
    for i in range(len(coef)):
        in_play[i] = ((coef[i] < upper[i]) & (residual[i] >= bottom)) | (
            (coef[i] > lower[i]) & (residual[i] <= top)
        )
        count += in_play[i]
    return top, bottom, count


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
    bins, counts = np.empty(n, np.int64), np.empty(_BINS + 1, np.int64)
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
            bins[i] = int(depth if (coef[i] != end[i]) & (depth < _BINS) else _BINS)
        for at in range(size):
            bins[block[at]] = _BINS
        for at in range(kept):
            bins[block[len(block) - 1 - at]] = _BINS
        for at in range(_BINS + 1):
            counts[at] = 0
        for i in range(n):
            if bins[i] < _BINS:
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


@jit
def optimise_block(
    K: Floats,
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
) -> tuple[int, int, bool]:
    """Take second-order SMO steps on the rows `block`, until their violation is within `goal`.

    `K` is their kernel matrix, padded to whole lanes. It updates `coef` but
    not `residual`, and lists the rows that `moved` with their `change`. It returns the
    number of those, the steps taken, and whether it met negative curvature.
    """
    size, width = K.shape
    number, lanes, centre = K.dtype.type, LINE_BYTES // K.itemsize, residual[block[0]]
    work = np.empty((5, width), K.dtype)
    # The two bars are 0 where a row can move that way, and otherwise rule it out by infinity.
    r, rise_bar, fall_bar, diagonal, position = 0, 1, 2, 3, 4
    for at in range(width):
        real = at < size
        row = block[at if real else 0]
        work[r, at], work[position, at] = residual[row] - centre, at
        work[rise_bar, at] = 0.0 if real & (coef[row] < upper[row]) else -np.inf
        work[fall_bar, at] = 0.0 if real & (coef[row] > lower[row]) else np.inf
        work[diagonal, at] = K[at, at] if real else 0.0
    for at in range(size):
        change[at] = coef[block[at]]

    zero, nowhere, minus_two = spread(number(0)), spread(number(-1)), spread(number(-2))
    i = j = steps = 0
    step, indefinite = 0.0, False
    while steps < max_steps:
        # Apply the last step, and find the row i that most wants to rise.
        best, where, back = spread(number(-np.inf)), zero, spread(number(-step))
        for at in range(0, width, lanes):
            now = multiply_add(load(K, (i, at)) - load(K, (j, at)), back, load(work, (r, at)))
            store(work, (r, at), now)
            now = now + load(work, (rise_bar, at))
            where = if_above(now, best, load(work, (position, at)), where)
            best = larger(now, best)
        top = spread(largest(best))
        i = int(largest(if_above(top, best, nowhere, where)))

        # Find the row j whose fall gains most: slope^2 / curvature.
        flat = least_curvature * abs(work[diagonal, i]) + 1e-200
        own, floor = spread(work[diagonal, i]), spread(number(flat))
        best, where, steepest = zero, nowhere, zero
        for at in range(0, width, lanes):
            slopes = larger(top - load(work, (r, at)) - load(work, (fall_bar, at)), zero)
            steepest = larger(slopes, steepest)
            bends = multiply_add(load(K, (i, at)), minus_two, own + load(work, (diagonal, at)))
            gain = slopes * slopes * rough_reciprocal(larger(bends, floor))
            where = if_above(gain, best, load(work, (position, at)), where)
            best = larger(gain, best)
        j = int(largest(if_above(spread(largest(best)), best, nowhere, where)))
        if j < 0 or not largest(steepest) > goal:
            break

        both = work[diagonal, i] + work[diagonal, j]
        curvature = both - 2 * K[i, j]
        indefinite |= curvature < -_NEGATIVE_CURVATURE * abs(both)
        step = (work[r, i] - work[r, j]) / (curvature if curvature > flat else flat)
        rising, falling = block[i], block[j]
        high, low = upper[rising], lower[falling]
        room_i, room_j = high - coef[rising], coef[falling] - low
        step = room_i if room_i < step else step
        step = room_j if room_j < step else step
        # An end that is missed by rounding alone is reached, or the row would count as free.
        reach = step * (1 + 1e-14)
        coef[rising] = high if reach >= room_i else coef[rising] + step
        coef[falling] = low if reach >= room_j else coef[falling] - step
        work[rise_bar, i] = 0.0 if coef[rising] < high else -np.inf
        work[fall_bar, j] = 0.0 if coef[falling] > low else np.inf
        work[fall_bar, i] = work[rise_bar, j] = 0.0
        steps += 1

    count = 0
    for at in range(size):
        row = block[at]
        if coef[row] != change[at]:
            moved[count], change[count] = row, coef[row] - change[at]
            count += 1
    return count, steps, indefinite

"""Branch and bound on the normal's direction, which leaves few rows to enumerate.

A row that is wrong at every generator of a cone is wrong throughout it. A cone whose sure errors
reach the cutoff, or break an allowance, is dropped, and any other is halved. Halving cannot settle
a spot where many rows tie, so the rows that cross a tiny cone are marked instead. Every cell that
beats the cutoff is then bounded by marked rows alone.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..._jit import jit_reordered
from ..._typing import Floats, Ints, Mask
from .system import System

_TINY_EDGE = 1e-4
_SLICE_WORK = 5_000_000
_DEPTH_PER_DIMENSION = 32
_NODE_WORK = 30

# An entry is a row's number, then a bit for each generator at which it holds, then one for each at
# which it fails.
_HOLDS, _ROW = 16, 32


def mark_rows(system: System, unavoidable: Floats, cutoff: float, marked: Mask) -> Iterator[int]:
    """Fill `marked`, and yield the work of each slice, in visits to a row.

    `unavoidable` is what a row is sure to add while it and its opposite twin cross a cone.
    """
    n_rows, rank = system.rows.shape
    depth = _DEPTH_PER_DIMENSION * rank
    corners = np.vstack([np.eye(rank), np.full(rank, -1 / math.sqrt(rank))])
    values = system.rows @ corners.T
    noise = 100 * system.noise
    pool = np.empty(min(depth * n_rows, 16 * n_rows + 10**6), dtype=np.int64)
    generators, tallies = np.empty((depth, rank, rank)), np.empty((depth, 4))
    spans = np.empty((depth, 2), dtype=np.int64)
    labels, allowance = system.labels, np.append(system.allowance, 0.0)
    for left_out in range(rank + 1):
        kept = np.arange(rank + 1) != left_out
        powers = 1 << np.arange(rank, dtype=np.int64)
        signs = ((values[:, kept] > noise) @ powers << _HOLDS) | (values[:, kept] < -noise) @ powers
        pool[:n_rows] = np.arange(n_rows, dtype=np.int64) << _ROW | signs
        generators[0], tallies[0], spans[0] = corners[kept], 0.0, (0, n_rows)
        height = 1
        while height:
            height, work = _halve(
                system.rows, system.cost, labels, unavoidable, allowance, cutoff, noise,
                marked, pool, generators, tallies, spans, height,
            )  # fmt: skip
            yield work


@jit_reordered
def _halve(
    rows: Floats,
    cost: Floats,
    labels: Ints,
    unavoidable: Floats,
    allowance: Floats,
    cutoff: float,
    noise: float,
    marked: Mask,
    pool: Ints,
    generators: Floats,
    tallies: Floats,
    spans: Ints,
    height: int,
) -> tuple[int, int]:
    """Work on a stack of cones. Each has its crossing rows in `pool`, and its errors by class."""
    rank = rows.shape[1]
    everywhere = (1 << rank) - 1
    work = 0
    while height > 0 and work < _SLICE_WORK:
        top = height - 1
        first, end = spans[top, 0], spans[top, 1]
        if (
            tallies[top, 0] + tallies[top, 1] + tallies[top, 3] >= cutoff
            or tallies[top, 0] > allowance[0]
            or tallies[top, 1] > allowance[1]
            or tallies[top, 2] > 0
        ):
            height = top
            continue
        work += end - first + _NODE_WORK
        one, other, cosine = 0, 1, 2.0
        for a in range(rank):
            for b in range(a):
                product = 0.0
                for j in range(rank):
                    product += generators[top, a, j] * generators[top, b, j]
                if product < cosine:
                    one, other, cosine = a, b, product
        at = first
        while at < end and marked[pool[at] >> _ROW]:
            at += 1
        is_full = height == len(spans) or 2 * end - first > len(pool)
        if at == end or is_full or 2 - 2 * cosine < _TINY_EDGE**2:
            for at in range(first, end):
                marked[pool[at] >> _ROW] = True
            height = top
            continue

        # The middle of the longest edge replaces one end in this cone, and the other in a new one.
        for a in range(rank):
            for j in range(rank):
                generators[height, a, j] = generators[top, a, j]
        for j in range(rank):
            middle = (generators[top, one, j] + generators[top, other, j]) / math.sqrt(
                2 + 2 * cosine
            )
            generators[top, one, j] = generators[height, other, j] = middle
        tallies[top, 3] = 0.0
        for k in range(4):
            tallies[height, k] = tallies[top, k]
        spans[top, 1] = first
        spans[height, 0] = spans[height, 1] = end
        for at in range(first, end):
            entry = pool[at]
            i = entry >> _ROW
            value = 0.0
            for j in range(rank):
                value += rows[i, j] * generators[top, one, j]
            sign = np.int64(value > noise) << _HOLDS | np.int64(value < -noise)
            for half in range(2):
                cone, slot = top + half, other if half else one
                child = entry & ~((1 << _HOLDS | 1) << slot) | sign << slot
                fails = child & everywhere == everywhere
                crosses = not fails and child >> _HOLDS & everywhere != everywhere
                if fails:
                    tallies[cone, labels[i]] += cost[i]
                tallies[cone, 3] += unavoidable[i] * crosses
                pool[spans[cone, 1]] = child
                spans[cone, 1] += crosses
        height += 1
    return height, work

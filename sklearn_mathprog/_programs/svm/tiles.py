"""Compiled loops that evaluate a kernel on dense rows, and that multiply by stored values."""

import math

import numpy as np

from ..._jit import jit_unmanaged
from ..._lanes import exp2, larger, load, multiply_add, spread, store
from ..._typing import Floats, Ints

# The forms of a kernel value. In the last, a row ends with h = -|x|^2 / 2.
POWER = 0  # (gamma x.z + coef0)^degree
TANH = 1  # tanh(gamma x.z + coef0)
DISTANCE = 2  # exp(-gamma |x - z|^2)
EXPANDED = 3  # 2^(x.z + h_x + h_z): twice as fast, but it cancels for rows far from the origin.

_LOG2_E = 1 / math.log(2)
MOST_SOURCES = 192  # Their sums stay in the first-level cache,
_SOURCE_CELLS = 2**15  # and their rows in the second.


@jit_unmanaged
def pack(X: Floats, rows: Ints, panels: Floats) -> None:
    """Lay rows side by side: ``panels[p, k, lane] = X[rows[p * width + lane], k]``.

    The last row fills the spare lanes.
    """
    count, n_columns, width = panels.shape
    for p in range(count):
        for lane in range(width):
            at = p * width + lane
            row = np.uint64(rows[at if at < len(rows) else len(rows) - 1])
            for k in range(n_columns):
                panels[p, k, lane] = X[row, k]


@jit_unmanaged
def evaluate(
    form: int,
    gamma: float,
    coef0: float,
    degree: int,
    X: Floats,
    sources: Ints,
    weights: Floats,
    panels: Floats,
    first_panel: int,
    last_panel: int,
    sums: Floats,
    out: Floats,
) -> None:
    """The kernel between ``X[sources]`` and a range of packed rows.

    With no `weights`, row s of `out` gets the values of source s. Otherwise their weighted sum is
    added to row 0, and the values are never stored. `sums` is work space for `MOST_SOURCES` lines.
    """
    number, width = X.dtype.type, panels.shape[2]
    n_columns = X.shape[1] - (form == EXPANDED)
    sweep = 6 * (_SOURCE_CELLS // (6 * n_columns) + 1)
    sweep = sweep if sweep < MOST_SOURCES else MOST_SOURCES
    zero, one, shift = spread(number(0)), spread(number(1)), spread(number(coef0))
    scale = spread(number(-gamma * _LOG2_E if form == DISTANCE else gamma))
    for start in range(0, len(sources), sweep):
        count = sweep if start + sweep < len(sources) else len(sources) - start
        for p in range(first_panel, last_panel):
            # Six sources at a time fill the registers of AVX2. The first stands in for any
            # that are missing.
            for s in range(0, count, 6):
                at, left = start + s, count - s
                i0, i1 = sources[at], sources[at + (left > 1)]
                i2, i3 = sources[at + 2 * (left > 2)], sources[at + 3 * (left > 3)]
                i4, i5 = sources[at + 4 * (left > 4)], sources[at + 5 * (left > 5)]
                a = b = c = d = e = f = zero
                if form == DISTANCE:
                    for k in range(n_columns):
                        z = load(panels, (p, k, 0))
                        u, v, w = z - spread(X[i0, k]), z - spread(X[i1, k]), z - spread(X[i2, k])
                        a, b, c = (
                            multiply_add(u, u, a),
                            multiply_add(v, v, b),
                            multiply_add(w, w, c),
                        )
                    for k in range(n_columns):
                        z = load(panels, (p, k, 0))
                        u, v, w = z - spread(X[i3, k]), z - spread(X[i4, k]), z - spread(X[i5, k])
                        d, e, f = (
                            multiply_add(u, u, d),
                            multiply_add(v, v, e),
                            multiply_add(w, w, f),
                        )
                else:
                    for k in range(n_columns):
                        z = load(panels, (p, k, 0))
                        a = multiply_add(z, spread(X[i0, k]), a)
                        b = multiply_add(z, spread(X[i1, k]), b)
                        c = multiply_add(z, spread(X[i2, k]), c)
                        d = multiply_add(z, spread(X[i3, k]), d)
                        e = multiply_add(z, spread(X[i4, k]), e)
                        f = multiply_add(z, spread(X[i5, k]), f)
                store(sums, (s, 0), a)
                store(sums, (s + 1, 0), b)
                store(sums, (s + 2, 0), c)
                store(sums, (s + 3, 0), d)
                store(sums, (s + 4, 0), e)
                store(sums, (s + 5, 0), f)

            if form == EXPANDED:
                z = load(panels, (p, n_columns, 0))
                for s in range(count):
                    u = z + spread(X[sources[start + s], n_columns])
                    store(sums, (s, 0), exp2(load(sums, (s, 0)) + u))
            else:
                for s in range(count):
                    u = multiply_add(load(sums, (s, 0)), scale, shift)
                    if form == DISTANCE:
                        v = exp2(u)
                    elif form == TANH:  # (1 - v) / (1 + v) for v = exp(-2u), and -1 below -20.
                        v = exp2(larger(spread(number(-20)), u) * spread(number(-2 * _LOG2_E)))
                        v = (one - v) / (one + v)
                    else:
                        v, power = u if degree & 1 else one, degree >> 1
                        while power:
                            u = u * u
                            v, power = v * u if power & 1 else v, power >> 1
                    store(sums, (s, 0), v)

            if len(weights):
                z = zero
                for s in range(count):
                    z = z + load(sums, (s, 0)) * spread(number(weights[start + s]))
                store(out, (0, p * width), load(out, (0, p * width)) + z)
            else:
                for s in range(count):
                    store(out, (start + s, p * width), load(sums, (s, 0)))


@jit_unmanaged
def add_stored(values: Floats, sources: Ints, weights: Floats, targets: Ints, out: Floats) -> None:
    """``out += weights @ values[sources][:, targets]``, with no copy."""
    whole = len(sources) - len(sources) % 4
    for s in range(0, whole, 4):
        i0, i1, i2, i3 = sources[s], sources[s + 1], sources[s + 2], sources[s + 3]
        w0, w1, w2, w3 = weights[s], weights[s + 1], weights[s + 2], weights[s + 3]
        for at in range(len(targets)):
            j = np.uint64(targets[at])
            out[at] += (w0 * values[i0, j] + w1 * values[i1, j]) + (
                w2 * values[i2, j] + w3 * values[i3, j]
            )
    for s in range(whole, len(sources)):
        for at in range(len(targets)):
            out[at] += weights[s] * values[sources[s], targets[at]]


@jit_unmanaged
def copy_stored(values: Floats, sources: Ints, targets: Ints, out: Floats) -> None:
    """``out[:, :len(targets)] = values[sources][:, targets]``, and zeros after."""
    for s in range(len(sources)):
        i = sources[s]
        for at in range(len(targets)):
            out[s, at] = values[i, np.uint64(targets[at])]
        for at in range(len(targets), out.shape[1]):
            out[s, at] = 0.0

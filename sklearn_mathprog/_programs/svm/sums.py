"""What is measured of a dual point, in one compiled pass: a grid search has many tiny problems."""

import math
from typing import NamedTuple

import numpy as np

from ..._jit import jit_unmanaged
from ..._typing import Floats, Ints

_ROUNDING = 1e-12


class Measures(NamedTuple):
    """Of coefficients a and their residuals r.

    `violation` is what ``tol`` limits. `intercept` is the mean residual of the free rows, or else
    the middle of the room that it has. `loss` is ``C sum c hinge``. `extent` bounds the size of
    the terms of `squared_norm`, which is |w|^2. `noise` is the likely rounding error in a support
    vector's residual, with independent errors in its terms.
    """

    violation: float
    intercept: float
    loss: float
    least_margin: float
    squared_norm: float
    alpha_sum: float
    alpha_norm: float
    extent: float
    noise: float


@jit_unmanaged
def measure(
    coef: Floats, residual: Floats, ends: Floats, rows: Ints, size: Floats, error: Floats
) -> tuple[float, float, float, float, float, float, float, float, float]:
    """The fields of `Measures`. Coefficient i lies between 0 and ``ends[i]``."""
    top = room_from = -np.inf
    bottom = room_to = np.inf
    squared_norm = alpha_sum = alpha_squares = terms = term_squares = worst_error = 0.0
    free_sum = n_free = most = 0.0
    for i in range(len(coef)):
        most = abs(coef[i]) if abs(coef[i]) > most else most
    for i in range(len(coef)):
        a, r, end = coef[i], residual[i], ends[i]
        sign, size_of_end = math.copysign(1.0, end), abs(end)
        top = r if ((a < end) | (a < 0)) & (r > top) else top
        bottom = r if ((a > end) | (a > 0)) & (r < bottom) else bottom
        # A row that misses an end by rounding must not pin the intercept.
        near = _ROUNDING * (size_of_end if size_of_end < most else most)
        rises, falls = (a + near < end) | (a < -near), (a - near > end) | (a > near)
        room_from = r if rises & (r > room_from) else room_from
        room_to = r if falls & (r < room_to) else room_to
        if a != 0:
            free_sum, n_free = free_sum + r * (rises & falls), n_free + (rises & falls)
            squared_norm += a * (sign - r)
            alpha_sum, alpha_squares = alpha_sum + a * sign, alpha_squares + a * a
            term = a * sign * size[rows[i]]
            terms, term_squares = terms + term, term_squares + term * term
            worst_error = error[rows[i]] if error[rows[i]] > worst_error else worst_error
    intercept = free_sum / n_free if n_free else (room_from + room_to) / 2
    loss, most_hinge = 0.0, -np.inf
    for i in range(len(coef)):
        hinge = (residual[i] - intercept) * math.copysign(1.0, ends[i])
        loss += hinge * abs(ends[i]) if hinge > 0 else 0.0
        most_hinge = hinge if hinge > most_hinge else most_hinge
    noise, alpha_norm = 4 * worst_error * math.sqrt(term_squares), math.sqrt(alpha_squares)
    return (
        top - bottom,
        intercept,
        loss,
        1 - most_hinge,
        squared_norm,
        alpha_sum,
        alpha_norm,
        terms * terms,
        noise,
    )

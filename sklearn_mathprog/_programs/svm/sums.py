"""What is measured of dual points, in one compiled pass: a grid search has many tiny problems."""

import math
from typing import Any, NamedTuple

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

    The fields are floats, or arrays with an entry for each of several problems.
    """

    violation: Any
    intercept: Any
    loss: Any
    least_margin: Any
    squared_norm: Any
    alpha_sum: Any
    alpha_norm: Any
    extent: Any
    noise: Any

    def meets(self, tol: float) -> Any:
        """Whether the optimality conditions hold, and rounding is too small to fake that."""
        return (self.noise <= tol) & (self.violation <= tol)

    def is_bent(self, semidefinite: bool | None, indefinite: Any) -> Any:
        """Whether the problem cannot count as convex. `indefinite` is what its solver met."""
        negative = (semidefinite is None) & (self.squared_norm < -1e-9 * self.extent)
        return (semidefinite is False) | indefinite | negative

    def norm_and_bound(self, bent: Any) -> tuple[Any, Any]:
        """|w|^2, which only rounding makes negative unless it is `bent`, and the proved bound."""
        squared_norm = self.squared_norm * ((self.squared_norm > 0) | bent)
        bound = self.alpha_sum - squared_norm / 2 - self.noise * self.alpha_norm
        return squared_norm, bound * (1 - bent)


def measure_each(
    coefs: Floats, residuals: Floats, ends: Floats, rows: Ints, size: Floats, error: Floats
) -> Floats:
    """The fields of `Measures`, for a problem in each line.

    A coefficient lies between 0 and its end. A single line of `rows` serves all problems.
    """
    table = np.empty((len(coefs), len(Measures._fields)))
    _measure(coefs, residuals, ends, rows, size, error, table)
    return table


def measure(
    coef: Floats, residual: Floats, ends: Floats, rows: Ints, size: Floats, error: Floats
) -> Measures:
    table = measure_each(coef[None], residual[None], ends[None], rows[None], size, error)
    return Measures(*table[0].tolist())


@jit_unmanaged
def _measure(
    coefs: Floats,
    residuals: Floats,
    all_ends: Floats,
    all_rows: Ints,
    size: Floats,
    error: Floats,
    table: Floats,
) -> None:
    for line in range(len(coefs)):
        coef, residual, ends, out = coefs[line], residuals[line], all_ends[line], table[line]
        rows = all_rows[line if len(all_rows) > 1 else 0]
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
        out[0], out[1], out[2], out[3] = top - bottom, intercept, loss, 1 - most_hinge
        out[4], out[5], out[6] = squared_norm, alpha_sum, math.sqrt(alpha_squares)
        out[7], out[8] = terms * terms, 4 * worst_error * math.sqrt(term_squares)

"""Scores of exactly zero, which only a plane without an intercept can gain from."""

import math
from fractions import Fraction

import numpy as np

from ..._programs.misclass import FewestErrors, Plane

_NEARLY_ZERO = 1e-7
_MOST_COLUMNS = 12
_RESOLUTION = 2**30


def settle_ties(problem: FewestErrors, plane: Plane) -> Plane:
    """A plane that gives exactly 0 to the rows of the first class that `plane` nearly does.

    A tie survives rounding where coefficients are zero, or they and the rows are whole numbers. So
    negligible coefficients go, and the others solve the tied rows in rational arithmetic.
    """
    sizes = np.abs(plane.coef[0]) * problem.scaling.scale
    noise = _NEARLY_ZERO * sizes.max(initial=0.0)
    plane = Plane(plane.coef * (sizes > noise), plane.intercept)
    columns = plane.columns
    tied = np.flatnonzero((problem.y == 0) & (np.abs(problem.margins(plane)) <= noise))
    if not 0 < len(columns) <= _MOST_COLUMNS:
        return plane
    rows = np.unique(problem.dense(tied, columns), axis=0)
    if not rows.any() or len(rows) > 1000 or (rows * 1024 % 1).any():
        return plane
    coef = plane.coef[0, columns]
    whole = _solve(rows.tolist(), np.round(coef / np.abs(coef).max() * _RESOLUTION).tolist())
    settled = np.zeros_like(plane.coef)
    # A power of two changes no digit.
    settled[0, columns] = [value / 2 ** max(map(abs, whole)).bit_length() for value in whole]
    return Plane(np.clip(settled, problem.lower, problem.upper), plane.intercept)


def _solve(rows: list[list[float]], near: list[float]) -> list[int]:
    """Whole numbers with ``rows @ x = 0``, proportional to `near` on the free unknowns."""
    pivots: dict[int, list[Fraction]] = {}
    for given in rows:
        row = [Fraction(value) for value in given]
        for j, pivot in pivots.items():
            row = [a - row[j] * b for a, b in zip(row, pivot, strict=True)]
        j = max(range(len(row)), key=lambda at: abs(row[at]))
        if row[j]:
            pivots[j] = [a / row[j] for a in row]
    x = [Fraction(value) for value in near]
    for j, pivot in reversed(pivots.items()):
        x[j] -= sum(a * b for a, b in zip(pivot, x, strict=True))
    multiple = math.lcm(*(value.denominator for value in x))
    return [int(value * multiple) for value in x]

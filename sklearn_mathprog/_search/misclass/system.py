"""Strict inequalities ``rows @ v > 0``, of which the cheapest are to be given up."""

from dataclasses import dataclass

import numpy as np

from ..._typing import Floats, Ints, Mask

_EPS = np.finfo(float).eps


@dataclass(frozen=True)
class System:
    """Rows of unit length, sorted by class and followed by walls, which must hold.

    The rows of class k are ``starts[k]:starts[k + 1]``, and their violations may cost
    ``allowance[k]``. A `weak` row also holds at 0. Entries are uncertain by `noise`.
    """

    rows: Floats
    cost: Floats
    starts: Ints
    allowance: Floats
    weak: Mask
    noise: float

    @property
    def labels(self) -> Ints:
        """Each row's class. Walls count as one more class."""
        return np.searchsorted(self.starts, np.arange(len(self.rows)), side="right") - 1


@dataclass(frozen=True)
class Frame:
    """Coordinates in which rows point evenly in all directions.

    A count depends neither on the coordinates nor on the lengths of the rows. So medians and unit
    rows come first, and a few outliers cannot squeeze all other rows together. Directions that hold
    nothing but rounding are left out. Coefficients are ``basis @ v``, and ``v = inverse @ coef``.
    """

    center: Floats
    basis: Floats
    inverse: Floats
    noise: float

    @classmethod
    def of(cls, features: Floats, walls: Floats, intercept: bool) -> "Frame":
        """With an `intercept`, the last feature is 1. Walls are signed unit vectors."""
        middle = len(features) // 2
        center = np.sort(features, axis=0)[middle] * intercept
        center[-1] = 0.0
        sizes = np.sort(np.abs(features - center), axis=0)
        typical = (np.count_nonzero(sizes == 0, axis=0) + len(sizes) - 1) // 2 + 1
        scale = sizes[np.minimum(typical, len(sizes) - 1), np.arange(len(center))]
        scale[scale == 0] = 1.0
        rows = np.vstack([unit_rows((features - center) / scale), walls])
        _, values, directions = np.linalg.svd(np.linalg.qr(rows, mode="r"), full_matrices=False)
        # Whole numbers are taken as exact. Other values were rounded at the size of the centre.
        rounded = (features != np.round(features)).any(axis=0) | (np.abs(center) > 2**53)
        noise = 4 * _EPS * (1 + np.max(rounded * np.abs(center) / scale))
        kept = values > max(1e-13, 4 * noise) * values[0]
        values, directions = values[kept], directions[kept]
        return cls(
            center,
            basis=directions.T / values / scale[:, None],
            inverse=values[:, None] * directions * scale,
            noise=noise * values[0] / values[-1] if kept.any() else noise,
        )

    def rows(self, features: Floats, sides: Floats, walls: Floats) -> Floats:
        signed = (features - self.center) * sides[:, None]
        return unit_rows(np.vstack([signed, walls]) @ self.basis)

    def centered(self, coef: Floats) -> Floats:
        """The same scores from centred features."""
        return np.append(coef[:-1], coef[-1] + coef @ self.center)

    def uncentered(self, coef: Floats) -> Floats:
        return np.append(coef[:-1], coef[-1] - coef @ self.center)


def unit_rows(rows: Floats) -> Floats:
    """Rows of length 1, or 0."""
    largest = np.abs(rows).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
    rows = rows / largest  # Squares can overflow.
    return rows / np.sqrt(np.maximum(np.einsum("ij,ij->i", rows, rows), 1e-300))[:, None]

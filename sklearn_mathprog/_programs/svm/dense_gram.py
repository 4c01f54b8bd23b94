"""The kernel matrix of dense rows. Computing a value costs about what reading it would."""

import math
from functools import cached_property, partial

import numpy as np

from ..._crew import Crew
from ..._lanes import LINE_BYTES, aligned_empty
from ..._typing import Floats, Ints
from . import tiles
from .gram import DOUBLE, EPS, Gram, Product
from .kernel import Kernel, squared_norms

_SINGLE = np.dtype(np.float32)
_SINGLE_ACCURACY = 1e-3
_NO_WEIGHTS = np.empty(0)


class DenseGram(Gram):
    """A kernel on the rows of X, and between them and new rows.

    `accuracy` is the error in a value that is harmless. Within it, the faster form of the RBF
    kernel is used.
    """

    def __init__(
        self, kernel: Kernel, X: Floats, accuracy: float, crew: Crew, dtype: np.dtype = DOUBLE
    ) -> None:
        self._kernel, self._given, self.crew, self.dtype = kernel, X, crew, dtype
        self._width = LINE_BYTES // dtype.itemsize
        self.semidefinite, self.size = kernel.semidefinite, kernel.sizes(X)
        self.cost = (1.2 + 0.043 * X.shape[1]) * dtype.itemsize / DOUBLE.itemsize
        self._centre: Floats | None = None
        gamma, coef0 = kernel.gamma, kernel.coef0
        if kernel.name == "rbf":
            self._form, coef0 = self._choose_rbf_form(X, accuracy), 0.0
            gamma = gamma if self._centre is None else math.log(2) / 2
        else:
            self._form = tiles.TANH if kernel.name == "sigmoid" else tiles.POWER
            self.error = EPS * max(kernel.degree, 1) * self.size
        self._X = self._prepared(X)
        self._evaluate = partial(tiles.evaluate, self._form, gamma, coef0, kernel.degree, self._X)

    def _choose_rbf_form(self, X: Floats, accuracy: float) -> int:
        centre = np.ones(len(X)) @ X / len(X)
        spread = self._kernel.gamma * squared_norms(X - centre)
        # Single precision is charged its worst case, since rows are left unchecked on its word.
        unit = 2 * EPS if self.dtype == DOUBLE else 8 * float(np.finfo(self.dtype).eps)
        if unit * (1 + spread.max()) <= accuracy:
            self._centre, self.error = centre, unit * (1 + spread)
            return tiles.EXPANDED
        if self.dtype == DOUBLE:
            self.error = np.full(len(X), EPS)
        else:
            self._centre, self.error = centre, unit * (1 + np.sqrt(spread))
        return tiles.DISTANCE

    def _prepared(self, X: Floats) -> Floats:
        """Rows as `tiles.evaluate` takes them. Centred ones are scaled for 2^(-|x - z|^2 / 2)."""
        if self._centre is None:
            return np.require(X, requirements=["C", "W"])
        scaled = X - self._centre
        scaled *= math.sqrt(2 * self._kernel.gamma / math.log(2))
        out = np.empty((len(X), X.shape[1] + (self._form == tiles.EXPANDED)), self.dtype)
        out[:, : X.shape[1]] = scaled
        if self._form == tiles.EXPANDED:
            out[:, -1] = squared_norms(scaled) / -2
        return out

    @cached_property
    def rough(self) -> Gram | None:  # type: ignore[override]
        if self._kernel.name != "rbf" or self.dtype != DOUBLE:
            return None
        with np.errstate(over="ignore"):
            single = DenseGram(self._kernel, self._given, _SINGLE_ACCURACY, self.crew, _SINGLE)
        return single if single.error.max() <= _SINGLE_ACCURACY else None

    def block(self, rows: Ints) -> Floats:
        return self.values(rows, self._packed(self._X, rows))

    def onto(self, targets: Ints) -> Product:
        return partial(self.product, self._packed(self._X, targets), len(targets))

    def expanded(self, rows: Ints, most_bytes: int) -> Floats | None:
        fits = len(rows) * self._X.shape[1] * self.dtype.itemsize <= most_bytes
        return self._packed(self._X, rows) if fits and self._form == tiles.EXPANDED else None

    def panels(self, X: Floats) -> Floats:
        """New rows, as `values` and `product` take them."""
        return self._packed(self._prepared(X), np.arange(len(X)))

    def values(self, sources: Ints, panels: Floats) -> Floats:
        out = aligned_empty((len(sources), len(panels) * self._width), self.dtype)
        self._run(sources, _NO_WEIGHTS, panels, out)
        return out

    def product(self, panels: Floats, count: int, sources: Ints, weights: Floats) -> Floats:
        out = np.zeros((1, len(panels) * self._width), self.dtype)
        self._run(sources, weights, panels, out)
        return out[0, :count]

    def _run(self, sources: Ints, weights: Floats, panels: Floats, out: Floats) -> None:
        self._in_ranges(
            lambda first, last: self._evaluate(sources, weights, panels, first, last, out),
            len(panels),
            len(sources) * out.shape[1] * self.cost,
        )

    def _packed(self, X: Floats, rows: Ints) -> Floats:
        panels = aligned_empty((-(-len(rows) // self._width), X.shape[1], self._width), self.dtype)
        tiles.pack(X, rows, panels)
        return panels

"""The kernel matrix of the training rows, which is read in blocks and products and seldom whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..._crew import Crew
from ..._lanes import aligned_empty, padded
from ..._typing import Floats, Ints, Matrix
from .kernel import Kernel, dense_column_centres, shifted, squared_norms
from .tiles import add_stored, copy_stored

Product: TypeAlias = Callable[[Ints, Floats], Floats]
"""``(sources, weights) -> weights @ K[sources][:, targets]``, for fixed targets."""

DOUBLE = np.dtype(np.float64)
EPS = float(np.finfo(np.float64).eps)

# Effort is counted in units of about a nanosecond, by formula and never by the clock.
_WORTH_SHARING = 2e5
_LONGEST_TASK = 2e7
_TILE = 1024


class Gram(ABC):
    """A symmetric matrix K over numbered rows.

    Attributes
    ----------
    size, error : arrays with an entry per row
        ``|K[i, j]| <= size[i] * size[j]``, and its rounding is within ``error[i] * size[j]``.
    cost : float
        The effort of one value.
    semidefinite : bool or None
        None where it is only assumed.
    concurrent : bool
        Whether several problems may read it at once.
    rough : Gram or None
        A faster and less accurate stand-in.
    """

    size: Floats
    error: Floats
    cost: float
    semidefinite: bool | None
    crew: Crew
    concurrent = True
    dtype: np.dtype = DOUBLE

    @property
    def rough(self) -> "Gram | None":
        return None

    @abstractmethod
    def block(self, rows: Ints) -> Floats:
        """``K[rows][:, rows]``, with finite columns added up to whole lanes."""

    @abstractmethod
    def onto(self, targets: Ints) -> Product: ...

    def expanded(self, rows: Ints, most_bytes: int) -> Floats | None:
        """The rows packed for the expanded form of the RBF kernel, if K has it and they fit."""
        return None

    def focus(self, rows: Ints, memory: float) -> "Gram":
        """The same matrix, for repeated reading among `rows` alone with `memory` bytes."""
        return self

    def square(self, rows: Ints) -> Floats:
        return self.block(rows)[:, : len(rows)]

    def shared(self, memory: float) -> "Gram":
        """The matrix for many problems to read: stored whole, if it fits and that is faster."""
        count = len(self.size)
        reading = StoredGram.reading_cost(count)
        if count**2 * DOUBLE.itemsize > memory or (self.rough or self).cost <= reading:
            return self
        values = self.block(np.arange(count))
        return StoredGram(values, self.size, self.error, self.semidefinite, self.crew)

    def _empty_block(self, count: int) -> Floats:
        return aligned_empty((count, padded(count, self.dtype)), self.dtype)

    def _in_ranges(self, task: Callable[[int, int], object], count: int, effort: float) -> None:
        """Run ``task(first, last)`` over ``range(count)``, in pieces that Ctrl-C can wait for."""
        if effort < _WORTH_SHARING:
            task(0, count)
            return
        threads = self.crew.idle()
        each = max(effort / (threads * _LONGEST_TASK), min(effort / (threads * _WORTH_SHARING), 3))
        pieces = min(threads * int(each + 1), count)
        self.crew.map(lambda k: task(k * count // pieces, (k + 1) * count // pieces), range(pieces))


class StoredGram(Gram):
    """A matrix in memory."""

    def __init__(
        self, values: Floats, size: Floats, error: Floats, semidefinite: bool | None, crew: Crew
    ) -> None:
        self._values = read_only(values)
        self.size, self.error, self.semidefinite, self.crew = size, error, semidefinite, crew
        self.cost = self.reading_cost(len(size))

    @staticmethod
    def reading_cost(count: int) -> float:
        return 0.9 if count <= 1500 else 1.2  # A small matrix stays in the processor's cache.

    def block(self, rows: Ints) -> Floats:
        out = self._empty_block(len(rows))
        copy_stored(self._values, rows, rows, out)
        return out

    def onto(self, targets: Ints) -> Product:
        def product(sources: Ints, weights: Floats) -> Floats:
            out = np.zeros(len(targets))
            self._in_ranges(
                lambda a, b: add_stored(self._values, sources, weights, targets[a:b], out[a:b]),
                len(targets),
                len(sources) * len(targets) * self.cost,
            )
            return out

        return product

    def shared(self, memory: float) -> Gram:
        return self


class TiledGram(Gram):
    """A matrix whose tiles come from ``values(sources, targets)``, which is slow enough to cache.

    `threads` is how many may call that function at once.
    """

    concurrent = False  # Each problem has a cache of the whole memory budget.

    def __init__(
        self,
        values: Callable[[Ints, Ints], Floats],
        size: Floats,
        error: Floats,
        cost: float,
        semidefinite: bool | None,
        crew: Crew,
        threads: int,
    ) -> None:
        self._values, self._threads = values, threads
        self.size, self.error, self.cost = size, error, cost
        self.semidefinite, self.crew = semidefinite, crew

    def each_tile(
        self, sources: Ints, targets: Ints, use: Callable[[slice, slice, Floats], object]
    ) -> None:
        """Call ``use(down, across, tile)``. One thread has all the tiles of the same `across`."""
        height = int(np.clip(_LONGEST_TASK * 5 / (self.cost * _TILE), 16, _TILE // 2))

        def strip(first: int) -> None:
            across = slice(first, min(first + _TILE, len(targets)))
            for top in range(0, len(sources), height):
                self.crew.check()
                down = slice(top, top + height)
                use(down, across, self._values(sources[down], targets[across]))

        self.crew.map(strip, range(0, len(targets), _TILE), self._threads)

    def block(self, rows: Ints) -> Floats:
        out = self._empty_block(len(rows))
        out[:, len(rows) :] = 0.0
        self.each_tile(rows, rows, lambda down, across, tile: np.copyto(out[down, across], tile))
        return out

    def onto(self, targets: Ints) -> Product:
        def product(sources: Ints, weights: Floats) -> Floats:
            out = np.zeros(len(targets))

            def add(down: slice, across: slice, tile: Floats) -> None:
                out[across] += weights[down] @ tile

            self.each_tile(sources, targets, add)
            return out

        return product

    def focus(self, rows: Ints, memory: float) -> Gram:
        return _CachedRows(self, rows) if len(rows) ** 2 * DOUBLE.itemsize <= memory else self


class _CachedRows(Gram):
    """Part of a `TiledGram`, each row of which is computed on first use and then kept."""

    def __init__(self, source: TiledGram, rows: Ints) -> None:
        self._source, self._rows = source, rows
        self.size, self.error, self.cost = source.size, source.error, source.cost
        self.semidefinite, self.crew = source.semidefinite, source.crew
        self._place = np.empty(len(source.size), dtype=np.int64)
        self._place[rows] = np.arange(len(rows))
        self._known = np.zeros(len(rows), dtype=bool)
        self._values = np.empty((len(rows), len(rows)))
        self._stored = StoredGram(self._values, self.size[rows], self.error[rows], None, self.crew)

    def _fetched(self, sources: Ints) -> Ints:
        places = self._place[sources]
        missing = places[~self._known[places]]

        def keep(down: slice, across: slice, tile: Floats) -> None:
            self._values[missing[down], across] = tile

        if len(missing):
            self._source.each_tile(self._rows[missing], self._rows, keep)
            self._known[missing] = True
        return places

    def block(self, rows: Ints) -> Floats:
        return self._stored.block(self._fetched(rows))

    def onto(self, targets: Ints) -> Product:
        product = self._stored.onto(self._place[targets])
        return lambda sources, weights: product(self._fetched(sources), weights)


class FormulaGram(TiledGram):
    """A kernel's formula through matrix products, for sparse rows."""

    def __init__(self, kernel: Kernel, X: Matrix, crew: Crew) -> None:
        if kernel.name == "rbf":
            X = shifted(X, dense_column_centres(X))
        size = kernel.sizes(X)
        spread = 1 + kernel.gamma * squared_norms(X) if kernel.name == "rbf" else size
        stored = X.nnz if sparse.issparse(X) else X.size / 40
        super().__init__(
            lambda sources, targets: kernel.matrix(X[sources], X[targets]),
            size,
            EPS * max(kernel.degree, 1) * spread,
            15 + stored / X.shape[0] / 2,
            kernel.semidefinite,
            crew,
            threads=8,
        )


class LinearGram(FormulaGram):
    """``X @ X.T`` less the `centres` of the columns, which change only the intercept.

    Its products go through the weight vector, and need no kernel values.
    """

    def __init__(self, X: Matrix, crew: Crew) -> None:
        self.X, self.centres = X, dense_column_centres(X)
        self._X = shifted(X, self.centres)
        super().__init__(Kernel("linear"), self._X, crew)

    def plane(self, rows: Ints, coef: Floats) -> Floats:
        return coef @ self._X[rows]

    def shared(self, memory: float) -> Gram:
        return self

    def onto(self, targets: Ints) -> Product:
        rows = self._X[targets]
        return lambda sources, weights: rows @ self.plane(sources, weights)


def read_only(values: Floats) -> Floats:
    """A view with one compiled signature for arrays and for memory maps."""
    view = values.view()
    view.flags.writeable = False
    return view

"""The best subsets found at each size, and what is proved about the rest."""

import bisect
import math
from dataclasses import dataclass

import numpy as np

from ..._certificate import GAP_FLOOR
from ..._typing import Floats
from .design import Design
from .fits import Fit, Subset, fit_subset

ABOVE_ALL = 2.0
"""No subset has this value, since the empty one has at most 1."""


@dataclass(frozen=True)
class Criterion:
    """``n log(value) + price * columns``, which is AIC or BIC up to a constant."""

    n: float
    price: float

    def score(self, value: float, n_columns: int) -> float:
        return self.n * math.log(max(value, GAP_FLOOR)) + self.price * n_columns

    def value_to_beat(self, score: float, n_columns: int) -> float:
        """A subset of so many columns scores below `score` only with a value below this."""
        value = math.exp(min((score - self.price * n_columns) / self.n, 1.0))
        return value if value > GAP_FLOOR else 0.0


class Ledger:
    """Incumbents and bounds for the `sizes`, which do not count the forced groups.

    With ``n_best == 1`` the pool of a size holds the best subset of at most that size, and
    otherwise the best ones of exactly that size. No subset that is missing from ``pools[size]`` has
    a value below both ``bounds[size]`` and the pool's last. A `criterion` needs ``n_best == 1``.
    """

    def __init__(
        self,
        design: Design,
        sizes: range,
        tol: float,
        n_best: int = 1,
        criterion: Criterion | None = None,
    ) -> None:
        self.design, self.sizes, self.n_best = design, sizes, n_best
        self._tol, self._criterion = tol, criterion
        self.pools: dict[int, list[tuple[float, Subset]]] = {size: [] for size in sizes}
        self.bounds = np.zeros(sizes.stop)
        self._last = np.full(sizes.stop, ABOVE_ALL)
        self._scores = np.full(sizes.stop, np.inf)
        optional = np.delete(np.bincount(design.group), design.forced)
        self._n_optional = len(optional)
        self._fewest_columns = np.concatenate([[0], np.sort(optional).cumsum()]).tolist()

    def offer(self, subset: Subset) -> Fit:
        """Fit a subset, and keep it wherever it is among the best."""
        fit = fit_subset(self.design, subset)
        n_columns = sum(len(self.design.members[group]) for group in subset)
        largest = self.sizes[-1] if self.n_best == 1 else min(len(subset), self.sizes[-1])
        for size in range(max(len(subset), self.sizes[0]), largest + 1):
            pool = self.pools[size]
            if fit.value < self._last[size] and all(subset != known for _, known in pool):
                bisect.insort(pool, (fit.value, subset))
                del pool[self.n_best :]
                if self._criterion is not None:
                    self._scores[size] = self._criterion.score(fit.value, n_columns)
                if len(pool) in (self.n_best, math.comb(self._n_optional, size)):
                    self._last[size] = pool[-1][0]
        return fit

    def best(self, size: int) -> tuple[float, Subset]:
        """The incumbent and its value: of a smaller size, if this one has none yet."""
        return next(self.pools[at][0] for at in range(size, -1, -1) if self.pools[at])

    def last_value(self, size: int) -> float:
        """The value that a subset must beat to enter the pool."""
        return float(self._last[size])

    def winner(self) -> int:
        """The size that the criterion now prefers, or without one the largest."""
        return self.sizes[-1] if self._criterion is None else int(self._scores.argmin())

    def cutoffs(self) -> Floats:
        """For each size, the bound that settles it.

        Half of the tolerance is used here, and the other half is left for rounding.
        """
        cutoffs = self._last * (1 - min(self._tol, 1.0) / 2) - GAP_FLOOR / 2
        cutoffs[: self.sizes[0]] = 0.0
        if self._criterion is not None:
            winner = self.winner()
            score = float(self._scores[winner])
            for size in self.sizes:
                if size != winner:
                    to_beat = self._criterion.value_to_beat(score, self._fewest_columns[size])
                    cutoffs[size] = min(cutoffs[size], to_beat)
        return cutoffs

    def is_unsettled(self, size: int) -> bool:
        return bool(self.bounds[size] < self.cutoffs()[size])

    def unsettled(self) -> list[int]:
        """The sizes that need more search, the most urgent first."""
        sizes = np.flatnonzero(self.bounds < self.cutoffs()).tolist()
        if self._criterion is not None and (winner := self.winner()) in sizes:
            sizes.remove(winner)
            sizes.insert(0, winner)
        return sizes

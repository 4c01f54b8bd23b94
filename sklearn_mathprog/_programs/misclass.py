"""The fewest weighted errors of a plane, problem (7)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._certificate import GAP_FLOOR
from .._typing import Floats, Ints, Mask, Matrix
from .scaling import Scaling

_NEAR_TIE = 1e-12


class Plane(NamedTuple):
    """One score for two classes, and otherwise a score for each class."""

    coef: Floats
    intercept: Floats

    def scores(self, X: Matrix) -> Floats:
        """A column for each class. The first of two classes scores 0, and so wins a tie."""
        scores = X @ self.coef.T + self.intercept
        return np.hstack([np.zeros_like(scores), scores]) if len(self.coef) == 1 else scores

    def on(self, columns: Ints) -> "Plane":
        return Plane(self.coef[:, columns], self.intercept)

    @property
    def columns(self) -> Ints:
        """The columns in use."""
        return np.flatnonzero(self.coef.any(axis=0))


class Merit(NamedTuple):
    """What planes are ordered by: first the errors beyond the allowances, then all errors."""

    shortfall: float
    errors: float


@dataclass(frozen=True, eq=False)
class FewestErrors:
    """Minimise ``sum(cost * (predicted != y))`` over planes, in the units of X.

    The coefficients lie between `lower` and `upper`, which are 0 or infinite, and use columns of at
    most `max_groups` of the `groups`. The errors of a class may cost at most its `allowance`.
    """

    X: Matrix
    y: Ints
    cost: Floats
    weight: Floats
    scaling: Scaling
    fit_intercept: bool
    lower: Floats
    upper: Floats
    groups: Ints
    max_groups: int
    allowance: Floats

    @property
    def n_classes(self) -> int:
        return len(self.allowance)

    @property
    def n_scores(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @cached_property
    def usable(self) -> Ints:
        """The columns that can change a prediction."""
        return np.flatnonzero(
            self.scaling.varies & (self.lower < self.upper) & (self.max_groups > 0)
        )

    @cached_property
    def usable_groups(self) -> Ints:
        return np.unique(self.groups[self.usable])

    @property
    def is_capped(self) -> bool:
        return self.max_groups < len(self.usable_groups)

    @cached_property
    def signs(self) -> Floats:
        """1 where a coefficient may not be negative, -1 where it may not be positive, else 0."""
        return (self.lower == 0).astype(float) - (self.upper == 0)

    @cached_property
    def class_costs(self) -> Floats:
        return np.bincount(self.y, self.cost, self.n_classes)

    @property
    def baseline(self) -> float:
        """The errors of the best constant model."""
        return float(np.sort(self.class_costs)[:-1].sum())

    @cached_property
    def rounding(self) -> float:
        """Counts that differ by no more than this are equal."""
        return GAP_FLOOR * self.baseline

    @cached_property
    def unavoidable(self) -> Floats:
        """Each row's share of the errors that equal rows with different labels must make.

        Equal rows are neighbours in the canonical order.
        """
        unequal = self.X[1:] != self.X[:-1]
        new = np.diff(unequal.indptr) > 0 if sparse.issparse(unequal) else unequal.any(axis=1)
        firsts = np.flatnonzero(np.append(True, new))
        lost = np.add.reduceat(self.cost, firsts) - np.maximum.reduceat(self.cost, firsts)
        sizes = np.diff(firsts, append=len(self.y))
        return np.repeat(lost / sizes, sizes)

    def columns_of(self, groups: Sequence[int] | Ints) -> Ints:
        return self.usable[np.isin(self.groups[self.usable], groups)]

    def dense(self, rows: Ints, columns: Ints) -> Floats:
        if sparse.issparse(self.X):
            return self.X[rows][:, columns].toarray()
        return self.X[np.ix_(rows, columns)]

    def on_rows(self, rows: Ints | Mask | slice) -> "FewestErrors":
        parts = {name: getattr(self, name)[rows] for name in ("X", "y", "cost", "weight")}
        return replace(self, **parts)

    def sample(self, size: int) -> "FewestErrors":
        """The problem on about `size` rows, with every class at its total cost."""
        if len(self.y) <= size:
            return self
        share = size / len(self.y)
        members = (np.flatnonzero(self.y == k) for k in range(self.n_classes))
        least = size // (2 * self.n_classes) + 1
        # Rows are in the order of a hash, so the first ones are a random sample.
        rows = np.sort(np.concatenate([m[: max(int(share * len(m)), least)] for m in members]))
        part = self.on_rows(rows)
        shrinkage = part.class_costs[part.y] / self.class_costs[part.y]
        return replace(part, cost=part.cost / shrinkage)

    def projected(self, columns: Ints) -> "FewestErrors":
        """The problem on these columns alone, with the rows that become equal merged."""
        X = self.dense(np.arange(len(self.y)), columns)
        order = np.lexsort([self.y, *X.T])
        new = np.append(True, np.diff(X[order], axis=0).any(axis=1))
        # Equal rows gather at the first of them, so the order stays random.
        gathered = np.minimum.reduceat(order, np.flatnonzero(new))[np.cumsum(new) - 1]
        again = np.argsort(gathered, kind="stable")
        order = order[again]
        firsts = np.flatnonzero(new[again] | (np.diff(self.y[order], prepend=0) != 0))
        return replace(
            self,
            X=X[order[firsts]],
            y=self.y[order[firsts]],
            cost=np.add.reduceat(self.cost[order], firsts),
            weight=np.add.reduceat(self.weight[order], firsts),
            scaling=Scaling(*(part[columns] for part in vars(self.scaling).values())),
            lower=self.lower[columns],
            upper=self.upper[columns],
            groups=self.groups[columns],
        )

    def embedded(self, plane: Plane, columns: Ints) -> Plane:
        """A plane on some `columns` as a plane on all."""
        coef = np.zeros((self.n_scores, self.X.shape[1]))
        coef[:, columns] = plane.coef
        return Plane(coef, plane.intercept)

    def constant(self, label: int = 0) -> Plane:
        """The plane that always predicts `label`. Without an intercept that is the first class."""
        intercept = np.where(np.arange(self.n_classes) == label, 1.0, -1.0)[-self.n_scores :]
        return Plane(np.zeros((self.n_scores, self.X.shape[1])), intercept * self.fit_intercept)

    def wrong(self, plane: Plane) -> Mask:
        return plane.scores(self.X).argmax(axis=1) != self.y

    def margins(self, plane: Plane) -> Floats:
        """By how much each row's own class leads the best other."""
        scores, own = plane.scores(self.X), (np.arange(len(self.y)), self.y)
        lead = scores[own]
        scores[own] = -np.inf
        return lead - scores.max(axis=1)

    def normalised(self, plane: Plane) -> Plane:
        """The same predictions from margins of mean size 1."""
        sizes = np.abs(self.margins(plane))
        mean = np.average(sizes, weights=self.weight) or 1.0
        if sizes.min() <= _NEAR_TIE * mean:  # Only a power of two is sure to keep that row's side.
            mean = 2 ** np.round(np.log2(mean))
        scaled = Plane(plane.coef / mean, plane.intercept / mean)
        return scaled if self.merit(scaled) <= self.merit(plane) else plane

    def merit(self, plane: Plane) -> Merit:
        errors = np.bincount(self.y, self.cost * self.wrong(plane), self.n_classes)
        return Merit(float(np.maximum(errors - self.allowance, 0.0).sum()), float(errors.sum()))

    def terms(self, X: Matrix) -> tuple[Matrix, Matrix, Ints, Ints]:
        """``score_own - score_rival`` for every row of X and every other class.

        It returns the matrices on the flattened coefficients and on the intercepts, and each term's
        row and rival.
        """
        rows, rivals = np.nonzero(self.y[:, None] != np.arange(self.n_classes))
        classes = sparse.eye_array(self.n_classes, format="csr")[:, -self.n_scores :]
        on_intercept = classes[self.y[rows]] - classes[rivals]
        repeated = sparse.csr_array(X)[rows]
        blocks = [repeated.multiply(on_intercept[:, [k]].toarray()) for k in range(self.n_scores)]
        return sparse.hstack(blocks, format="csr"), on_intercept, rows, rivals

    @property
    def terms_bytes(self) -> float:
        """About what a solver needs for a program that is made of `terms`."""
        stored = self.X.nnz if sparse.issparse(self.X) else self.X.size
        return 80.0 * (stored + 4 * len(self.y)) * (self.n_classes - 1) * min(self.n_scores, 2)

    def standardised(self) -> tuple[Matrix, Scaling]:
        """Rows of unit spread, and their scaling. Sparse rows are not centred."""
        if not sparse.issparse(self.X):
            return self.scaling.apply(self.X), self.scaling
        scaling = replace(self.scaling, center=np.zeros_like(self.scaling.center))
        return self.X @ sparse.diags_array(scaling.varies / scaling.scale), scaling

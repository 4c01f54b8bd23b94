"""The fewest weighted errors of a plane, problem (7), and its MILP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._certificate import GAP_FLOOR
from .._typing import Floats, Ints, Mask, Matrix
from .builder import ProgramBuilder, numbered
from .program import Program
from .scaling import Scaling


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


@dataclass(frozen=True, eq=False)
class ErrorMilp:
    """(7) over the planes with ``|w|_inf <= 1`` on standardised features.

    ::

        minimise    sum_i c_i wrong_i
        subject to  score_own(x_i) - score_rival(x_i) >= margin - M_i wrong_i
                    |w_j| <= use_group(j),  sum_g use_g <= max_groups
                    sum of c_i wrong_i over a class <= its allowance

    Without an intercept a tie cannot be moved away, so the class that wins it needs no margin.
    """

    program: Program
    coef: Ints
    intercept: Ints
    wrong: Ints
    used: Ints

    @classmethod
    def of(
        cls, problem: FewestErrors, margin: float, names: Sequence[str], labels: Sequence[object]
    ) -> "ErrorMilp":
        """`names` name the columns and `labels` the rows."""
        builder = ProgramBuilder()
        scores = [""] if problem.n_scores == 1 else numbered("", range(problem.n_scores))
        reach = np.zeros(len(names))
        reach[problem.usable] = 1 / problem.scaling.scale[problem.usable]
        coef = builder.variables(
            [f"w{score}_{name}" for score in scores for name in names],
            lower=np.tile(np.maximum(problem.lower, -reach), len(scores)),
            upper=np.tile(np.minimum(problem.upper, reach), len(scores)),
        )
        free = np.inf if problem.fit_intercept else 0.0
        intercept = builder.variables([f"intercept{s}" for s in scores], lower=-free, upper=free)
        wrong = builder.variables(
            numbered("wrong", labels), cost=problem.cost, lower=0.0, upper=1.0, integer=True
        )
        on_coef, on_intercept, rows, rivals = problem.terms(problem.X)
        needed = margin * (problem.fit_intercept | (rivals < problem.y[rows]))
        big_m = needed + _largest_deficit(problem, reach, margin)[rows]
        excuse = sparse.csr_array((big_m, (np.arange(len(rows)), rows)))
        builder.rows((on_coef, coef), (on_intercept, intercept), (excuse, wrong), lower=needed)
        for k in np.flatnonzero(problem.allowance < problem.class_costs):
            own = problem.y == k
            builder.rows((problem.cost[None, own], wrong[own]), upper=problem.allowance[k])
        coef = coef.reshape(len(scores), -1)
        used = _cap_groups(builder, problem, coef, names)
        return cls(builder.build(), coef, intercept, wrong, used)

    def point(self, problem: FewestErrors, plane: Plane) -> Floats | None:
        """The plane as a feasible point, with the rows that it does not clear counted as wrong."""
        program = self.program
        size = np.abs(plane.coef * problem.scaling.scale).max() or 1.0
        x = np.zeros(len(program.costs))
        x[self.coef], x[self.intercept] = plane.coef / size, plane.intercept / size
        if problem.is_capped:
            x[self.used] = np.isin(problem.usable_groups, problem.groups[plane.columns])
        missed = (program.rows @ x < program.row_lower)[: len(problem.y) * (problem.n_classes - 1)]
        x[self.wrong] = missed.reshape(len(problem.y), -1).any(axis=1)
        values = program.rows @ x
        within = (program.row_lower - 1e-9 <= values) & (values <= program.row_upper + 1e-9)
        return x if within.all() else None

    def decode(self, problem: FewestErrors, x: Floats) -> tuple[Plane, Mask]:
        """The plane of a solution, and the rows that it gives up."""
        coef = np.clip(x[self.coef], problem.lower, problem.upper)
        if problem.is_capped:
            coef *= np.isin(problem.groups, problem.usable_groups[x[self.used] > 0.5])
        return Plane(coef, x[self.intercept]), x[self.wrong] > 0.5


def _largest_deficit(problem: FewestErrors, reach: Floats, margin: float) -> Floats:
    """How far a row's own score can trail a rival's, at some optimum.

    Moving a threshold beyond all rows changes nothing. With several classes, a gap between the
    sorted intercepts that no row can bridge may be closed until it is just that wide.
    """
    center, X = problem.scaling.center, problem.X
    if sparse.issparse(X):
        shift = np.abs(X.data - center[X.indices]) - np.abs(center[X.indices])
        sizes = sparse.csr_array((shift, X.indices, X.indptr), X.shape) @ reach
        sizes += np.abs(center) @ reach
    else:
        sizes = np.abs(X - center) @ reach
    sizes *= min(problem.n_scores, 2)
    return sizes + problem.fit_intercept * (problem.n_classes - 1) * (sizes.max() + margin)


def _cap_groups(
    builder: ProgramBuilder, problem: FewestErrors, coef: Ints, names: Sequence[str]
) -> Ints:
    """Add a switch for each usable group, named after its first column."""
    if not problem.is_capped:
        return np.empty(0, dtype=np.intp)
    columns = problem.usable
    _, first, group = np.unique(problem.groups[columns], return_index=True, return_inverse=True)
    labels = [names[j] for j in columns[first]]
    used = builder.variables(numbered("use", labels), lower=0.0, upper=1.0, integer=True)
    for score in coef:
        for sign in (1.0, -1.0):
            size = sign * problem.scaling.scale[columns]
            builder.rows((size, score[columns]), (-1.0, used[group]), upper=0.0)
    builder.rows((np.ones((1, len(used))), used), upper=problem.max_groups)
    return used

"""The training problems of the linear models, in the user's units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._typing import Floats, Ints, Mask, Matrix
from ..builder import ProgramBuilder, numbered
from ..program import Program
from .designs import ContestDesign

Constraints = tuple[Matrix, Floats, Floats]
"""Sparse rows and their ends: ``low <= rows @ w <= high``."""


@dataclass(frozen=True)
class Prior:
    """What is asked of the coefficients w.

    That is the penalty ``l1 |w|_1 + ridge |w|_2^2 / 2``, the bounds, the constraints, and
    ``|w|_1 <= l1_budget``.
    """

    l1: float
    ridge: float
    lower: Floats
    upper: Floats
    constraints: Constraints | None
    l1_budget: float | None

    @classmethod
    def of(
        cls,
        n_features: int,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        lower: Floats | None = None,
        upper: Floats | None = None,
        constraints: Constraints | None = None,
        l1_budget: float | None = None,
    ) -> "Prior":
        lower = np.full(n_features, -np.inf) if lower is None else lower
        upper = np.full(n_features, np.inf) if upper is None else upper
        return cls(
            float(alpha) * float(l1_ratio),
            float(alpha) * (1 - float(l1_ratio)),
            lower,
            upper,
            constraints if constraints is not None and len(constraints[1]) else None,
            None if l1_budget is None else float(l1_budget),
        )

    @property
    def is_penalised(self) -> bool:
        return self.l1 > 0 or self.ridge > 0

    @cached_property
    def is_restricted(self) -> bool:
        bounded = bool(np.isfinite([self.lower, self.upper]).any())
        return bounded or self.constraints is not None or self.l1_budget is not None

    @property
    def is_cone(self) -> bool:
        """Whether every positive multiple of an allowed w is allowed."""
        ends = np.concatenate([self.lower, self.upper, *(self.constraints or ())[1:]])
        return self.l1_budget is None and bool((np.isinf(ends) | (ends == 0)).all())

    def constrained(self) -> Mask:
        """Which features appear in a constraint."""
        appears = np.zeros(len(self.lower), dtype=bool)
        if self.constraints is not None:
            appears[self.constraints[0].indices] = True
        return appears

    def penalty(self, coef: Floats) -> float:
        l1 = self.l1 * np.abs(coef).sum()
        return float(l1 + (self.ridge * np.vdot(coef, coef) / 2 if self.ridge else 0.0))

    def add_to(self, builder: ProgramBuilder, names: list[str], n_scores: int = 1) -> Ints:
        """Add the coefficients with all that is asked of them, and return their positions."""
        lower, upper = np.tile(self.lower, n_scores), np.tile(self.upper, n_scores)
        w = builder.variables(numbered("w", names), lower=lower, upper=upper)
        builder.quadratic(self.ridge, w)
        if self.l1 or self.l1_budget is not None:
            size = builder.variables(numbered("abs", names), cost=self.l1, lower=0.0)
            builder.rows((1.0, size), (-1.0, w), lower=0.0)
            builder.rows((1.0, size), (1.0, w), lower=0.0)
            if self.l1_budget is not None:
                builder.rows((np.ones((1, len(w))), size), upper=self.l1_budget)
        if self.constraints is not None:
            rows, low, high = self.constraints
            builder.rows((rows, w), lower=low, upper=high)
        return w


@dataclass(frozen=True)
class HingeModel:
    """``share @ hinge + penalty(w)``, where the shares sum to 1.

    With two classes, a row's hinge is ``max(0, 1 - t (x w + b + offset))``. With more, it is the
    sum over the other classes of ``max(0, 1 - (own score - their score))``.
    """

    X: Matrix
    y: Ints
    share: Floats
    n_classes: int
    prior: Prior
    fit_intercept: bool
    offset: Floats | float = 0.0

    @property
    def n_scores(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @cached_property
    def sign(self) -> Floats:
        return 2.0 * self.y - 1.0

    @cached_property
    def baseline(self) -> float:
        """The objective of equal scores, or of always naming the heaviest class if that is less."""
        tie = self.n_classes - 1.0
        if not self.fit_intercept:
            return tie
        lighter = np.sort(np.bincount(self.y, self.share))[:-1].sum()
        return min(tie, self.n_classes * float(lighter))

    def margins(self, coef: Floats, intercept: Floats) -> Floats:
        """A column for each rival. With several classes, a row's own class has infinity."""
        if self.n_classes == 2:
            return (self.sign * (self.X @ coef[0] + intercept[0] + self.offset))[:, None]
        scores = self.X @ coef.T + intercept
        own = np.arange(len(scores)), self.y
        margins = scores[own][:, None] - scores
        margins[own] = np.inf
        return margins

    def objective(self, coef: Floats, intercept: Floats) -> float:
        hinge = np.maximum(1 - self.margins(coef, intercept), 0.0)
        return float((self.share @ hinge).sum()) + self.prior.penalty(coef)

    def program(self, features: list[str], labels: list[str], row_numbers: Ints) -> Program:
        builder = ProgramBuilder()
        if self.n_classes == 2:
            w = self.prior.add_to(builder, features)
            intercepts, slacks = ["intercept"], numbered("slack", row_numbers)
            margins, signs = sparse.diags_array(self.sign) @ self.X, self.sign[:, None]
            share, needed = self.share, 1 - self.sign * self.offset
        else:
            names = [f"{label}_{feature}" for label in labels for feature in features]
            w = self.prior.add_to(builder, names, self.n_classes)
            contests = ContestDesign.of(self.X, self.y, self.n_classes)
            rivals = zip(row_numbers[contests.row], contests.rival, strict=True)
            intercepts = numbered("intercept", labels)
            slacks = [f"slack_{row}_{labels[rival]}" for row, rival in rivals]
            ones = np.ones((len(self.y), 1))
            margins = contests.explicit()
            signs = ContestDesign.of(ones, self.y, self.n_classes).explicit()
            share, needed = self.share[contests.row], np.ones(len(slacks))
        terms = [(margins, w)]
        if self.fit_intercept:
            b = builder.variables(intercepts)
            terms.append((signs, b))
            if self.n_classes > 2:
                builder.rows((np.ones((1, len(b))), b), lower=0.0, upper=0.0)
        slack = builder.variables(slacks, cost=share, lower=0.0)
        builder.rows(*terms, (1.0, slack), lower=needed)
        return builder.build()


@dataclass(frozen=True)
class TubeModel:
    """``share @ L(max(0, |y - X w - b| - tau)) + penalty(w)``, where the shares sum to 1.

    ``L(e)`` is ``e^2 / 2`` if `squared`, else e.
    """

    X: Matrix
    y: Floats
    share: Floats
    squared: bool
    prior: Prior
    fit_intercept: bool

    def objective(self, coef: Floats, intercept: float, tau: float) -> float:
        excess = np.maximum(np.abs(self.y - (self.X @ coef + intercept)) - tau, 0.0)
        loss = self.share @ (excess * excess / 2 if self.squared else excess)
        return float(loss) + self.prior.penalty(coef)

    def program(self, tau: float, features: list[str], row_numbers: Ints) -> Program:
        builder = ProgramBuilder()
        terms = [(self.X, self.prior.add_to(builder, features))]
        if self.fit_intercept:
            terms.append((np.ones((len(self.y), 1)), builder.variables(["intercept"])))
        for name, sign in ("above", 1.0), ("below", -1.0):
            cost = 0.0 if self.squared else self.share
            excess = builder.variables(numbered(name, row_numbers), cost=cost, lower=0.0)
            builder.quadratic(self.share if self.squared else 0.0, excess)
            terms.append((sign, excess))
        builder.rows(*terms, lower=self.y - tau, upper=self.y + tau)
        return builder.build()

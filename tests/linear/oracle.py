"""Random problems, and their textbook programs solved with no code of the package."""

from dataclasses import dataclass

import numpy as np
import osqp
from hypothesis import settings
from scipy import sparse
from scipy.optimize import LinearConstraint, linprog

from sklearn_mathprog import RobustLPClassifier, TolerantRegressor

few_examples = settings(max_examples=settings().max_examples // 3)


@dataclass
class Case:
    estimator: object
    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray


def random_columns(rng, n_rows, n_columns):
    """Gaussian or integer columns, some rare, constant or copied, in all manner of units."""
    X = rng.normal(size=(n_rows, n_columns))
    if rng.random() < 0.3:
        X += 2 * rng.normal(size=(n_rows, 1))
    if rng.random() < 0.25:
        X = X.round()
    for j in range(n_columns):
        kind = rng.random()
        if kind < 0.1:
            X[:, j] = rng.random(n_rows) < 2 / n_rows
        elif kind < 0.13:
            X[:, j] = rng.integers(3)
        elif kind < 0.18:
            X[:, j] = X[:, rng.integers(n_columns)] * rng.choice([1, -3])
    units = 10 ** rng.uniform(-3, 3, n_columns) if rng.random() < 0.4 else np.ones(n_columns)
    return X, units


def random_options(rng, units, restricted):
    options = {"fit_intercept": bool(rng.random() < 0.8)}
    if rng.random() < 0.6:
        options |= {"alpha": 10 ** rng.uniform(-6, 0), "l1_ratio": rng.choice([0.0, 0.5, 1.0])}
    inside = rng.normal(size=len(units)) * rng.integers(2) / units
    if restricted and rng.random() < 0.35:
        reach = rng.choice([0.0, 0.3, np.inf], (2, len(units)), p=[0.25, 0.25, 0.5]) / units
        options["bounds"] = inside - reach[0], inside + reach[1]
    if restricted and rng.random() < 0.25:
        rows = rng.integers(-1, 2, (rng.integers(1, 4), len(units))) * units
        reach = rng.choice([0.0, 0.5, np.inf], (2, len(rows)))
        options["constraints"] = LinearConstraint(
            rows, rows @ inside - reach[0], rows @ inside + reach[1]
        )
    return options, inside


def random_shape(rng):
    if rng.random() < 0.15:
        return rng.integers(4, 20), rng.integers(20, 80)
    return rng.integers(6, 120), rng.integers(1, 10)


def random_weight(rng, n_rows):
    kind = rng.integers(3)
    return [np.ones(n_rows), rng.integers(1, 4, n_rows), 10 ** rng.uniform(-2, 2, n_rows)][kind]


def classifier_case(seed, shape=None):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = shape or random_shape(rng)
    n_classes = rng.choice([2, 2, 2, 3, 4])
    X, units = random_columns(rng, n_rows, n_columns)
    scores = X @ rng.normal(size=(n_columns, n_classes))
    scores += rng.choice([0, 0.3, 3]) * rng.normal(size=scores.shape)
    scores[:, 0] -= rng.choice([0, 0, 6])
    y = scores.argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    options, _ = random_options(rng, units, n_classes == 2)
    estimator = RobustLPClassifier(class_weight=rng.choice(["balanced", None]), **options)
    return Case(estimator, X * units, y, random_weight(rng, n_rows))


def regressor_case(seed, shape=None):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = shape or random_shape(rng)
    X, units = random_columns(rng, n_rows, n_columns)
    y = X @ rng.normal(size=n_columns) + rng.choice([0, 0.1, 1]) * rng.standard_t(3, n_rows) + 2
    if rng.random() < 0.2:
        y = y.round()
    options, inside = random_options(rng, units, True)
    if rng.random() < 0.2:
        options["l1_budget"] = np.abs(inside).sum() + rng.choice([0.1, 1]) * np.median(1 / units)
    tau = ["auto", 0.0, 0.2, 1.0, 3.0][rng.integers(5)]
    estimator = TolerantRegressor(tau=tau, loss=rng.choice(["squared", "absolute"]), **options)
    return Case(estimator, X * units, y, random_weight(rng, n_rows))


def hinge_rows(case):
    """The loss as ``cost @ max(0, target - rows @ [w, b])``."""
    X, y, cost = case.X, case.y, case.weight.astype(float)
    n_classes = y.max() + 1
    if case.estimator.class_weight == "balanced":
        cost = cost / np.bincount(y, cost)[y]
    cost = cost / cost.sum()
    if n_classes == 2:
        return (2 * y - 1)[:, None] * np.c_[X, np.ones(len(y))], np.ones(len(y)), cost, 1
    pairs = [(i, j) for i in range(len(y)) for j in range(n_classes) if j != y[i]]
    signs = [np.eye(n_classes)[y[i]] - np.eye(n_classes)[j] for i, j in pairs]
    rows = [np.r_[np.kron(s, X[i]), s] for (i, _), s in zip(pairs, signs, strict=True)]
    return np.array(rows), np.ones(len(rows)), cost[[i for i, _ in pairs]], n_classes


def tube_rows(case):
    rows, tau = np.c_[case.X, np.ones(len(case.y))], case.estimator.tau_
    cost = np.tile(case.weight / case.weight.sum(), 2)
    return np.r_[rows, -rows], np.r_[case.y - tau, -case.y - tau], cost, 1


class Textbook:
    """The primal program of a fitted case, on the variables w, b, |w| and the slacks."""

    def __init__(self, case):
        self.model = case.estimator
        is_classifier = isinstance(self.model, RobustLPClassifier)
        parts = hinge_rows(case) if is_classifier else tube_rows(case)
        self.rows, self.target, self.cost, n_scores = parts
        self.size = self.rows.shape[1] - n_scores
        self.squared = getattr(self.model, "loss", "") == "squared"
        self.l1 = self.model.alpha * self.model.l1_ratio
        self.ridge = self.model.alpha - self.l1
        self.is_lp = not (self.squared or self.ridge)
        reach = np.inf if self.model.fit_intercept else 0.0
        low, high = self.model.bounds or (-np.inf, np.inf)
        self.lower = np.r_[np.broadcast_to(low, self.size), [-reach] * n_scores]
        self.upper = np.r_[np.broadcast_to(high, self.size), [reach] * n_scores]
        self.fitted = np.r_[self.model.coef_.ravel(), self.model.intercept_]

    def objective(self, point):
        excess, w = np.maximum(self.target - self.rows @ point, 0), point[: self.size]
        loss = self.cost @ (excess**2 / 2 if self.squared else excess)
        return loss + self.l1 * np.abs(w).sum() + self.ridge * w @ w / 2

    def violation(self, point):
        """The largest relative miss of a constraint or of the budget."""
        w, misses = point[: self.size], [0.0]
        if (constraint := self.model.constraints) is not None:
            values, size = constraint.A @ w, np.abs(constraint.A) @ np.abs(w) + 1
            misses += [*(constraint.lb - values) / size, *(values - constraint.ub) / size]
        if getattr(self.model, "l1_budget", None):
            misses.append(np.abs(w).sum() / self.model.l1_budget - 1)
        return max(misses)

    def solve(self):
        """A point by HiGHS or OSQP, within the bounds. None if the solver gives up."""
        (count, width), size = self.rows.shape, self.size
        pick, eye = np.eye(size, width), np.eye(size)
        blocks = [[self.rows, None, sparse.eye(count)], [pick, eye, None], [-pick, eye, None]]
        low, high = [self.target, np.zeros(2 * size)], [np.full(count + 2 * size, np.inf)]
        if (constraint := self.model.constraints) is not None:
            blocks.append([constraint.A @ pick, None, None])
            low, high = [*low, constraint.lb], [*high, constraint.ub]
        if getattr(self.model, "l1_budget", None):
            blocks.append([None, np.ones((1, size)), None])
            low, high = [*low, [-np.inf]], [*high, [self.model.l1_budget]]
        blocks = [[None if b is None else sparse.coo_array(b) for b in line] for line in blocks]
        matrix = sparse.vstack([sparse.bmat(blocks), sparse.eye(width + size + count)], "csr")
        low = np.concatenate([*low, self.lower, np.zeros(size + count)])
        high = np.concatenate([*high, self.upper, np.full(size + count, np.inf)])
        costs = np.r_[np.zeros(width), np.full(size, self.l1), self.cost * (not self.squared)]
        squares = np.r_[self.ridge * pick.sum(axis=0), np.zeros(size), self.cost * self.squared]
        x = general_solution(squares, costs, matrix, low, high)
        return None if x is None else x[:width].clip(self.lower, self.upper)


def general_solution(squares, costs, matrix, low, high):
    """Minimise ``costs @ x + squares @ x^2 / 2`` subject to ``low <= matrix @ x <= high``."""
    if not squares.any():
        ends = np.r_[high, -low]
        rows = sparse.vstack([matrix, -matrix], "csr")[np.isfinite(ends)]
        return linprog(costs, rows, ends[np.isfinite(ends)], bounds=(None, None)).x
    solver = osqp.OSQP(algebra="builtin")
    matrices = [sparse.csc_matrix(part) for part in (sparse.diags(squares), matrix)]
    for part in matrices:
        part.indices, part.indptr = part.indices.astype(np.int32), part.indptr.astype(np.int32)
    settings = {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 5000, "adaptive_rho_interval": 50}
    solver.setup(matrices[0], costs, matrices[1], low, high, verbose=False, **settings)
    x = solver.solve(raise_error=False).x
    return x if np.abs(x).max() < 1e9 else None


def assert_certified(case, *, against_oracle=True):
    """The fit is feasible, reports its true objective, and no other solver does better."""
    model = case.estimator.fit(case.X, case.y, case.weight)
    textbook, certificate = Textbook(case), model.certificate_
    floor = 1e-11 * max(textbook.objective(0 * textbook.fitted), 1)
    assert certificate.status == "optimal"
    assert ((textbook.lower <= textbook.fitted) & (textbook.fitted <= textbook.upper)).all()
    assert textbook.violation(textbook.fitted) <= 1e-9
    np.testing.assert_allclose(
        textbook.objective(textbook.fitted), certificate.objective, 1e-9, floor
    )
    point = textbook.solve() if against_oracle else None
    if point is not None and textbook.violation(point) <= 1e-11:
        assert certificate.bound <= textbook.objective(point) * (1 + 1e-9) + floor
    return textbook

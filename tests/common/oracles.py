"""Each documented objective written out again, and an optimum from code that is not ours.

``objective(model, X, y, c)`` reads the fitted attributes. ``rival(model, X, y, c)`` is the
objective of a model found by Clarabel or by brute force, so no valid bound is above it. Here y is
a position among the classes, and c is the sample weight times the class weight.
"""

from itertools import combinations

import clarabel
import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels


def minimise_hinges(A, b, cost, *, squared=False, l1=0.0, hessian=None):
    """The z that minimises cost @ max(0, b - A z) (or half its square) + l1 @ |z| + z H z / 2."""
    m, n = A.shape
    hessian = np.zeros((n, n)) if hessian is None else hessian
    P = sparse.block_diag([hessian, sparse.diags_array(cost * squared), np.zeros((n, n))])
    q = np.r_[np.zeros(n), cost * (not squared), np.broadcast_to(l1, n) + 1e-13]
    eye, slack = sparse.eye_array(n), sparse.eye_array(m)
    G = sparse.block_array(
        [[-A, -slack, None], [None, -slack, None], [eye, None, -eye], [-eye, None, -eye]]
    )
    h = np.r_[-b, np.zeros(m + 2 * n)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    cone = [clarabel.NonnegativeConeT(len(h))]
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix(sparse.triu(P)), q, sparse.csc_matrix(G), h, cone, settings
    )
    return np.array(solver.solve().x[:n])


def penalty(model, w):
    return model.alpha * (
        model.l1_ratio * np.abs(w).sum() + (1 - model.l1_ratio) / 2 * np.sum(w**2)
    )


def penalty_terms(model, is_weight):
    ridge = model.alpha * (1 - model.l1_ratio) * is_weight
    return {"l1": model.alpha * model.l1_ratio * is_weight, "hessian": np.diag(ridge)}


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def mean_hinge(scores, y, c):
    if scores.shape[1] == 1:
        return np.average(np.maximum(0, 1 - (2 * y - 1) * scores[:, 0]), weights=c)
    own = scores[np.arange(len(y)), y]
    return np.average(np.maximum(0, 1 - own[:, None] + scores).sum(axis=1) - 1, weights=c)


def halfspaces(X):
    """Every way that a line splits points with small whole coordinates in one or two columns."""
    steps = np.arange(-8, 9)
    directions = np.stack(np.meshgrid(*[steps] * X.shape[1]), -1).reshape(-1, X.shape[1])
    heights = directions @ X.T
    sides = heights[:, None, :] >= heights[:, :, None]
    return np.unique(np.vstack([sides.reshape(-1, len(X)), np.zeros(len(X), bool)]), axis=0)


class RobustLPClassifier:
    @staticmethod
    def objective(model, X, y, c):
        return mean_hinge(X @ model.coef_.T + model.intercept_, y, c) + penalty(model, model.coef_)

    @staticmethod
    def rival(model, X, y, c):
        k, Z = len(model.coef_), with_ones(X)
        if k == 1:
            A, cost = (2 * y - 1)[:, None] * Z, c
        else:
            pairs = [(i, j) for i in range(len(y)) for j in range(k) if j != y[i]]
            A = np.array([np.kron(np.eye(k)[y[i]] - np.eye(k)[j], Z[i]) for i, j in pairs])
            cost = np.repeat(c, k - 1)
        is_weight = np.tile(np.r_[np.ones(X.shape[1]), 0], k)
        z = minimise_hinges(A, np.ones(len(A)), cost / c.sum(), **penalty_terms(model, is_weight))
        planes = z.reshape(k, -1)
        return mean_hinge(Z @ planes.T, y, c) + penalty(model, planes[:, :-1])


class TolerantRegressor:
    @staticmethod
    def value(model, w, residuals, c):
        excess = np.maximum(0, np.abs(residuals) - model.tau_)
        return np.average(
            excess**2 / 2 if model.loss == "squared" else excess, weights=c
        ) + penalty(model, w)

    @classmethod
    def objective(cls, model, X, y, c):
        return cls.value(model, model.coef_, y - X @ model.coef_ - model.intercept_, c)

    @classmethod
    def rival(cls, model, X, y, c):
        Z = with_ones(X)
        z = minimise_hinges(
            np.vstack([Z, -Z]),
            np.r_[y, -y] - model.tau_,
            np.tile(c / c.sum(), 2),
            squared=model.loss == "squared",
            **penalty_terms(model, np.r_[np.ones(X.shape[1]), 0]),
        )
        return cls.value(model, z[:-1], y - Z @ z, c)


class KernelSVM:
    """For two classes and a numeric gamma."""

    @staticmethod
    def kernel(model, X):
        options = {"gamma": model.gamma, "degree": model.degree, "coef0": model.coef0}
        return pairwise_kernels(X, metric=model.kernel, filter_params=True, **options)

    @classmethod
    def objective(cls, model, X, y, c):
        if model.kernel == "linear":
            norm, scores = np.sum(model.coef_**2), X @ model.coef_[0]
        else:
            scores = cls.kernel(model, X)[:, model.support_] @ model.dual_coef_[0]
            norm = scores[model.support_] @ model.dual_coef_[0]
        return norm / 2 + model.C * c.sum() * mean_hinge(scores[:, None] + model.intercept_, y, c)

    @classmethod
    def rival(cls, model, X, y, c):
        values, vectors = np.linalg.eigh(cls.kernel(model, X))
        Z = with_ones(vectors * np.sqrt(np.maximum(values, 0)))
        hessian = np.diag(np.r_[np.ones(len(y)), 0])
        z = minimise_hinges((2 * y - 1)[:, None] * Z, np.ones(len(y)), model.C * c, hessian=hessian)
        return z[:-1] @ z[:-1] / 2 + model.C * c.sum() * mean_hinge(Z @ z[:, None], y, c)


class BestSubsetRegressor:
    @staticmethod
    def objective(model, X, y, c):
        assert np.count_nonzero(model.coef_) <= model.k_
        residuals = y - X @ model.coef_ - model.intercept_
        return c @ residuals**2 + model.alpha * model.coef_ @ model.coef_

    @staticmethod
    def rival(model, X, y, c):
        def value(columns):
            ridge = np.sqrt(model.alpha) * np.eye(len(columns), len(columns) + 1)
            A = np.vstack([np.sqrt(c)[:, None] * with_ones(X[:, columns]), ridge])
            b = np.r_[np.sqrt(c) * y, np.zeros(len(columns))]
            return np.sum((A @ np.linalg.lstsq(A, b, rcond=1e-10)[0] - b) ** 2)

        return min(map(value, combinations(range(X.shape[1]), min(model.k_, X.shape[1]))))


class MisclassMinimizer:
    """The rival is for two classes and the data of `halfspaces`."""

    @staticmethod
    def objective(model, X, y, c):
        scores = X @ model.coef_.T + model.intercept_
        return c @ ((scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)) != y)

    @staticmethod
    def rival(model, X, y, c):
        return np.min((halfspaces(X) != y) @ c)


class LTUNetwork:
    """The rival is the best single unit at ``alpha=0``, for the same data."""

    @staticmethod
    def objective(model, X, y, c):
        codes = X @ model.coefs_[0] + model.intercepts_[0] > 0
        outputs = codes @ model.coefs_[1] + model.intercepts_[1]
        return mean_hinge(outputs, y, c) + model.alpha * np.abs(model.coefs_[1]).sum()

    @staticmethod
    def rival(model, X, y, c):
        # Each side outputs +1 or -1, and a wrong row's hinge is 2.
        constant = 2 * min(c @ y, c @ (1 - y)) / c.sum()
        return min(
            constant, 2 * MisclassMinimizer.rival(model, X, y, c) / c.sum() + 2 * model.alpha
        )

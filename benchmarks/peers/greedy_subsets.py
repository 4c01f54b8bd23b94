"""Subsets without proof, from abess and from orthogonal matching pursuit."""

import numpy as np
from sklearn.linear_model import LinearRegression, OrthogonalMatchingPursuit
from sklearn.preprocessing import scale

from ..harness import optional_peer


def abess_rss(X: np.ndarray, y: np.ndarray, k: int) -> float:
    if (abess := optional_peer("abess", "abess")) is None:
        return np.nan
    return _refitted_rss(X, y, abess.LinearRegression(support_size=[k]).fit(X, y).coef_)


def pursuit_rss(X: np.ndarray, y: np.ndarray, k: int) -> float:
    return _refitted_rss(X, y, OrthogonalMatchingPursuit(n_nonzero_coefs=k).fit(scale(X), y).coef_)


def _refitted_rss(X: np.ndarray, y: np.ndarray, coef: np.ndarray) -> float:
    chosen = X[:, np.flatnonzero(coef)]
    return float(np.sum((y - LinearRegression().fit(chosen, y).predict(chosen)) ** 2))

"""OKRidge: branch and bound for ridge regression on k features."""

import contextlib
import gc
import io
import time

import numpy as np

from ..harness import optional_peer


def okridge_proof(
    X: np.ndarray, y: np.ndarray, k: int, alpha: float, seconds: float
) -> tuple[float, float, float]:
    """The time that it took, its objective and its bound, or NaN without OKRidge."""
    if (tree := optional_peer("okridge.tree", "okridge")) is None:
        return np.nan, np.nan, np.nan
    X, y = X - X.mean(axis=0), y - y.mean()
    gc.freeze()  # It collects garbage at every node, and should not pay for our modules.
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        # Its own default gap of 1e-4 is far looser than ours. Its values leave out y @ y.
        search = tree.BNBTree(X, y, lambda2=alpha)
        value, _, _, bound, _ = search.solve(k, gap_tol=1e-4, time_limit=seconds)
    return time.perf_counter() - start, float(value + y @ y), max(float(bound + y @ y), 0.0)

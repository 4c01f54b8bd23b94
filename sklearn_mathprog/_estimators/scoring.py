"""Scoring the folds of the cross-validated regressors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._typing import Floats, Matrix

NO_SCORE = (
    "No fold of cv gave a score. Each needs positive sample_weight on both sides, and "
    "enough validation rows for scoring."
)


def held_out_score(
    scorer: Callable[..., float], fitted: Any, X: Matrix, y: Floats, weight: Floats | None
) -> float:
    """A row of weight zero counts as deleted, also for a scorer that takes a maximum or median."""
    if weight is None:
        return scorer(fitted, X, y)
    kept = np.flatnonzero(weight)
    return scorer(fitted, X[kept], y[kept], sample_weight=weight[kept])

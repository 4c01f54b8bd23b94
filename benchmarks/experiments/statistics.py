"""Comparing two models on the same folds."""

import numpy as np
from scipy import stats


def corrected_p_value(these: np.ndarray, those: np.ndarray) -> float:
    """Two-sided paired t-test on k folds, with Nadeau and Bengio's correction.

    Training sets overlap, so the variance of the mean is ``(1/k + test rows / training rows) s^2``.
    """
    differences = np.asarray(these) - np.asarray(those)
    k = len(differences)
    variance = (1 / k + 1 / (k - 1)) * differences.var(ddof=1)
    if variance == 0:
        return float(not differences.any())
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), k - 1))

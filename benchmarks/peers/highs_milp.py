"""HiGHS on the fewest-errors MILP, with its own defaults and no start."""

import tempfile
from pathlib import Path

import highspy
import numpy as np

from sklearn_mathprog import MisclassMinimizer


def milp_errors(X: np.ndarray, y: np.ndarray, seconds: float) -> tuple[float, float, float]:
    """The recounted errors of its best plane for two classes, its bound, and the time it took."""
    Z = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1.0)
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("time_limit", seconds)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "errors.mps"
        MisclassMinimizer().formulate(Z, y).write(path)
        highs.readModel(str(path))
    highs.run()
    point, d = np.array(highs.getSolution().col_value), X.shape[1]
    errors = np.sum((Z @ point[:d] + point[d] > 0) != (y == np.unique(y)[1]))
    return float(errors), highs.getInfo().mip_dual_bound, highs.getRunTime()

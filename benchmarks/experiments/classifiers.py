"""Every classifier and method beside scikit-learn's, by tenfold cross-validation.

All get the same folds, standardised features, default parameters and no class weights. p is the
corrected paired t-test against logistic regression.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_mathprog import KernelSVM, LTUNetwork, MisclassMinimizer, RobustLPClassifier

from ..harness import Row, Source, main, timed
from .statistics import corrected_p_value

TIME_LIMIT = 1.0
MODELS = {
    "LogisticRegression": LogisticRegression(max_iter=1000),
    "majority class": DummyClassifier(),
    "SVC": SVC(),
    "MLPClassifier((8,))": MLPClassifier((8,), max_iter=1000, random_state=0),
    "RobustLPClassifier": RobustLPClassifier(class_weight=None),
    "KernelSVM": KernelSVM(),
    **{
        f"{kind.__name__}, {method}": kind(method=method, time_limit=TIME_LIMIT)
        for kind, methods in [
            (MisclassMinimizer, ["search", "hybrid", "parametric", "exact"]),
            (LTUNetwork, ["anneal", "tree", "bilinear", "exact"]),
        ]
        for method in methods
    },
}


def one_fold(model: Any, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Row:
    X = StandardScaler().fit(X[train]).transform(X)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seconds, model = timed(lambda: clone(model).fit(X[train], y[train]), seconds=0)
    return {
        "training %": 100 * model.score(X[train], y[train]),
        "test %": 100 * model.score(X[test], y[test]),
        "seconds a fit": seconds,
        "fits at a limit": any(one.category is ConvergenceWarning for one in caught),
    }


def compile_for(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    """An untimed fit on three rows of each class."""
    few = np.concatenate([np.flatnonzero(y == label)[:3] for label in np.unique(y)])
    one_fold(model, X, y, few, few)


def tenfold(source: Source) -> Iterator[Row]:
    rows = []
    for name, X, y in source.every(classification=True):
        folds = list(StratifiedKFold(10, shuffle=True, random_state=0).split(X, y))
        results = {}
        for label, model in MODELS.items():
            try:
                compile_for(model, X, y)
                result = results[label] = pd.DataFrame([one_fold(model, X, y, *f) for f in folds])
            except ValueError as refusal:
                print(f"Skipping {label} on {name}: {refusal}")
                continue
            logistic = results["LogisticRegression"]["test %"]
            rows.append(
                {
                    "data": name,
                    "model": label,
                    **result.mean().to_dict(),
                    "fits at a limit": int(result["fits at a limit"].sum()),
                    "points over logistic": (result["test %"] - logistic).mean(),
                    "p": corrected_p_value(result["test %"], logistic),
                }
            )
            yield rows[-1]
    for label, own in pd.DataFrame(rows).groupby("model", sort=False):
        clear = own["points over logistic"][own["p"] < 0.05]
        yield {
            "model": label,
            "sets": len(own),
            **own[["training %", "test %", "points over logistic", "seconds a fit"]]
            .mean()
            .to_dict(),
            "fits at a limit": own["fits at a limit"].sum(),
            "better / worse at p < 0.05": f"{(clear > 0).sum()} / {(clear < 0).sum()}",
        }


if __name__ == "__main__":
    main(__doc__, {"tenfold": tenfold})

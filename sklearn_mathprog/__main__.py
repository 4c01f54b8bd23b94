"""``python -m sklearn_mathprog``: every estimator under a tenfold grid search, on real data."""

import argparse
import time
from dataclasses import dataclass
from typing import Any

from joblib import Parallel, cpu_count, delayed
from sklearn import datasets
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from . import (
    BestSubsetRegressor,
    KernelSVM,
    LTUNetwork,
    MisclassMinimizer,
    RobustLPClassifier,
    TolerantRegressor,
)

FOLDS = 10


@dataclass(frozen=True)
class Search:
    data: str
    model: Any
    parameter: str
    values: list[Any]


def comparisons() -> list[tuple[Search, Search]]:
    """Each estimator beside a baseline. No model weights the classes."""
    logistic = Search("breast_cancer", LogisticRegression(), "C", [0.1, 1, 10])
    mlp = MLPClassifier((8,), solver="lbfgs", max_iter=1000, random_state=0)
    lp = RobustLPClassifier(class_weight=None)
    return [
        (Search("breast_cancer", lp, "alpha", [0.001, 0.003, 0.01]), logistic),
        (Search("breast_cancer", MisclassMinimizer(), "method", ["search", "hybrid"]), logistic),
        (
            Search("digits", KernelSVM(), "C", [1, 10]),
            Search("digits", SVC(), "C", [1, 10]),
        ),
        (
            Search("breast_cancer", LTUNetwork(), "n_hidden", [2, 8]),
            Search("breast_cancer", mlp, "alpha", [1, 10]),
        ),
        (
            Search("diabetes", TolerantRegressor(), "tau", [0, 20, 40]),
            Search("diabetes", Ridge(), "alpha", [0.1, 1, 10]),
        ),
        (
            Search("diabetes", BestSubsetRegressor(), "k", [3, 6, 9]),
            Search("diabetes", Lasso(), "alpha", [0.1, 1, 3]),
        ),
    ]


def run(search: Search) -> list[str]:
    """The search's line of the table."""
    X, y = getattr(datasets, f"load_{search.data}")(return_X_y=True)
    splitter = KFold if search.data == "diabetes" else StratifiedKFold
    grid = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("model", search.model)]),
        {f"model__{search.parameter}": search.values},
        cv=splitter(FOLDS, shuffle=True, random_state=0),
        error_score="raise",
    )
    start = time.perf_counter()
    grid.fit(X, y)
    seconds = time.perf_counter() - start
    certificate = getattr(grid.best_estimator_[-1], "certificate_", None)
    return [
        type(search.model).__name__,
        search.data,
        f"{search.parameter}={search.values[grid.best_index_]}",
        f"{grid.best_score_:.3f}",
        f"{grid.cv_results_['std_test_score'][grid.best_index_]:.3f}",
        f"{seconds:.1f}",
        f"{grid.refit_time_ * 1000:.1f}",
        "-" if certificate is None else f"{certificate.status}, gap {certificate.gap:.1g}",
    ]


def main() -> None:
    argparse.ArgumentParser(prog="python -m sklearn_mathprog", description=__doc__).parse_args()
    searches = [search for pair in comparisons() for search in pair]
    print(f"Running {len(searches)} tenfold grid searches. A first run also compiles.", flush=True)
    table = [["model", "data", "best", "score", "spread", "search s", "refit ms", "certificate"]]
    workers = Parallel(min(cpu_count(), 4), return_as="generator", batch_size=1, pre_dispatch="all")
    for line in workers(delayed(run)(search) for search in searches):
        print(f"  {len(table):2}/{len(searches)} {line[0]} on {line[1]}", flush=True)
        table.append(line)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for number, line in enumerate(table):
        cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        print("\n" * (number % 2 or number == 0) + "  ".join(cells).rstrip())
    print(
        "\nscore: mean accuracy, or R^2 on diabetes, of the best setting over the same ten folds."
        "\nspread: its standard deviation. search s includes any compiling."
        "\ncertificate: 'optimal' is proved; 'feasible' is a finished heuristic, with no proof."
    )


if __name__ == "__main__":
    main()

"""KernelSVM with C and gamma chosen by cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from ..._budget import Budget
from ..._certificate import Certificate
from ..._programs.program import Program
from ..._programs.svm.gram import Gram
from ..._programs.svm.pairs import Machines, pair_problems
from ..._search.one_against_one import NOT_REACHED, predictions, shared_with_rest, solve_folds
from ..._solvers.svm.settings import Settings
from ..._threads import Crew
from ..._typing import Data, Floats, Ints
from ..base import whole_fit
from ..inputs import read_sample_weight
from ..parameters import check_int, check_real
from ..scoring import NO_SCORE
from .base import BaseKernelSVM
from .kernel_svm import KernelSVM
from .training import Training, take

_FOLDS_TIME_SHARE = 0.8
_MOST_FOLDS_AT_ONCE = 20
_BYTES_PER_COEFFICIENT = 64  # With its residual, its ends and the copies that a check makes.


@dataclass(frozen=True)
class _Fold:
    """A fold is a weighting of the whole data set, so all folds read one kernel matrix."""

    number: int
    given_weight: Floats
    weight: Floats
    class_weight: Floats
    cost: Floats
    test: Ints


class KernelSVMCV(BaseKernelSVM):
    """``KernelSVM`` at the C and gamma of the best cross-validated score.

    For each pair of classes it minimises ``|w|^2 / 2 + C sum_i c_i max(0, 1 - t_i f(x_i))``. The
    folds share the kernel matrix of each gamma, and each C starts from the solution of the last.

    Parameters
    ----------
    Cs : int or array-like, default=5
        Finite values of C, or their number, evenly spaced in the logarithm from 0.1 to 1000.
    gammas : int or array-like, default=5
        Values of gamma, or their number, evenly spaced in the logarithm from 1/16 to 16 times
        ``"scale"``. A list may hold ``"scale"`` and ``"auto"``, which are taken from all rows.
        Kernels that have no gamma ignore it.
    cv : int, splitter or iterable of splits, default=5
        A number gives stratified folds.
    scoring : str, callable or None, default=None
        None is accuracy. Scores are weighted by ``sample_weight``.
    kernel, degree, coef0, shrinking, probability, tol, cache_size, class_weight, max_iter
        As for ``KernelSVM``.
    decision_function_shape, break_ties, solver, random_state, verbose
        As for ``KernelSVM``.
    time_limit : float or None, default=None
        Seconds for the whole fit. The folds may use four fifths of them.

    Attributes
    ----------
    C_, gamma_ : float
        The choice. Ties go to the smaller C, and then to the smaller gamma. ``gamma_`` is NaN for
        a kernel that has none.
    Cs_ : ndarray of shape (n_Cs,)
    gammas_ : ndarray of shape (n_gammas,)
        Distinct, and in increasing order.
    cv_scores_ : ndarray of shape (n_Cs, n_gammas, n_folds)
        Higher is better. NaN where a fold has no weight on one side, or was not reached in time.
    certificate_ : Certificate
        Of the final fit on all rows, as are the other attributes of ``KernelSVM``, which this
        estimator has too.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_mathprog import KernelSVMCV
    >>> X, y = make_moons(300, noise=0.1, random_state=0)
    >>> model = KernelSVMCV(Cs=[1, 10], gammas=[0.01, 3]).fit(X, y)
    >>> model.gamma_, model.cv_scores_.shape
    (3.0, (2, 2, 5))
    """

    def __init__(
        self,
        *,
        Cs: Any = 5,
        gammas: Any = 5,
        cv: Any = 5,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        solver: str = "auto",
        time_limit: float | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.solver = solver
        self.time_limit = time_limit
        self.random_state = random_state
        self.verbose = verbose

    @whole_fit
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Choose C and gamma, and fit all rows with them."""
        budget = self._start_budget()
        self._check_parameters()
        training = Training.read(self, X, y, sample_weight)
        self.Cs_, gammas = _read_Cs(self.Cs), _read_gammas(self.gammas, training)
        self.gammas_ = gammas if training.uses_gamma else np.array([np.nan])
        with Crew() as crew:
            settings = self._settings(budget, crew)
            search = _Search(self, training, sample_weight, settings)
            self.cv_scores_ = np.stack([search.scores(gamma) for gamma in gammas], axis=1)
            c, g = _best(self.cv_scores_, search.cut_short)
            self.C_, self.gamma_ = float(self.Cs_[c]), float(self.gammas_[g])
            inner = self._fit_at(training, self.C_, float(gammas[g]), settings)
        self._conclude(self.certificate_, budget, self._advice(), search.certificates + inner)
        return self

    def formulate(self, X: Data, y: Data, sample_weight: Data = None) -> Program:
        """The dual QP of the final fit. It runs the cross-validation to learn C and gamma."""
        fitted = clone(self).fit(X, y, sample_weight)
        return self._at(fitted.C_, fitted._gamma).formulate(X, y, sample_weight)

    def _at(self, C: float, gamma: float) -> KernelSVM:
        own = ("Cs", "gammas", "cv", "scoring")
        shared = {name: value for name, value in self.get_params(False).items() if name not in own}
        return KernelSVM(C=C, gamma=gamma, **shared)


class _Search:
    """The folds of one fit, and their scores."""

    def __init__(
        self, owner: KernelSVMCV, training: Training, sample_weight: Data, settings: Settings
    ) -> None:
        self._owner, self._training, self._progress = owner, training, settings.budget
        self._weighted = sample_weight is not None
        self._weight = read_sample_weight(sample_weight, len(training.labels))
        self._settings = replace(
            settings, budget=Budget(_FOLDS_TIME_SHARE * settings.budget.remaining())
        )
        plain = owner.scoring is None or (
            isinstance(owner.scoring, str) and owner.scoring == "accuracy"
        )
        self._scorer = None if plain else check_scoring(owner, owner.scoring)
        splitter = check_cv(owner.cv, training.labels, classifier=True)
        self._splits = list(splitter.split(training.given, training.labels))
        self._Cs: list[float] = owner.Cs_.tolist()
        rows = training.rows
        self._pairs = pair_problems(rows.y, rows.cost, len(rows.classes), self._Cs[-1])
        self.certificates: list[Certificate] = []
        self.cut_short = False

    def scores(self, gamma: float) -> Floats:
        """The score of each C in each fold."""
        scores, settings = np.full((len(self._Cs), len(self._splits)), np.nan), self._settings
        if self._is_late():
            return scores
        gram = self._owner._gram(self._training, self._Cs, gamma, settings.crew)
        gram, settings = shared_with_rest(gram, settings)
        for folds in self._batches():
            costs = np.array([fold.cost for fold in folds])
            solved = solve_folds(gram, self._pairs, costs, self._Cs, settings)
            models = Machines.of_each_line(solved) if solved else []
            del solved
            for at, fold in enumerate(folds):
                if not self._is_late():
                    path = models[at :: len(folds)]
                    scores[:, fold.number] = self._scores(gram, fold, gamma, path)
        return scores

    def _is_late(self) -> bool:
        if not self.cut_short and self._settings.budget.expired():
            self.cut_short = True
            self.certificates.append(NOT_REACHED)
        return self.cut_short

    def _batches(self) -> Iterator[list[_Fold]]:
        """As many folds at a time as a quarter of the memory has room for."""
        coefficients = len(self._Cs) * len(self._pairs.rows)
        room = self._settings.memory / 4 / (_BYTES_PER_COEFFICIENT * coefficients)
        size = min(max(int(room), 2), _MOST_FOLDS_AT_ONCE)
        numbers = range(len(self._splits))
        for first in numbers[::size]:
            if self._is_late():
                return
            if batch := [fold for at in numbers[first : first + size] for fold in self._fold(at)]:
                yield batch

    def _fold(self, number: int) -> list[_Fold]:
        """The fold, unless one of its sides has no weight."""
        rows, positions = self._training.rows, np.arange(len(self._weight))
        train, test = (positions[side] for side in self._splits[number])
        test = test[self._weight[test] > 0]
        given = rows.given_weight * np.bincount(train, minlength=len(positions))
        used = given.nonzero()[0]
        if not (len(used) and len(test)):
            return []
        weight = np.bincount(rows.place[used], given[used], len(rows.y))
        factors = rows.class_weight
        if isinstance(self._owner.class_weight, str):
            totals = np.bincount(rows.y[rows.place[used]], given[used], len(factors))
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        return [_Fold(number, given, weight, factors, weight * factors[rows.y], test)]

    def _scores(self, gram: Gram, fold: _Fold, gamma: float, models: Sequence[Machines]) -> Floats:
        """The score of the fold's model at each C."""
        for C, model in zip(self._Cs, models, strict=True):
            self.certificates.append(last := model.certificate)
            stage = f"C {C:.3g}, gamma {gamma:.3g}, fold {fold.number + 1}"
            self._progress.report(stage, last.objective, last.bound)
        rows, weight = self._training.rows, self._weight[fold.test]
        places = rows.place[fold.test]
        if self._scorer or self._owner.kernel == "linear" or (places < 0).any():
            each = zip(self._Cs, models, strict=True)
            return np.array([self._score(gram, fold, C, gamma, model) for C, model in each])
        classes = predictions(gram, self._pairs, models, rows.y, places, self._owner.break_ties)
        return (classes == rows.y[places]) @ weight / weight.sum()

    def _score(self, gram: Gram, fold: _Fold, C: float, gamma: float, machines: Machines) -> float:
        """By way of a whole estimator, which is what a scorer takes."""
        if self._is_late():
            return np.nan
        training, model = self._training, self._owner._at(C, gamma)
        model._keep(training, fold.given_weight, fold.class_weight, gamma, self._pairs, machines)
        if hasattr(self._owner, "n_features_in_"):
            model.n_features_in_ = self._owner.n_features_in_
        if hasattr(self._owner, "feature_names_in_") and callable(model.kernel):
            model.feature_names_in_ = self._owner.feature_names_in_
        X, y = take(training.given, fold.test), training.labels[fold.test]
        weight = self._weight[fold.test]
        if self._scorer is None:
            return float(weight @ (model.predict(X) == y) / weight.sum())
        if model.probability:
            pairs = pair_problems(training.rows.y, fold.cost, len(model.classes_), C)
            self.certificates += model._calibrate(
                gram, pairs, training, fold.weight, self._settings
            )
        return self._scorer(model, X, y, **({"sample_weight": weight} if self._weighted else {}))


def _read_grid(
    name: str, grid: Any, spaced: Callable[[int], Floats], number: Callable[[Any], float]
) -> Floats:
    if isinstance(grid, Integral):
        check_int(name, grid, 1)
        return spaced(int(grid))
    if isinstance(grid, str) or not np.iterable(grid) or not (values := list(grid)):
        raise ValueError(f"{name} must be a count, or a list of at least one value; got {grid!r}.")
    return np.unique([number(value) for value in values])


def _read_Cs(Cs: Any) -> Floats:
    def number(C: Any) -> float:
        check_real("Each of Cs", C, open_low=True)
        return float(C)

    return _read_grid("Cs", Cs, lambda n: np.logspace(-1, 3, n) if n > 1 else np.ones(1), number)


def _read_gammas(gammas: Any, training: Training) -> Floats:
    def spaced(count: int) -> Floats:
        return training.gamma("scale") * 16 ** (np.linspace(-1, 1, count) * (count > 1))

    def number(gamma: Any) -> float:
        check_real("Each of gammas", gamma, also=["scale", "auto"])
        return training.gamma(gamma)

    values = _read_grid("gammas", gammas, spaced, number)
    return values if training.uses_gamma else np.ones(1)


def _best(scores: Floats, cut_short: bool) -> tuple[int, int]:
    """The first of the best cells, among those with most folds. With none in time, the middle."""
    counts = (~np.isnan(scores)).sum(axis=2)
    if not counts.any():
        if cut_short:
            return (len(counts) - 1) // 2, (counts.shape[1] - 1) // 2
        raise ValueError(NO_SCORE)
    totals = np.where(counts == counts.max(), np.nansum(scores, axis=2), -np.inf)
    return divmod(int(np.argmax(totals >= totals.max() - 1e-10 * abs(totals.max()))), len(counts.T))

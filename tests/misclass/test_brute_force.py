"""The search and the proofs against brute force, on rows that repeat and tie."""

import numpy as np
import pytest
from hypothesis import given

from sklearn_mathprog import InfeasibleError, MisclassMinimizer
from sklearn_mathprog._estimators import misclass as estimator
from sklearn_mathprog._search.misclass import cones

from .oracle import assert_honest, brute_force, small_problems

ANY_PROBLEM = small_problems(constrained=False) | small_problems(constrained=True)


def fit_unaided(X, y, weight, parameters):
    """Without the search's plane, a proof must find the optimum itself."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimator, "search", lambda *_: None)
        model = MisclassMinimizer(method="exact", time_limit=None, **parameters)
        return model.fit(X, y, weight)


def assert_proves_the_optimum(problem, fit):
    optimum = brute_force(*problem)
    if optimum == np.inf:
        with pytest.raises(InfeasibleError, match="min_recall"):
            fit(*problem)
        return
    model = fit(*problem)
    assert_honest(model, *problem[:3])
    assert model.n_errors_ == pytest.approx(optimum)
    assert (model.certificate_.status, model.certificate_.scope) == ("optimal", None)


@given(ANY_PROBLEM)
def test_search_reaches_the_optimum(problem):
    X, y, weight, parameters = problem
    model, optimum = MisclassMinimizer(time_limit=None, **parameters), brute_force(*problem)
    if optimum == np.inf:
        with pytest.raises(RuntimeError, match="n_init"):
            model.fit(X, y, weight)
        return
    assert_honest(model.fit(X, y, weight), X, y, weight)
    assert model.n_errors_ == pytest.approx(optimum)


@given(ANY_PROBLEM)
def test_exact_proves_the_optimum(problem):
    def fit(X, y, weight, parameters):
        return MisclassMinimizer(method="exact", time_limit=None, **parameters).fit(X, y, weight)

    assert_proves_the_optimum(problem, fit)


@given(ANY_PROBLEM)
def test_enumeration_finds_the_optimum_by_itself(problem):
    assert_proves_the_optimum(problem, fit_unaided)


@given(ANY_PROBLEM)
def test_halving_cones_loses_no_optimum(problem):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cones, "enumeration_work", lambda *_: np.inf)
        assert_proves_the_optimum(problem, fit_unaided)


@given(small_problems(constrained=True, n_columns=(4, 4)))
def test_enumeration_in_four_dimensions_is_never_beaten(problem):
    # The grid can miss a cell here, so it is only an upper bound.
    on_grid = brute_force(*problem)
    try:
        model = fit_unaided(*problem)
    except InfeasibleError:
        assert on_grid == np.inf
        return
    assert_honest(model, *problem[:3])
    assert model.certificate_.status == "optimal"
    assert model.n_errors_ <= on_grid + 1e-9

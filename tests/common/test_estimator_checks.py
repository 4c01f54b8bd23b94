from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_mathprog import MisclassMinimizer

from .cases import PUBLIC, each


def expected_failures(estimator):
    if isinstance(estimator, MisclassMinimizer):
        return {"check_class_weight_classifiers": "The optimum also fits the light class."}
    return {}


@parametrize_with_checks(PUBLIC, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@each(PUBLIC)
def test_column_names(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)

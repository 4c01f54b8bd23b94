"""One against one: a problem for each pair of classes, SVC's layout of them, and their votes."""

import functools
from collections.abc import Sequence

import numpy as np

from ..._typing import Floats, Ints
from .dual import TwoClasses


@functools.cache
def class_pairs(n_classes: int) -> Ints:
    """The pairs in SVC's order: (0, 1), (0, 2), ..., (1, 2), ..."""
    return np.column_stack(np.triu_indices(n_classes, 1))


def pair_problems(y: Ints, cost: Floats, n_classes: int, C: float) -> list[TwoClasses]:
    """The rows of positive cost in each pair, with SVC's signs.

    The first class of a pair is positive, unless there are only two classes.
    """
    members = [((y == code) & (cost > 0)).nonzero()[0] for code in range(n_classes)]
    problems = []
    for first, second in class_pairs(n_classes).tolist():
        rows = np.concatenate([members[first], members[second]])
        rows.sort(kind="stable")
        signs = np.where(y[rows] == (second if n_classes == 2 else first), 1.0, -1.0)
        problems.append(TwoClasses(rows, signs, cost[rows], C))
    return problems


def laid_out(
    pairs: Sequence[TwoClasses], coefs: Sequence[Floats], n_classes: int, n_rows: int
) -> Floats:
    """Each pair's coefficients as in ``dual_coef_``, with a column for every row.

    The coefficients may have a leading axis of models.
    """
    table = np.zeros((*coefs[0].shape[:-1], n_classes - 1, n_rows))
    for (i, j), pair, coef in zip(class_pairs(n_classes).tolist(), pairs, coefs, strict=True):
        table[..., np.where(pair.signs > 0, j - 1, i), pair.rows] = coef
    return table


def ranks(scores: Floats, n_classes: int) -> Floats:
    """Each class's votes, plus less than a third for its confidence."""
    confidence = _by_class(scores, -scores, n_classes)
    votes = _by_class(scores >= 0, scores < 0, n_classes)
    return votes + confidence / (3 * (np.abs(confidence) + 1))


def winners(scores: Floats, n_classes: int, break_ties: bool) -> Ints:
    """The class of each row of `scores`, which has a column for each pair."""
    if n_classes == 2:
        return (scores[:, 0] > 0).astype(np.intp)
    if break_ties:
        return ranks(scores, n_classes).argmax(axis=1)
    return _by_class(scores >= 0, scores < 0, n_classes).argmax(axis=1)


def _by_class(for_first: Floats, for_second: Floats, n_classes: int) -> Floats:
    """Add up, for each class, what each of its pairs gives it."""
    first, second = class_pairs(n_classes).T
    table = np.zeros((n_classes, n_classes, len(for_first)), dtype=for_first.dtype)
    table[second, first], table[first, second] = for_first.T, for_second.T
    return table.sum(axis=0).T

"""One against one: a problem for each pair of classes, SVC's layout of them, and their votes."""

import functools
from collections.abc import Sequence
from itertools import pairwise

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
    used, count = cost.nonzero()[0], n_classes * (n_classes - 1) // 2
    first, second = class_pairs(n_classes).T
    numbers = np.empty((n_classes, n_classes - 1), np.min_scalar_type(count))
    numbers[first, second - 1] = numbers[second, first] = np.arange(count)
    entries = numbers[y[used]].ravel()  # Each row is in a pair with every other class.
    rows = used[np.argsort(entries, kind="stable") // (n_classes - 1)]
    sizes = np.bincount(entries, minlength=count)
    signs = np.where(y[rows] == (second if n_classes == 2 else first).repeat(sizes), 1.0, -1.0)
    cost, ends = cost[rows], [0, *sizes.cumsum().tolist()]
    return [TwoClasses(rows[a:b], signs[a:b], cost[a:b], C) for a, b in pairwise(ends)]


def laid_out(
    pairs: Sequence[TwoClasses], coefs: Sequence[Floats], n_classes: int, n_rows: int
) -> Floats:
    """Each pair's coefficients as in ``dual_coef_``, with a column for every row.

    The coefficients may have a leading axis of models.
    """
    table = np.zeros((*coefs[0].shape[:-1], n_classes - 1, n_rows))
    first, second = class_pairs(n_classes).T.repeat([len(pair.rows) for pair in pairs], axis=1)
    lines = np.where(np.concatenate([pair.signs for pair in pairs]) > 0, second - 1, first)
    rows = np.concatenate([pair.rows for pair in pairs])
    table[..., lines, rows] = np.concatenate(coefs, axis=-1)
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

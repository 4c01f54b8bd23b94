"""The versions of the training rows that annealing uses: a sample, folds, and taught labels."""

from dataclasses import replace

import numpy as np

from ..._programs.network import NetworkProblem
from ..._typing import Floats
from .features import BLOCK_ROWS

FOLDS = 5

_LEAST_SAMPLED_OF_A_CLASS = 50


def sample(problem: NetworkProblem) -> NetworkProblem:
    """About a block of rows, in which every class keeps its share of the cost."""
    n_rows = len(problem.y)
    if n_rows <= BLOCK_ROWS:
        return problem
    parts = []
    for label in range(problem.n_classes):
        rows = np.flatnonzero(problem.y == label)  # In the order of a hash, so as good as shuffled.
        parts.append(rows[: max(len(rows) * BLOCK_ROWS // n_rows, _LEAST_SAMPLED_OF_A_CLASS)])
    rows = np.concatenate(parts)
    y, share = problem.y[rows], problem.share[rows]
    return problem.part(rows, share * problem.class_shares[y] / np.bincount(y, share)[y])


def held_out(problem: NetworkProblem, fold: int) -> Floats:
    """The part of each row that lies in a fold, from 0 to 1.

    The copies that the weights stand for are dealt out in turn, class by class. So a row of
    weight 1 lies in one fold, and a row that is repeated often lies in all.
    """
    order = np.argsort(problem.y, kind="stable")
    copies = problem.weight[order] / problem.weight.sum() * min(problem.n_copies, 2.0**40)
    turns, rest = np.divmod(np.append(0.0, np.cumsum(copies)), FOLDS)
    parts = np.empty(len(order))
    parts[order] = np.diff(turns + np.clip(rest - fold, 0.0, 1.0)) / np.maximum(copies, 1e-9)
    return parts.round(6).clip(0.0, 1.0)


def without(problem: NetworkProblem, parts: Floats) -> NetworkProblem:
    """The problem less the given part of each row."""
    rows = np.flatnonzero(parts < 1)
    return problem.part(rows, (problem.share * (1 - parts))[rows])


def taught(problem: NetworkProblem, scores: Floats, trust: float) -> NetworkProblem:
    """The rows as a teacher's `scores` would have them, with the say `trust` left to the labels.

    Steep units can bend around any row, and would learn the noise. So a row weighs less as the
    teacher doubts it, and passes to the rival class where the teacher is sure that it is wrong.
    """
    own = np.arange(len(problem.y)), problem.y
    others = np.hstack([np.zeros_like(scores), scores]) if problem.n_classes == 2 else scores.copy()
    margin = others[own]
    others[own] = -np.inf
    belief = trust + (1 - trust) * np.clip(margin - others.max(axis=1), -1.0, 1.0)
    cost = problem.share * np.maximum(np.abs(belief), 1e-3)
    labels = np.where(belief > 0, problem.y, others.argmax(axis=1))
    return replace(problem, y=labels, share=cost / cost.sum())

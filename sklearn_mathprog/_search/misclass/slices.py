"""A part of the problem as a two-class system: some columns, some rows and one boundary.

With several classes, adding one linear function to the scores of some classes moves only the
boundary between them and the others. Whatever else the plane holds is one more feature, whose
coefficient stays positive.
"""

from dataclasses import dataclass

import numpy as np

from ..._programs.misclass import FewestErrors, Plane
from ..._typing import Floats, Ints, Mask
from .system import Frame, System
from .ties import settle_ties
from .walk import TIE, step_work, walk

BAND_ROWS = 2500
"""A walk sees this many rows, those nearest to the boundary."""

MOST_COLUMNS = 80
"""A walk moves this many coefficients."""

_FRAME_ROWS = 1000
_WIDEST_RADIUS = 10.0
_STEPS_PER_CELL, _MOST_STEPS = 0.2, 1500


@dataclass(frozen=True)
class Slice:
    """The unknowns are the coefficients of `columns`, that of the `rest` and the intercept.

    `moving` marks the scores that they are added to. `start` holds their present values, on centred
    features. `walled` are the unknowns with a fixed sign. `is_band` means far rows are left out.
    """

    problem: FewestErrors
    system: System
    frame: Frame
    columns: Ints
    moving: Mask
    rest: Plane | None
    start: Floats
    walled: Ints
    is_band: bool

    @classmethod
    def of(
        cls, problem: FewestErrors, plane: Plane, columns: Ints, side: Mask, most_rows: float
    ) -> "Slice":
        """`side` marks the classes on the positive side of the boundary."""
        moving = side[-problem.n_scores :]
        start, rest = _split(problem, plane, columns, moving)
        scores = plane.scores(problem.X)
        rows, gap, allowance = contested(problem, scores, side, most_rows)
        is_band = len(rows) == most_rows
        # A band is flat, so its frame comes from the first rows, which are a random sample.
        seen = np.append(rows, np.arange(_FRAME_ROWS if is_band else 0) % len(gap))
        features = problem.dense(seen, columns)
        signs = problem.signs[columns]
        if rest is not None:
            others = gaps(rest.scores(problem.X[seen]), side)
            features, signs = np.column_stack([features, others]), np.append(signs, 1.0)
        if problem.fit_intercept:
            features = np.column_stack([features, np.ones(len(seen))])
        walled = np.flatnonzero(signs)
        walls = np.eye(features.shape[1])[walled] * signs[walled, None]
        sample = features[len(rows) :] if is_band else features
        frame = Frame.of(sample, walls, problem.fit_intercept)
        y = problem.y[rows]
        system = System(
            rows=frame.rows(features[: len(rows)], np.where(side[y], 1.0, -1.0), walls),
            cost=np.append(problem.cost[rows], np.ones(len(walls))),
            starts=np.searchsorted(y, np.arange(problem.n_classes + 1)),
            allowance=allowance,
            weak=np.append(y == 0, np.ones(len(walls), dtype=bool)) & (not problem.fit_intercept),
            noise=frame.noise,
        )
        start = frame.centered(start)
        return cls(problem, system, frame, columns, moving, rest, start, walled, is_band)

    def plane(self, values: Floats, point: Floats) -> Plane:
        """The plane with these `values` of the unknowns, which are `point` in the frame."""
        values = values.copy()
        on_wall = self.system.rows[self.system.starts[-1] :] @ point <= 2 * TIE
        values[self.walled[on_wall]] = 0.0
        values, count = self.frame.uncentered(values), len(self.columns)
        rest, factor = self.problem.constant(), 0.0
        if self.rest is not None:
            rest, factor = self.rest, values[count]
        coef, intercept = factor * rest.coef, factor * rest.intercept
        coef[np.ix_(self.moving, self.columns)] += values[:count]
        intercept[self.moving] += values[-1] * self.problem.fit_intercept
        return Plane(np.clip(coef, self.problem.lower, self.problem.upper), intercept)


def walk_slice(
    problem: FewestErrors,
    plane: Plane,
    columns: Ints,
    side: Mask,
    work: float,
    rng: np.random.Generator,
) -> tuple[Plane, float]:
    """The plane after a walk of at most about `work`, and the work done. It can be worse."""
    part = Slice.of(problem, plane, columns, side, BAND_ROWS)
    system, frame = part.system, part.frame
    n_rows, rank = system.rows.shape
    point = frame.inverse @ part.start
    size = float(np.linalg.norm(point))
    overhead = 4.0 * problem.X.size * problem.n_scores + 400 * len(problem.y) * problem.n_classes
    overhead += 8 * n_rows * rank * (rank + 60) + 4e6
    if rank == 0:
        return plane, overhead
    if size > 0:
        point, values = point / size, part.start / size
    else:
        point = rng.standard_normal(rank)
        values = frame.basis @ point
        values[part.walled] = np.abs(values[part.walled]) * problem.signs[columns[part.walled]]
        values /= np.linalg.norm(frame.inverse @ values)
        point = frame.inverse @ values
    if rank == 1:
        return min(
            plane, part.plane(values, point), part.plane(-values, -point), key=problem.merit
        ), overhead
    radius = _WIDEST_RADIUS
    if part.is_band:  # Rows outside the band should keep their sides.
        radius = np.quantile(np.abs(system.rows @ point), 0.9) * np.sqrt(rank) / 2
    steps = int(
        max(
            min(_STEPS_PER_CELL * n_rows * rank + 100, _MOST_STEPS, work / step_work(n_rows, rank)),
            4 * rank,
        )
    )
    ties = problem.n_classes == 2 and not problem.fit_intercept and rng.random() < 0.3
    best = walk(system, point, radius, steps, ties, rng)
    moved = part.plane(values + frame.basis @ (best - point), best)
    if ties:
        moved = settle_ties(problem, moved)
    return moved, overhead + steps * step_work(n_rows, rank)


def _split(
    problem: FewestErrors, plane: Plane, columns: Ints, moving: Mask
) -> tuple[Floats, Plane | None]:
    """The values of the unknowns, and the part of the plane that they leave, if there is one."""
    first = moving.argmax()
    values, offset = plane.coef[first, columns], plane.intercept[first]
    rest = Plane(plane.coef.copy(), plane.intercept - offset * moving)
    rest.coef[np.ix_(moving, columns)] -= values
    has_rest = problem.n_scores > 1 or rest.coef.any()
    start = np.concatenate([values, [1.0] * int(has_rest), [offset] * problem.fit_intercept])
    return start, rest if has_rest else None


def gaps(scores: Floats, side: Mask) -> Floats:
    """By how much the best class on the `side` leads the best class on the other."""
    return scores[:, side].max(axis=1) - scores[:, ~side].max(axis=1)


def contested(
    problem: FewestErrors, scores: Floats, side: Mask, most_rows: float
) -> tuple[Ints, Floats, Floats]:
    """The rows that the boundary decides, by class; all gaps; and the allowances that are left."""
    y, gap = problem.y, gaps(scores, side)
    rows = np.arange(len(y))
    if problem.n_classes > 2:  # A row that loses to a class on its own side stays wrong.
        rows = rows[np.where(side == side[y, None], scores, -np.inf).argmax(axis=1) == y]
    if len(rows) > most_rows:
        rows = rows[np.argpartition(np.abs(gap[rows]), int(most_rows))[: int(most_rows)]]
    settled = problem.cost * (scores.argmax(axis=1) != y)
    settled[rows] = 0.0
    allowance = problem.allowance - np.bincount(y, settled, problem.n_classes)
    return rows[np.lexsort((rows, y[rows]))], gap, allowance

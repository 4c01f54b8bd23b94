"""Mehrotra's predictor-corrector method on the terms of the standard form.

Each finite end of a term's box has a slack s, the dual value's distance from it, and a multiplier
z, the part of the residual on that side. The method follows the solutions of ::

    lines.T @ u = ridge theta,    residual + z[0] - z[1] = 0,    s z = mu

as mu falls to 0. A step costs one factorisation of a matrix of the size of theta.
"""

from dataclasses import dataclass

import numpy as np

from ..._certificate import GAP_FLOOR, Status
from ..._programs.linear.designs import Pause
from ..._programs.linear.standard import Problem
from ..._programs.linear.terms import Terms
from ..._typing import Floats, Mask
from .active_set import finish, snapped
from .outcome import Limits, Outcome, OutOfTime
from .systems import System, newton_system

_FINISH_GAP = 1e-6
_LAST_GAP = 1e-15
_STALLED_STEPS = 8


def interior_point(
    problem: Problem, limits: Limits, start: Floats | None = None, *, rough: float = 0.0
) -> Outcome:
    """Solve to the exact active set, or with `rough` only until the gap looks that small."""
    path = _Path(Terms.of(problem), problem.origin() if start is None else start)
    best = Outcome.at(problem, path.theta)
    status: Status = "iteration_limit"
    iteration = 0
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            while iteration < limits.max_iter:
                limits.pause()
                path.advance(limits.pause)
                iteration += 1
                gap = path.estimated_gap()
                if gap <= rough:
                    return path.outcome().ended("feasible", iteration)
                if gap <= _FINISH_GAP or path.stalled:
                    exact = finish(path.terms, path.theta, path.u, *path.ends(), limits.pause)
                    if exact.closes(problem, limits.tol):
                        return exact.ended("optimal", iteration)
                    best = best.best_with(exact)
                elif path.has_zero_loss() and (zero := path.outcome()).closes(problem, 0.0):
                    return zero.ended("optimal", iteration)
                if gap <= min(limits.tol, 1e-8) / 100 or path.stalled or limits.budget.due():
                    best = best.best_with(path.repaired(snap=True))
                    limits.report("interior point", best.best_with(path.outcome()))
                    if gap <= _FINISH_GAP and best.closes(problem, limits.tol):
                        return best.ended("optimal", iteration)
                if gap <= _LAST_GAP or path.stalled:
                    status = "inaccurate"
                    break
    except OutOfTime:
        status = "time_limit"
    except FloatingPointError:
        status = "inaccurate"
    with np.errstate(all="ignore"):
        return best.best_with(path.repaired(snap=False)).ended(status, iteration)


@dataclass(frozen=True)
class _Direction:
    theta: Floats
    u: Floats
    s: Floats
    z: Floats
    dual_reach: float
    primal_reach: float


class _Path:
    """The iterate. `s` and `z` have a line for each end; an infinite end keeps s = 1 and z = 0."""

    def __init__(self, terms: Terms, theta: Floats) -> None:
        self.terms, self.problem = terms, terms.problem
        self.theta = theta.clip(self.problem.lower, self.problem.upper)
        self.finite = 1.0 * np.isfinite([terms.low, terms.high])
        self.sign = self.finite * [[1.0], [-1.0]]
        self.n_ends = max(self.finite.sum(), 1.0)
        self.equalities = np.flatnonzero(~self.finite.any(axis=0) & (terms.softness == 0))
        self.lines = terms.lines(self.theta)
        self.u, self.s, self.z = self._centred(terms.target - self.lines[terms.line])
        self.previous = self.s, self.z
        self.infeasibility = 1.0
        self.factored: tuple[Floats, System] | None = None
        self._least_error, self._idle_steps = np.inf, 0

    def _centred(self, residual: Floats) -> tuple[Floats, Floats, Floats]:
        """A point where every product s z is the same, and boxed terms meet their equations."""
        terms, loss = self.terms, self.problem.loss
        is_row = terms.line < self.problem.n_rows
        reach = float(np.abs(residual[is_row]).mean()) + 1e-9
        cost = (loss.high - loss.low).mean()
        mu = 0.5 * reach * cost * (reach if loss.kind == "squared" else 1.0)
        boxed = self.finite.all(axis=0)
        width = np.where(boxed, terms.high - terms.low, 1.0)
        # The root of mu / near - mu / (width - near) = |residual|.
        lean = np.abs(residual) * width
        near = 2 * mu * width / (lean + 2 * mu + np.hypot(lean, 2 * mu))
        s = np.where(residual > 0, [width - near, near], [near, width - near])
        one_sided = mu / (np.maximum(-self.sign * residual, 0.0) + reach)
        s = np.where(boxed, s, np.where(self.finite, one_sided, 1.0))
        u = np.where(self.finite[1], terms.high - s[1], 0.0)
        from_low = np.where(boxed, s[0] <= s[1], self.finite[0] > 0)
        u = np.where(from_low, terms.low + s[0], u)
        return u, s, self.finite * mu / s

    @property
    def stalled(self) -> bool:
        return self._idle_steps >= _STALLED_STEPS

    def advance(self, pause: Pause) -> None:
        terms, s, z = self.terms, self.s, self.z
        mu = np.vdot(s, z) / self.n_ends
        inverse_s = 1 / s
        ratio = z * inverse_s
        weight = ratio[0] + ratio[1] + terms.softness
        if len(self.equalities):
            # An equality gives way less and less, as a tight inequality does.
            weight[self.equalities] = 1e-3 * mu / (np.abs(self.u).sum() + mu) ** 2 if mu else 1e-8
        weight = 1 / weight
        system = newton_system(self.problem, terms.by_line(weight), self.problem.movable, pause)
        self.factored = weight, system
        imbalance = terms.imbalance(self.theta, self.u)
        residual = terms.target - self.lines.take(terms.line) - terms.softness * self.u
        safe_z = z + (1 - self.finite)

        def direction(aim: Floats | None) -> _Direction:
            """The Newton step to the products ``s z = s aim``."""
            miss = residual if aim is None else residual + aim[0] - aim[1]
            theta, change = system(imbalance, terms.by_line(weight * miss))
            du = weight * (miss - change.take(terms.line))
            ds = self.sign * du
            dz = -z - ratio * ds if aim is None else aim - z - ratio * ds
            reaches = [1 / max(-shares.min(), 1e-9) for shares in (ds * inverse_s, dz / safe_z)]
            if not self.problem.is_lp:
                reaches = [min(reaches)] * 2
            return _Direction(theta, du, ds, dz, *reaches)

        affine = direction(None)
        dual, primal = min(affine.dual_reach, 1.0), min(affine.primal_reach, 1.0)
        reached = np.vdot(s + dual * affine.s, z + primal * affine.z) / self.n_ends
        centring = (reached / mu) ** 3 if mu else 0.0
        step = direction((centring * mu * self.finite - affine.s * affine.z) * inverse_s)
        share = max(0.995, 1 - centring) if centring > 1e-4 else 0.9999
        dual, primal = min(share * step.dual_reach, 1.0), min(share * step.primal_reach, 1.0)

        self.previous = s, z
        self.u, self.s = self.u + dual * step.u, s + dual * step.s
        self.theta, self.z = self.theta + primal * step.theta, z + primal * step.z
        self.lines = terms.lines(self.theta)
        self.infeasibility *= 1 - min(dual, primal)
        self._idle_steps = self._idle_steps + 1 if min(dual, primal) < 1e-3 else 0

    def estimated_gap(self) -> float:
        """The relative gap if the iterate were feasible. It proves nothing."""
        problem = self.problem
        self.objective = problem.penalty(self.theta) + problem.loss.value(
            problem.loss.target - self.lines[: problem.n_rows]
        )
        size = max(self.objective, GAP_FLOOR * problem.baseline, 1e-100)
        return max(float(np.vdot(self.s, self.z)) / size, self.infeasibility)

    def has_zero_loss(self) -> bool:
        return self.objective <= GAP_FLOOR * self.problem.baseline

    def ends(self) -> tuple[Mask, Mask]:
        """Which terms head for each end of their box: s falls faster there than z does (Tapia)."""
        last_s, last_z = self.previous
        falling = self.s * last_z < self.z * last_s
        nearer_low = self.s[0] < self.s[1]
        return falling[0] & (nearer_low | ~falling[1]), falling[1] & ~(nearer_low & falling[0])

    def outcome(self) -> Outcome:
        return Outcome.at(self.problem, self.theta, self._dual(self.u))

    def repaired(self, *, snap: bool) -> Outcome:
        """The iterate, with its dual point moved onto the equalities by the last factorisation."""
        terms, u, theta = self.terms, self.u, self.theta
        if self.factored is not None:
            weight, system = self.factored
            no_force, moved = np.zeros(len(self.lines)), theta
            try:
                for _ in range(3):
                    step, change = system(terms.imbalance(moved, u), no_force)
                    moved, u = moved + step, u - weight * change[terms.line]
            except OutOfTime:
                pass
        if snap:
            theta, _ = snapped(terms, theta, ~np.logical_or(*self.ends()))
        return Outcome.at(self.problem, theta, self._dual(u))

    def _dual(self, u: Floats) -> Floats:
        return self.terms.by_line(u)[: self.terms.n_dual]

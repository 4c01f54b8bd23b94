"""Tolerant regression: one data set, solved at any number of tolerances."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from .._certificate import GAP_FLOOR, Certificate, certify, is_finished
from .._programs.linear.frame import Frame
from .._programs.linear.models import TubeModel
from .._programs.linear.standard import Loss, Problem
from .._programs.linear.statistics import middle_shift, weighted_median
from .._typing import Floats, Mask
from .linear.feasibility import least_allowed
from .linear.l1_budget import within_budget
from .linear.outcome import Limits, Outcome
from .linear.routes import Route
from .linear.systems import FACTOR_SIZE

_MINIMAX_ROUNDS = 100


@dataclass(frozen=True)
class TubeFit:
    """A model in the user's units."""

    tau: float
    coef: Floats
    intercept: float
    certificate: Certificate
    iterations: int


class TubeSolver:
    """Keeps the standardised problem and the last solution, from which the next solve starts."""

    def __init__(self, model: TubeModel, limits: Limits, solver: str = "auto") -> None:
        self._model, prior, share = model, model.prior, model.share
        self._center, self._unit = _center_and_unit(model)
        self._loss_unit = self._unit**2 if model.squared else self._unit
        self._limits = replace(limits, unit=self._loss_unit)
        self._route, self._own_route = Route(solver), Route()
        penalty = max(prior.l1 * self._unit, np.sqrt(prior.ridge * self._loss_unit) * self._unit)
        self._plain = Frame.of(model.X, share, model.fit_intercept, penalty / self._loss_unit)
        free = not (prior.is_penalised or prior.is_restricted)
        self._frame = self._plain.whitened() if free else self._plain
        self._problem = self._standard_form(self._frame)
        allowed = least_allowed(prior, limits.budget)
        self._allowed = self._problem.origin()
        if not free:
            self._allowed[: len(allowed)] = allowed / (self._unit / self._frame.scale)
        self._last: Floats | None = None
        self._end: tuple[float, Floats, Mask] | None = None

    def fit(self, tau: float) -> TubeFit:
        problem = self._at(tau / self._unit)
        if self._end is not None and tau == self._end[0] > 0 and not self._model.prior.is_penalised:
            _, theta, deciding = self._end
            return self._conclude(problem, Outcome.at(problem, theta), tau, deciding)
        outcome = self._solve(self._route, problem, self._limits, self._last)
        self._last = outcome.theta
        return self._conclude(problem, outcome, tau)

    def default_tau(self) -> tuple[float, Outcome]:
        """Half the median absolute residual at tau = 0, and that fit."""
        problem = self._at(0.0)
        outcome = self._solve(self._route, problem, self._limits, None)
        self._last = outcome.theta
        tau = (
            weighted_median(
                np.abs(self._route.memory.residual(problem, outcome.theta)), self._model.share
            )
            / 2
        )
        is_rounding = tau <= 1e-11 * (1 + np.abs(outcome.theta).max())
        return 0.0 if is_rounding else tau * self._unit, outcome

    def fit_default(self) -> TubeFit:
        tau, first = self.default_tau()
        if not tau:
            return self._conclude(self._at(0.0), first, 0.0)
        fit = self.fit(tau)
        certificate = fit.certificate
        if first.status in ("time_limit", "iteration_limit") and is_finished(certificate.status):
            certificate = replace(certificate, status=first.status)  # That tau is not the default.
        return replace(fit, certificate=certificate, iterations=fit.iterations + first.iterations)

    def grid(self, count: int) -> Floats:
        """Evenly spaced tolerances from 0 to the minimax residual."""
        self._end = self._minimax()
        return np.linspace(0.0, self._end[0], count)

    def path(self, taus: Floats) -> Iterator[TubeFit]:
        """The fits at rising tolerances. The first that runs out of time is the last."""
        fit = None
        for tau in taus.tolist():
            fit = fit if fit is not None and tau == fit.tau else self.fit(tau)
            if self._limits.budget.expired() and tau < taus[-1]:
                yield replace(fit, certificate=replace(fit.certificate, status="time_limit"))
                return
            self._limits.budget.report(
                f"tau {tau:.4g}", fit.certificate.objective, fit.certificate.bound
            )
            yield fit

    def _minimax(self) -> tuple[float, Floats, Mask]:
        """The least largest residual, a point that has it, and rows that always have it.

        The root of the least squared loss is convex and piecewise smooth in tau, and ends in a
        straight piece at that residual. Newton's method on it comes from below, and lands exactly.
        """
        zeros = np.zeros(self._problem.size)
        plain = replace(self._problem, l1=zeros, ridge=zeros, baseline=GAP_FLOOR)
        tau, theta, deciding = 0.0, None, np.ones(plain.n_rows, dtype=bool)
        for _ in range(_MINIMAX_ROUNDS):
            problem = replace(plain, loss=replace(plain.loss, kind="squared", tau=tau))
            outcome = self._solve(self._own_route, problem, self._limits.quiet(), theta)
            theta = outcome.theta
            size = np.abs(self._own_route.memory.residual(problem, theta))
            excess, largest = np.maximum(size - tau, 0.0), float(size.max())
            if largest - tau <= 1e-11 * (1 + tau) or outcome.status == "time_limit":
                break
            deciding = excess > 1e-6 * (largest - tau)
            tau += float(plain.loss.high * excess @ excess / (plain.loss.high @ excess))
        return largest * self._unit if largest > 1e-11 else 0.0, outcome.theta, deciding

    def _standard_form(self, frame: Frame) -> Problem:
        model = self._model
        target = (model.y - self._center) / self._unit
        loss = Loss("squared" if model.squared else "linear", target, -model.share, model.share)
        # The floor of the gap is that of tau = 0, since a wide tube makes the constant model free.
        baseline = loss.value(target) or 1e-12
        return frame.problem(frame.design, loss, model.prior, baseline, self._unit, self._loss_unit)

    def _at(self, tau: float) -> Problem:
        return replace(self._problem, loss=replace(self._problem.loss, tau=tau))

    def _solve(
        self,
        route: Route,
        problem: Problem,
        limits: Limits,
        start: Floats | None,
        allowed: Floats | None = None,
    ) -> Outcome:
        allowed = self._allowed if allowed is None else allowed
        total = self._model.prior.l1_budget
        if total:
            price = np.zeros(problem.size)
            price[~problem.is_intercept] = self._unit / self._frame.scale / total
            return within_budget(route, problem, limits, start, price, allowed)
        outcome = route.solve(problem, limits, start)
        if np.isfinite(outcome.objective):
            return outcome
        return replace(outcome, theta=allowed, objective=problem.objective(allowed))

    def _conclude(
        self, problem: Problem, outcome: Outcome, tau: float, deciding: Mask | None = None
    ) -> TubeFit:
        model, frame, theta = self._model, self._frame, outcome.theta
        lossless = outcome.objective <= GAP_FLOOR * problem.baseline
        if not model.prior.is_penalised and (model.squared or lossless):
            if deciding is None:
                deciding = outcome.dual[: problem.n_rows] != 0 if not lossless else None
            if not self._is_unique(problem, deciding):
                frame, theta = self._least_norm(problem, theta)
        coefs, intercepts = frame.decode(theta, model.prior, self._unit)
        coef, intercept = coefs[0], float(intercepts[0]) + self._center
        residual = model.y - (model.X @ coef + intercept)
        if model.fit_intercept and (lossless or not model.squared or model.prior.is_penalised):
            shift = middle_shift(residual, model.share, tau, model.squared)
            intercept, residual = intercept + shift, residual - shift
        certificate = certify(
            objective=model.loss(residual, tau) + model.prior.penalty(coef),
            bound=self._loss_unit * outcome.bound,
            baseline=self._loss_unit * problem.baseline,
            solver=self._route.name,
            tol=self._limits.tol,
            otherwise=outcome.status,
        )
        return TubeFit(tau, coef, intercept, certificate, max(outcome.iterations, 1))

    def _is_unique(self, problem: Problem, deciding: Mask | None) -> bool:
        """Whether the rows whose residuals are the same at every optimum fix the coefficients."""
        if not problem.loss.tau:
            if self._frame.basis is not None:
                return True
            deciding = np.ones(problem.n_rows, dtype=bool)
        movable = problem.movable
        if deciding is None or problem.size > FACTOR_SIZE:
            return False
        rows = np.flatnonzero(deciding)
        if len(rows) < np.count_nonzero(movable):
            return False
        for some in (rows[: 3 * problem.size], rows)[: 1 + (len(rows) > 3 * problem.size)]:
            weight = np.full(len(some), 1 / len(some))
            gram = problem.design.gram(weight, lambda: None, some)[np.ix_(movable, movable)]
            if lapack.dpotrf(gram - 1e-11 * np.eye(len(gram)))[1] == 0:
                return True
        return False

    def _least_norm(self, problem: Problem, theta: Floats) -> tuple[Frame, Floats]:
        """The optimum of least norm in standardised features: no row may get worse than it is."""
        frame, loss = self._plain, problem.loss
        excess = loss.excess(problem.residual(theta))
        if frame is not self._frame:
            theta = frame.encode(*self._frame.decode(theta, self._model.prior))
            problem = replace(self._standard_form(frame), loss=loss)
        ridge = ~problem.is_intercept / max(float(theta @ theta), 1e-12)
        held = replace(loss, kind="hard", target=loss.target - excess)
        hard = replace(problem, loss=held, ridge=ridge, baseline=1.0)
        found = self._solve(self._own_route, hard, self._limits.quiet(), theta, theta)
        no_worse = (
            problem.objective(found.theta)
            <= problem.objective(theta) * (1 + 1e-11) + 0.1 * GAP_FLOOR * problem.baseline
        )
        return frame, found.theta if no_worse and found.objective <= hard.penalty(theta) else theta


def _center_and_unit(model: TubeModel) -> tuple[float, float]:
    """The target's mean and mean absolute deviation. A constant target is its own mean exactly."""
    center = 0.0
    if model.fit_intercept:
        center = float(model.y[0] + model.share @ (model.y - model.y[0]))
    return center, float(model.share @ np.abs(model.y - center)) or 1.0

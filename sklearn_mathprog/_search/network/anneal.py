"""Train with sigmoid units, steepen them to steps, and refit the output by LP.

How much regularisation pays differs widely between data sets. So shallow networks are trained at
a few strengths, each without a fold of the rows. Those of the strength that predicts the held-out
rows best then teach the network that steepens.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._budget import Budget
from ..._programs.network import NetworkProblem
from ..._typing import Floats
from . import views
from .descent import descend
from .features import Basis, Block, block_rows
from .output import Trained, check_size, complete
from .schedule import STRENGTHS, StageName, Strength
from .smooth import SmoothNetworks, SmoothObjective
from .starts import cluster_start, random_start

_FEWEST_ROWS_TO_HOLD_OUT = 40
# A held-out loss above this share of the loss of zero scores means that nothing was learnt.
_NOTHING_LEARNT = 0.95
_WORK_FOR_STARTS = 2e7


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters. `n_init` is None for as many starts as are cheap."""

    n_units: int
    tau: float
    n_init: int | None
    max_iter: int


def anneal(
    problem: NetworkProblem,
    settings: Settings,
    generator: np.random.Generator,
    budget: Budget,
    *,
    closely: bool = False,
) -> Trained:
    """A network that predicts well, or with `closely` one whose objective is low."""
    check_size(problem, settings.n_units)
    sample = views.sample(problem)
    networks = SmoothNetworks(Basis.of(sample), settings.n_units, problem.n_classes, settings.tau)
    annealer = _Annealer(networks, settings.max_iter, generator, budget)
    n_init = settings.n_init or _affordable_starts(sample, settings.n_units)
    choice = None
    if not closely and sample.n_copies >= _FEWEST_ROWS_TO_HOLD_OUT:
        choice = annealer.validated(sample, n_init)
    strength, runs = choice or annealer.closest(sample, n_init * len(STRENGTHS))
    if sample is not problem:
        runs = [annealer.train(annealer.read(problem), _best(runs), strength, "shallow")]
    stepped = networks.stepped(annealer.steepened(problem, strength, runs).point)
    network = complete(problem, stepped.planes, budget, otherwise=stepped)
    steps = max((entry["steps"] for entry in annealer.history), default=0)
    return Trained(network, annealer.history, steps)


@dataclass(frozen=True)
class _Run:
    """Where a start has got to. `value` is infinite unless its last stage was finished."""

    start: int
    point: Floats
    value: float = np.inf


def _best(runs: Iterable[_Run]) -> _Run:
    return min(runs, key=lambda run: run.value)


@dataclass(frozen=True)
class _Lesson:
    """A problem, and its rows as the sigmoid stage reads them."""

    problem: NetworkProblem
    blocks: list[Block]


@dataclass
class _Annealer:
    networks: SmoothNetworks
    max_iter: int
    generator: np.random.Generator
    budget: Budget
    history: list[dict[str, Any]] = field(default_factory=list)

    def validated(self, problem: NetworkProblem, n_init: int) -> tuple[Strength, list[_Run]] | None:
        """The strength of least held-out loss and its networks, or None if none learns a thing.

        That is so in parity, where the rows say nothing about each other.
        """
        table: list[list[_Run]] = []
        losses, held_share = np.zeros(len(STRENGTHS)), 0.0
        for start in range(n_init):
            parts = views.held_out(problem, start % views.FOLDS)
            rest = views.without(problem, parts)
            lesson = _Lesson(rest, [Block(rest, np.arange(len(rest.y)), self.networks.basis)])
            first = self._begin(lesson, start)
            runs = [self.train(lesson, first, strength, "shallow") for strength in STRENGTHS]
            if self.budget.expired():
                best = int(losses.argmin())
                return STRENGTHS[best], [row[best] for row in table or [runs]]
            table.append(runs)
            cost = problem.share * parts
            held_share += cost.sum()
            for at, run in enumerate(runs):
                loss = cost @ problem.losses(self.networks.scores(run.point, problem.X))
                self.history[at - len(runs)]["held_out_loss"] = float(loss / (cost.sum() or 1.0))
                losses[at] += loss
        best = int(losses.argmin())
        if losses[best] > _NOTHING_LEARNT * problem.baseline * held_share:
            return None
        return STRENGTHS[best], [row[best] for row in table]

    def closest(self, problem: NetworkProblem, n_init: int) -> tuple[Strength, list[_Run]]:
        """The best of the starts at the least strength. One that gets every row right ends it."""
        lesson = _Lesson(problem, [Block(problem, np.arange(len(problem.y)), self.networks.basis)])
        strength = STRENGTHS[-1]
        runs: list[_Run] = []
        for start in range(n_init):
            run = self.train(lesson, self._begin(lesson, start), strength, "shallow")
            run = self.train(lesson, run, strength, "steep")
            stepped = self.networks.stepped(run.point)
            if problem.losses(stepped.scores(stepped.planes.codes(problem.X))).max() < 1:
                return strength, [run]
            runs = [_best([*runs, run])]
            if self.budget.expired():
                break
        return strength, runs

    def steepened(self, problem: NetworkProblem, strength: Strength, runs: list[_Run]) -> _Run:
        """Steepen each network under the teaching of all, and take the best on to steps."""
        if strength.trust < 1 and not self.budget.expired():
            scores = sum(self.networks.scores(run.point, problem.X) for run in runs)
            problem = views.taught(problem, np.divide(scores, len(runs)), strength.trust)
        lesson = self.read(problem)
        best = _best(self.train(lesson, run, strength, "steep") for run in runs)
        return self.train(lesson, best, strength, "step")

    def read(self, problem: NetworkProblem) -> _Lesson:
        """The rows in blocks. No stage runs after the deadline, so none are made then."""
        in_time = (rows for rows in block_rows(problem.X) if not self.budget.expired())
        return _Lesson(problem, [Block(problem, rows, self.networks.basis) for rows in in_time])

    def train(self, lesson: _Lesson, run: _Run, strength: Strength, name: StageName) -> _Run:
        if self.budget.expired():
            return _Run(run.start, run.point)
        problem = lesson.problem
        stage = strength.stage(name, problem)
        smooth = SmoothObjective(self.networks, lesson.blocks, stage, problem.alpha)
        point, value, steps = descend(smooth, run.point, self.max_iter, self.budget)
        self.history.append(
            {
                "stage": name,
                "start": run.start,
                "strength": strength.unit_decay,
                "rows": len(problem.y),
                "steps": steps,
                "smooth_objective": float(value),
            }
        )
        return _Run(run.start, point, np.inf if self.budget.expired() else value)

    def _begin(self, lesson: _Lesson, start: int) -> _Run:
        if start % 2:
            return _Run(start, random_start(self.networks, self.generator))
        return _Run(start, cluster_start(self.networks, lesson.blocks[0], self.generator))


def _affordable_starts(sample: NetworkProblem, n_units: int) -> int:
    """As many as fit a fixed amount of work, counted in the multiplications of one step."""
    n_rows, n_features = sample.X.shape
    work = n_units * (sample.X.size + 10 * sample.n_classes * n_rows + 100 * n_features)
    return int(np.clip(_WORK_FOR_STARTS // work, 1, views.FOLDS))

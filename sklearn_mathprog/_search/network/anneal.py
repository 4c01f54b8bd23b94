"""Train with sigmoid units, steepen them to steps, and refit the output by LP."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._budget import Budget
from ..._programs.network import NetworkProblem
from ..._typing import Floats
from .descent import descend
from .features import BLOCK_ROWS, Basis, Block, block_rows
from .output import Trained, check_size, complete
from .smooth import SmoothNetworks, SmoothObjective, Stage
from .starts import cluster_start, random_start

# The stages for this many rows. The first two choose among the starts.
_USUAL_ROWS = 500
_STAGES = (
    Stage(unit_decay=2.4e-3, vote_decay=5e-3, noise=0.08, rounding=0.4),
    Stage(unit_decay=8e-4, vote_decay=5e-3, noise=0.4, rounding=0.2),
    Stage(unit_decay=8e-5, vote_decay=2e-3, noise=0.7, rounding=0.03),
)
_RACED_STAGES = 2
_FEWEST_ROWS = 150

_LEAST_SAMPLED_OF_A_CLASS = 50
_MOST_STARTS = 8
_WORK_FOR_STARTS = 4e6


def schedule(problem: NetworkProblem) -> list[Stage]:
    """The stages. More rows bear steeper units and less noise."""
    scarcity = _USUAL_ROWS / max(problem.weight.sum(), len(problem.y), _FEWEST_ROWS)
    return [
        Stage(
            stage.unit_decay * scarcity,
            stage.vote_decay * scarcity,
            stage.noise * min(scarcity, 2) ** 0.7,
            stage.rounding,
        )
        for stage in _STAGES
    ]


def anneal(
    problem: NetworkProblem,
    n_units: int,
    tau: float,
    n_init: int | None,
    max_iter: int,
    generator: np.random.Generator,
    budget: Budget,
) -> Trained:
    """Race the starts on a sample through the early stages, and finish the best on all rows."""
    check_size(problem, n_units)
    sample = _sample(problem)
    basis = Basis.of(sample)
    space = SmoothNetworks(
        sample, basis, [Block(sample, np.arange(len(sample.y)), basis)], n_units, tau
    )
    trainer = _Trainer(max_iter, budget)
    stages = list(enumerate(schedule(sample)))
    runs = []
    for start in range(n_init or _affordable_starts(sample, n_units)):
        point = (random_start if start % 2 else cluster_start)(space, generator)
        runs.append(trainer.train(space, _Run(start, point), stages[:_RACED_STAGES]))
        if budget.expired():
            break
    # A run that the deadline cut short has the value of another stage.
    best = min(runs[:-1] if budget.expired() and runs[1:] else runs, key=lambda run: run.value)
    stages = stages[_RACED_STAGES:]
    if sample is not problem:
        blocks = [
            Block(problem, rows, basis) for rows in block_rows(problem.X) if not budget.expired()
        ]
        space = replace(space, problem=problem, blocks=blocks)
        stages = list(enumerate(schedule(problem)))[1:]
    stepped = space.stepped(trainer.train(space, best, stages).point)
    network = complete(problem, stepped.planes, budget, otherwise=stepped)
    steps = max((entry["steps"] for entry in trainer.history), default=0)
    return Trained(network, trainer.history, steps)


@dataclass(frozen=True)
class _Run:
    start: int
    point: Floats
    value: float = np.inf


@dataclass
class _Trainer:
    max_iter: int
    budget: Budget
    history: list[dict[str, Any]] = field(default_factory=list)

    def train(self, space: SmoothNetworks, run: _Run, stages: list[tuple[int, Stage]]) -> _Run:
        for number, stage in stages:
            if self.budget.expired():
                break
            smooth = SmoothObjective(space, stage)
            point, value, steps = descend(smooth, run.point, self.max_iter, self.budget)
            run = _Run(run.start, point, value)
            objective = space.problem.objective(space.stepped(point))
            self.history.append(
                {
                    "start": run.start,
                    "stage": number,
                    "rows": len(space.problem.y),
                    "steps": steps,
                    "smooth_objective": float(value),
                    "objective": objective,
                }
            )
            self.budget.report(f"start {run.start}, stage {number}", objective)
        return run


def _sample(problem: NetworkProblem) -> NetworkProblem:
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


def _affordable_starts(sample: NetworkProblem, n_units: int) -> int:
    """As many as fit a fixed amount of work, counted in the multiplications of one step."""
    n_rows, n_features = sample.X.shape
    work = n_units * (sample.X.size + 10 * sample.n_classes * n_rows + 100 * n_features)
    return int(np.clip(_WORK_FOR_STARTS * 5 // work, 1, _MOST_STARTS))

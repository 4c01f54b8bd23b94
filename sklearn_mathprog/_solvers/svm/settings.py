"""What every solver of the dual is told."""

from dataclasses import dataclass

from ..._budget import Budget
from ..._crew import Crew


@dataclass(frozen=True)
class Settings:
    """`memory` is in bytes, and a `max_iter` of None stands for each solver's own budget."""

    solver: str
    tol: float
    max_iter: int | None
    shrinking: bool
    memory: float
    budget: Budget
    crew: Crew

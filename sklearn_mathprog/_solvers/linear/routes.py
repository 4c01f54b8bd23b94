"""Choosing the algorithm for a standard form."""

from ..._programs.linear.standard import Problem
from ..._typing import Floats
from .interior import interior_point
from .outcome import Limits, Outcome


def solve(
    problem: Problem, limits: Limits, solver: str = "auto", start: Floats | None = None
) -> tuple[Outcome, str]:
    """The outcome, and the name of what produced it."""
    return interior_point(problem, limits, start), "interior-point"

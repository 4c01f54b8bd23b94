"""scikit-learn estimators that are trained by mathematical programming."""

from ._certificate import Certificate, InfeasibleError
from ._estimators.misclass import MisclassMinimizer
from ._programs.program import Program

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "InfeasibleError",
    "MisclassMinimizer",
    "Program",
]

# Pickles name a class by its module. The flat name lets private files move.
for _name in __all__:
    globals()[_name].__module__ = __name__

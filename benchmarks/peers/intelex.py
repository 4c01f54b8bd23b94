"""The SVC of scikit-learn-intelex, which runs Intel's oneDAL."""

import functools
from typing import Any

from ..harness import optional_peer


@functools.cache
def intelex_svc() -> Any:
    """Its class, or None where it is not installed."""
    module = optional_peer("sklearnex.svm", "scikit-learn-intelex")
    return module and module.SVC

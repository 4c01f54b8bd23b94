"""Each estimator's time and objective beside its peer's, on mid-sized problems."""

from collections.abc import Iterator

from . import linear, misclass, network, subset, svm
from .harness import Row, Source, main


def overview(source: Source) -> Iterator[Row]:
    for module in linear, svm, subset, misclass, network:
        yield from module.overview(source)


main(__doc__, {"overview": overview})

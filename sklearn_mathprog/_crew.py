"""Threads that last for a whole fit, for work that is too fine or too long for `parallel_map`."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from ._threads import thread_count

T = TypeVar("T")
R = TypeVar("R")


class Crew:
    """The calling thread and its helpers, which start on first use and end with the ``with``.

    Long tasks call `check` now and then, so that Ctrl-C or an error in one task ends them all.
    """

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._size = thread_count()
        self._busy = False
        self._stopped = False
        self.large_memory = threading.Lock()
        """Held by the one task at a time that may use the fit's whole memory budget."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        if self._pool is not None:
            self._pool.shutdown()

    def idle(self) -> int:
        """How many threads a `map` would get now: one inside another `map`."""
        return 1 if self._busy else min(self._size, thread_count())

    def check(self) -> None:
        if self._stopped:
            raise CancelledError

    def map(self, function: Callable[[T], R], items: Sequence[T], most: int = 64) -> list[R]:
        """``[function(item) for item in items]``, on `most` threads at most."""
        helpers = min(self.idle(), len(items), most) - 1 if len(items) > 1 else 0
        results: list[Any] = [None] * len(items)
        waiting = iter(range(len(items)))
        errors: list[BaseException] = []

        def work() -> None:
            try:
                for position in waiting:
                    self.check()
                    results[position] = function(items[position])
            except BaseException as error:
                errors.append(error)
                self._stopped = True

        if helpers:
            self._pool = self._pool or ThreadPoolExecutor(self._size - 1)
            self._busy = True
            started = [self._pool.submit(work) for _ in range(helpers)]
            work()
            for helper in started:
                if not helper.cancel():
                    helper.result()
            self._busy = False
        else:
            work()
        if errors:
            raise next((e for e in errors if not isinstance(e, CancelledError)), errors[0])
        return results

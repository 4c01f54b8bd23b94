"""Sharing the cores among our own threads, BLAS and concurrent fits."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> int:
    return min((library.num_threads for library in _blas().lib_controllers), default=_cores())


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())


class _RunningFits:
    """The threads that are inside a fit, and the BLAS limit that one of them has lowered."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.threads: list[int] = []
        self.lent: int | None = None

    def after_fork(self) -> None:
        self.lock = threading.Lock()
        self.threads = [thread for thread in self.threads if thread == threading.get_ident()]


_fits = _RunningFits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_fits.after_fork)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, and lend its threads to `thread_count`.

    numpy and scipy each bring a BLAS whose idle threads spin, so they slow each other and our own
    threads. The limit is one per process, and threadpoolctl lets only the thread that lowered it
    raise it again: so one fit at a time holds it, and the next to start takes it over.
    """
    with ExitStack() as undo:
        with _fits.lock:
            _fits.threads.append(threading.get_ident())
            undo.callback(lambda: _fits.threads.remove(threading.get_ident()))
            if _fits.lent is None:
                undo.callback(setattr, _fits, "lent", None)
                _fits.lent = _blas_threads()
                if _fits.lent > 1:
                    undo.enter_context(_blas().limit(limits=1))
        yield


def thread_count() -> int:
    """How many threads the calling fit may keep busy now.

    That is the BLAS limit, which joblib's workers, ``threadpool_limits`` and ``OMP_NUM_THREADS``
    set, divided among the fits that are running in this process.
    """
    allowed = min(_cores(), _fits.lent or _blas_threads())
    return max(allowed // max(len(set(_fits.threads)), 1), 1)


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

    def map(self, function: Callable[[T], R], items: Sequence[T], most: int = 1024) -> list[R]:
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
                if helpers:
                    self._stopped = True

        if helpers:
            self._pool = self._pool or ThreadPoolExecutor(self._size - 1)
            self._busy = True
            started = [self._pool.submit(work) for _ in range(helpers)]
            work()
            for helper in started:
                if not helper.cancel():
                    helper.result()
            self._busy = self._stopped = False  # The caller may catch the error, and go on.
        else:
            work()
        if errors:
            raise next((e for e in errors if not isinstance(e, CancelledError)), errors[0])
        return results


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """``[function(item) for item in items]`` on a `Crew` of its own.

    The function should release the GIL and be short, since Ctrl-C waits for those that have begun.
    """
    with Crew() as crew:
        return crew.map(function, list(items))

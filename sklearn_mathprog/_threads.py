"""Sharing the cores among our own threads, BLAS and concurrent fits."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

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


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """``[function(item) for item in items]`` on `thread_count` threads.

    The function should release the GIL and be short, since Ctrl-C waits for those that have begun.
    """
    items = list(items)
    threads = min(thread_count(), len(items)) if len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))

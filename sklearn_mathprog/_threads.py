"""Sharing the cores among our own threads, BLAS and concurrent fits."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())


class _BlasLoan:
    """The BLAS limit is one per process: the first fit lowers it, and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: list[int] = []
        self.limits: list[int] = []

    def take(self) -> None:
        with self.lock:
            if not self.holders:
                self.limits = [library.num_threads for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self.holders.append(threading.get_ident())

    def give_back(self) -> None:
        with self.lock:
            self.holders.remove(threading.get_ident())
            if not self.holders:
                for library, limit in zip(_blas_libraries(), self.limits, strict=True):
                    library.set_num_threads(limit)

    def after_fork(self) -> None:
        self.lock = threading.Lock()
        self.holders = [holder for holder in self.holders if holder == threading.get_ident()]


_loan = _BlasLoan()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loan.after_fork)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, and lend its threads to `thread_count`.

    numpy and scipy each bring a BLAS whose idle threads spin, so they slow each other and our own
    threads. One BLAS thread also makes rounding the same at any thread count.
    """
    _loan.take()
    try:
        yield
    finally:
        _loan.give_back()


def thread_count() -> int:
    """How many threads the calling fit may keep busy now.

    That is the BLAS limit, which joblib's workers, ``threadpool_limits`` and ``OMP_NUM_THREADS``
    set, divided among the fits that are running in this process.
    """
    with _loan.lock:
        fits = len(set(_loan.holders))
        limits = _loan.limits if fits else [library.num_threads for library in _blas_libraries()]
    return max(min([_cores(), *limits]) // max(fits, 1), 1)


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

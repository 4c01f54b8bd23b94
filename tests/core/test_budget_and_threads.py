import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
from numba.core import event
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_mathprog._budget import Budget
from sklearn_mathprog._threads import parallel_map, serial_blas, thread_count


def blas_limits():
    """Those of numpy and scipy. SCIP brings a BLAS of its own."""
    pools = [pool for pool in threadpool_info() if "scipopt" not in pool["filepath"].lower()]
    return [pool["num_threads"] for pool in pools if pool["user_api"] == "blas"]


def test_compiling_is_not_charged():
    budget = Budget()
    with event.trigger_event("numba:compiler_lock"):
        before = budget.elapsed()
        sum(range(100_000))
        assert budget.elapsed() == before


def test_progress_is_printed_only_when_asked_for(capsys):
    Budget().report("stage", 2.0, 1.0)
    Budget(verbose=1).quiet().report("stage", 2.0, 1.0)
    assert capsys.readouterr().out == ""
    Budget(verbose=1, label="Model").report("stage", 2.0, 1.0)
    assert "objective 2  bound 1  gap 0.5  stage" in capsys.readouterr().out


def test_a_thread_limit_is_respected():
    with threadpool_limits(1), serial_blas():
        assert thread_count() == 1
        assert set(parallel_map(lambda _: threading.get_ident(), range(4))) == {
            threading.get_ident()
        }


def test_a_fit_borrows_the_blas_threads():
    with threadpool_limits(2):
        before = blas_limits()
        with serial_blas(), serial_blas():
            assert set(blas_limits()) <= {1}
            assert thread_count() == min(2, joblib.cpu_count())
        assert blas_limits() == before


def test_overlapping_fits_share_the_cores_and_restore_blas():
    before, alone = blas_limits(), thread_count()
    first = serial_blas()
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(first.__enter__).result()
        with serial_blas():
            assert thread_count() == max(alone // 2, 1)
            other_thread.submit(first.__exit__, None, None, None).result()
        assert blas_limits() == before

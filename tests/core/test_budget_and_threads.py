import threading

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


def test_overlapping_fits_share_the_cores_and_restore_blas():
    entered, leave = threading.Event(), threading.Event()

    def other_fit():
        with serial_blas():
            entered.set()
            leave.wait()

    with threadpool_limits(2):
        before = blas_limits()
        other = threading.Thread(target=other_fit)
        other.start()
        entered.wait()
        with serial_blas():
            shared = thread_count()
            leave.set()
            other.join()
            assert set(blas_limits()) <= {1}
        assert (shared, blas_limits()) == (1, before)

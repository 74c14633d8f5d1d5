import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from transfer_cvx import Moments, TransferRegressor
from transfer_cvx.data.containers import MAX_FEATURES
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.moments import summarise
from transfer_cvx.data.probe import MOST_ROWS
from transfer_cvx.data.sample import Sample
from transfer_cvx.data.scan import Sums


def rows(n=60_000, d=12):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.02)
    X[:, 0] = 1e6 + rng.normal(size=n)
    return X, rng.normal(size=n), rng.random(n) * (rng.random(n) < 0.9)


def assert_summarises(moments, X, y, weights=None):
    both = np.c_[X, y].astype(float)
    total = len(y) if weights is None else weights.sum()
    assert moments.count == (len(y) if weights is None else np.count_nonzero(weights))
    np.testing.assert_allclose(moments.mean, np.average(both, 0, weights), rtol=1e-12, atol=1e-13)
    expected = np.cov(both.T, aweights=weights, ddof=0)
    np.testing.assert_allclose(moments.scatter / total, expected, atol=1e-9)


CONTAINERS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "polars": pl.DataFrame,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("container", CONTAINERS)
def test_each_interleaved_domain_matches_numpy(container, weighted):
    X, y, weights = rows()
    labels = np.random.default_rng(1).choice(3, len(y), p=[0.9, 0.099, 0.001])
    with threadpool_limits(2):
        sample = Sample.of(CONTAINERS[container](X), y, weights if weighted else None)
        found = summarise(Domains.split(sample, labels, target=0).every)
    for label in range(3):
        own = labels == label
        assert_summarises(found[label], X[own], y[own], weights[own] if weighted else None)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, bool])
def test_narrow_types_are_summed_in_double_precision(dtype):
    X, y, _ = rows()
    assert_summarises(Moments.from_arrays(X.astype(dtype), y), X.astype(dtype), y)


def test_merging_and_streaming_give_the_whole():
    X, y, weights = rows(5000)
    cuts = [slice(0, 1), slice(1, 1), slice(1, 700), slice(700, None)]
    batches = [(X[cut], y[cut], weights[cut]) for cut in cuts]
    assert_summarises(Moments.from_batches(iter(batches)), X, y, weights)
    assert_summarises(sum(Moments.from_arrays(*b[:2]) for b in batches if len(b[1])), X, y)


def test_named_columns_merge_by_name():
    X, y, _ = rows(100, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    first = Moments.from_arrays(frame[:50], y[:50])
    assert_summarises(first + Moments.from_arrays(frame[50:][list("cab")], y[50:]), X, y)
    with pytest.raises(ValueError, match=r"\['c', 'z'\] are on one side only"):
        first + Moments.from_arrays(frame.rename(columns={"c": "z"}), y)
    with pytest.raises(ValueError, match="2 features and the other 3"):
        first + Moments.from_arrays(X[:, :2], y)


@pytest.mark.parametrize("container", ["C", "Fortran", "pandas", "polars", "float32"])
def test_a_fit_does_not_copy_the_rows(container):
    rng = np.random.default_rng(0)
    X, y = rng.random((400_000, 50), dtype=np.float32), rng.random(400_000)
    X = X if container == "float32" else CONTAINERS[container](X.astype(float))
    domain = np.where(rng.random(len(y)) < 0.001, -1, 1)
    with threadpool_limits(2):
        tracemalloc.start()
        TransferRegressor().fit(X, y, domain)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    probe = MOST_ROWS * 50 * 8  # a copy, of a size that does not grow with the rows
    assert peak < probe + 0.1 * 400_000 * 50 * (4 if container == "float32" else 8)


def test_the_thread_limit_is_restored():
    X, y, _ = rows()
    Moments.from_arrays(X, y)
    with threadpool_limits(2):
        before = threadpool_info()
        Moments.from_arrays(X, y)
        assert threadpool_info() == before


def test_no_pass_of_a_fit_wakes_the_threads_of_blas(monkeypatch):
    seen, add = set(), Sums.add

    def watched(sums, rows):
        seen.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        add(sums, rows)

    monkeypatch.setattr(Sums, "add", watched)
    X = np.random.default_rng(0).normal(size=(1000, 51))
    with threadpool_limits(2):
        TransferRegressor().fit(X[:, 1:], X[:, 0], np.repeat([1, -1], [700, 300]))
    assert seen == {1}


def test_the_users_limit_works_after_a_fit_in_a_worker_thread():
    code = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
from transfer_cvx import TransferRegressor

X = np.random.default_rng(0).normal(size=(60, 21))
with ThreadPoolExecutor(1) as worker:
    worker.submit(TransferRegressor().fit, X[:, 1:], X[:, 0]).result()
    with threadpool_limits(1):
        print(max(library["num_threads"] for library in threadpool_info()))
"""
    two_threads = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=two_threads).strip() == b"1"


def test_a_single_threaded_blas_among_others_does_not_stop_threading():
    code = (
        "import scs, threadpoolctl, transfer_cvx._threads as t; t._blas();"
        "threadpoolctl.threadpool_limits(2); print(t.borrow_blas_threads(2).__enter__())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "2"


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="limit of 10,000"):
        Moments.from_arrays(sparse.eye_array(3, 100 * MAX_FEATURES), np.ones(3))


def test_no_rows_is_an_error():
    with pytest.raises(ValueError, match="no rows"):
        Moments.from_batches([])

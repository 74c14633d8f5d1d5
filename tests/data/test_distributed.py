import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from tests.samples import point, sample
from transfer_cvx import Moments, TransferRegressor

DATA = sample(n_source=6000, shifts=(0.2,))
X, Y = DATA.source[0] + 100, DATA.source[1]
WEIGHTS = np.random.default_rng(0).random(len(Y))
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(price=Y, weight=WEIGHTS)


def assert_same_fit(moments):
    target = Moments.from_arrays(DATA.target[0] + 100, DATA.target[1])
    fits = [
        point(TransferRegressor().fit_moments(source, target))
        for source in (moments, Moments.from_arrays(X, Y, WEIGHTS))
    ]
    assert moments.count == len(Y)
    np.testing.assert_allclose(*fits, rtol=1e-8)


def test_arrays_with_unlike_chunks():
    chunked = da.from_array(X, chunks=(700, 2)), da.from_array(Y, chunks=1100)
    assert_same_fit(Moments.from_dask(*chunked, WEIGHTS))


def test_frame_with_empty_partitions():
    padded = pd.concat([FRAME.assign(weight=-1.0), FRAME], ignore_index=True)
    frame = dd.from_pandas(padded, npartitions=11)
    moments = Moments.from_dask(frame[frame.weight >= 0], y="price", sample_weight="weight")
    assert moments.feature_names == tuple("abcdef")
    assert_same_fit(moments)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="'cost' is not a column"):
        Moments.from_dask(dd.from_pandas(FRAME), y="cost")
    with pytest.raises(ValueError, match="y has 5 values"):
        Moments.from_dask(da.from_array(X), Y[:5])
    with pytest.raises(ValueError, match="use Moments.from_arrays"):  # noqa: RUF043
        Moments.from_dask(FRAME, y="price")


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # the killed worker's sockets
def test_a_cluster_that_loses_a_worker_mid_run(tmp_path):
    marker = str(tmp_path / "killed")

    def die_once(part):
        if part.index[0] == 3000 and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return part

    frame = dd.from_pandas(FRAME, npartitions=12).map_partitions(die_once, meta=FRAME[:0])
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster),
    ):
        moments = Moments.from_dask(frame, y="price", sample_weight="weight")
    assert Path(marker).exists()
    assert_same_fit(moments)

"""Threads, memory and clusters."""

import multiprocessing
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask.bag
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from hmmkit import HMM
from hmmkit.emissions import Categorical, Columns, Gaussian, Regression
from hmmkit.engine.threads import for_each
from hmmkit.learning.bags import BagData
from tests import planted

MODEL = planted.two_levels(1)
LONG = MODEL.sample(300_000, 0)[0]


def refine(**settings):
    return planted.two_levels(2).set_params(max_iter=4, tol=0, **settings)


@pytest.mark.parametrize("X", [LONG, LONG.reshape(3000, 100, 1)], ids=["one", "many"])
def test_results_do_not_depend_on_the_threads(X):
    one, five = refine(n_jobs=1).fit(X), refine(n_jobs=5).fit(X)
    assert_array_equal(one.transmat_, five.transmat_)
    assert_array_equal(np.vstack(one.predict_proba(X)), np.vstack(five.predict_proba(X)))


def test_a_default_fit_does_not_depend_on_the_threads():
    one, five = (
        HMM(Gaussian(), 3, random_state=0, n_jobs=n, tol=1e-6).fit(LONG[:15_000]) for n in (1, 5)
    )
    assert_array_equal(one.transmat_, five.transmat_)


def test_thread_limits_are_respected_and_restored():
    before, used = threadpool_info(), set()
    with threadpool_limits(1):
        for_each(
            lambda _: MODEL.score(LONG) and threading.get_ident(),
            range(4),
            lambda _, i: used.add(i),
        )
    assert used == {threading.get_ident()}
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(MODEL.score, [LONG] * 8))) == 1
    assert [i["num_threads"] for i in threadpool_info()] == [i["num_threads"] for i in before]


def test_threads_do_not_pile_up():
    before = threading.active_count()
    for _ in range(300):
        for_each(abs, range(3), lambda *_: None, n_jobs=3)
    assert threading.active_count() <= before + 2


@pytest.mark.skipif(sys.platform != "linux", reason="Needs fork.")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_can_use_threads():
    model = planted.two_levels(1).set_params(n_jobs=2)
    expected = model.score(LONG)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(model.score, [LONG]).get(60) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="Needs signals.")
def test_ctrl_c_stops_a_fit():
    code = (
        "from tests.test_scale import *\n"
        "import signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "model = refine().fit(LONG)\n"
        "threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()\n"
        "model.set_params(max_iter=10**9).fit(LONG)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120
    )
    assert "KeyboardInterrupt" in result.stderr


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_memory_map_is_never_loaded_whole(dtype, tmp_path):
    X = np.memmap(tmp_path / "rows", dtype, "w+", shape=12_000_000)
    X.reshape(40, -1)[:] = LONG[:, 0]
    model = HMM(
        Gaussian() if dtype is np.float32 else Categorical(), n_init=1, max_iter=1, tol=0, n_jobs=2
    )
    model.fit(X[:300_000])
    tracemalloc.start()
    model.fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


def test_a_request_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"4,800\.0 GB"):
        MODEL.n_best(LONG, 2_000_000)


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


PARTS = planted.sequences(planted.two_levels(3), range(200, 230))[0]


def test_a_cluster_gives_the_local_answers(client):
    bag = dask.bag.from_sequence(PARTS, npartitions=5)
    local, remote = refine().fit(PARTS), refine().fit(bag)
    assert_allclose(remote.transmat_, local.transmat_, rtol=1e-8)
    assert_allclose(remote.emission_.covariances_, local.emission_.covariances_, rtol=1e-8)
    assert_allclose(remote.score(bag), local.score(PARTS), rtol=1e-8)
    assert_array_equal(
        np.concatenate(remote.predict(bag).compute()), np.concatenate(local.predict(PARTS))
    )


def test_a_default_fit_of_symbols_on_a_cluster(client):
    words = [[f"w{round(x)}" for x in part.ravel()] for part in PARTS]
    local, remote = (
        HMM(Categorical(), random_state=0).fit(X)
        for X in (words, dask.bag.from_sequence(words, npartitions=4))
    )
    assert_allclose(remote.emission_.probs_, local.emission_.probs_, atol=1e-8)


def test_columns_by_name_on_a_cluster(client):
    frames = [pd.DataFrame({"y": part[1:, 0], "x": part[:-1, 0]}) for part in PARTS[:6]]
    model = HMM(Columns([("line", Regression("y"), ["x", "y"])]), random_state=0)
    remote = model.fit(dask.bag.from_sequence(frames, npartitions=2)).score(frames)
    assert remote == pytest.approx(model.fit(frames).score(frames), rel=1e-8)
    with pytest.raises(ValueError, match="same columns"):
        model.fit(dask.bag.from_sequence([frames[0], frames[1][["x", "y"]]], npartitions=2))


def test_a_fit_survives_the_loss_of_a_worker(client, monkeypatch):
    expect, passes = BagData.expect, []

    def lose_a_worker(data, model):
        passes.append(set(client.nthreads()))
        if len(passes) == 3:
            holder = next(worker for worker, keys in client.has_what().items() if keys)
            nanny = next(w for w in client.cluster.workers.values() if w.worker_address == holder)
            client.sync(nanny.kill)
        return expect(data, model)

    monkeypatch.setattr(BagData, "expect", lose_a_worker)
    remote = refine().fit(dask.bag.from_sequence(PARTS, npartitions=6))
    assert passes[0] != passes[-1]
    assert_allclose(remote.history_, refine().fit(PARTS).history_, rtol=1e-10)

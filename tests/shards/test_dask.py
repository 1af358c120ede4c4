import collections
import os
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from djcore import (
    HMM,
    FisherFeatures,
    FisherKernelClassifier,
    JointDensityClassifier,
    JointDensityClassifierCV,
    KernelLogisticRegression,
    LogLinearClassifier,
    Mixture,
    fisher_kernel,
)
from djcore._kernels.threads import ThreadPool, current_pool
from djcore.auto import Model
from djcore.sources import Categorical, Gaussian, HiddenMarkov, Text
from djcore.text import Vectorizer

from ..commands import documents, folder, people, predicted, run, tagged, write_tagged  # noqa: F401
from ..sources.test_hidden_markov import table as table_of_reads

# ruff: noqa: E402
dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

import dask.array as da
import dask.bag as db
import dask.dataframe as dd

from djcore._shards.cluster.batches import dask_batches
from djcore._shards.cluster.session import Session, balance
from djcore._shards.cluster.shards import ClusterShards

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "silence_logs": 50,
}


@pytest.fixture(scope="module")
def cluster():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield cluster, client


@pytest.fixture
def client(cluster):
    # A nanny cannot replace a killed worker during a test, as the config then holds the client.
    for nanny in cluster[0].workers.values():
        if not nanny.is_alive():
            cluster[0].sync(nanny.instantiate)
    cluster[1].wait_for_workers(2, timeout=60)
    with dask.config.set(scheduler=cluster[1]):
        yield cluster[1]


@pytest.fixture(params=[pytest.param("cluster", marks=pytest.mark.slow), "threads"])
def scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.fixture
def session(client):
    with Session(client) as session:
        yield session


def soon(condition):
    end = time.monotonic() + 20
    while not condition() and time.monotonic() < end:
        time.sleep(0.02)
    return condition()


def gathered(X, y=None, weights=None):
    with ThreadPool():
        return dask_batches(X, y, weights).collect(lambda batch: batch)


def test_shards_run_on_every_worker_with_its_threads(session):
    shards = ClusterShards.of(session, range(5))
    assert len(set(shards.collect(lambda k: os.getpid()))) == 2
    assert shards.collect(lambda k: current_pool().size) == [1] * 5


def test_blocks_are_balanced_and_move_little():
    assert balance([None] * 6, {"a": 2, "b": 1}) == list("aaaabb")
    assert balance(list("babab"), {"a": 1, "b": 1}) == list("babab")
    assert balance(list("aabbcc"), {"a": 1, "c": 1}) == list("aaaccc")
    assert balance(list("aaaa"), {"a": 1, "b": 1}) == list("aabb")


def test_a_warning_from_many_shards_arrives_once(session):
    def warn(k):
        warnings.warn("Mind this.", FutureWarning, stacklevel=1)
        return k

    with pytest.warns(FutureWarning, match="Mind this") as warned:
        assert ClusterShards.of(session, range(4)).map(warn).total(warn) == 6
    assert len(warned) == 1


def test_large_arguments_are_sent_once_without_a_warning(session):
    large = np.arange(1_500_000.0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        shards = ClusterShards.of(session, range(20))
        copies = shards.collect(lambda k, a: (os.getpid(), a.ctypes.data, a[-1]), large)
    assert len(set(copies)) == 2 and copies[0][2] == large[-1]


def test_views_are_counted_once(session, client):
    def counted():
        return sum(client.run(lambda dask_worker: dask_worker.state.nbytes).values()) / 8e6

    shards = ClusterShards.of(session, range(2)).map(lambda k: np.ones(500_000))
    shards = shards.map(lambda a: {"view": a[1:]}).map(lambda d: [d["view"][1:]])
    assert soon(lambda: 1 < counted() < 1.1)
    shards = shards.map(lambda views: views[0][:250_000].copy())
    assert soon(lambda: 0.5 < counted() < 0.6)


@pytest.mark.parametrize("form", ["unknown", "array"])
def test_labels_and_weights_are_split_like_the_rows(form, scheduler):
    rows = np.arange(20)
    X = da.from_array(np.c_[rows, -rows, rows], ((0, 7, 0, 1, 12, 0), (2, 1)))
    y = da.from_array(rows, ((3, 0, 4, 9, 4),))
    if form == "unknown":
        X, y = X[X[:, 0] >= 0], y[y >= 0]
    y = rows if form == "array" else y
    batches = gathered(X, y, da.from_array(2.0 * rows, 6))
    assert [batch.X.shape for batch in batches] == [(n, 3) for n in (0, 7, 0, 1, 12, 0)]
    for batch in batches:
        assert_array_equal(batch.y, batch.X[:, 0])
        assert_array_equal(batch.sample_weight, -2 * batch.X[:, 1])


def test_labels_that_do_not_match_are_refused(client):
    frame = pd.DataFrame({"x": np.arange(6.0), "y": list("aaabbb")}).iloc[::-1]
    X = dd.from_pandas(frame[["x"]], npartitions=2)
    with pytest.raises(ValueError, match="inconsistent numbers of samples: 6 and 5"):
        gathered(X, da.ones(5))
    with pytest.raises(ValueError, match="y has the index of X in another order"):
        gathered(X, frame["y"])


@pytest.mark.slow
def test_shuffled_rows_keep_their_labels(client):
    frame = dd.from_pandas(pd.DataFrame({"x": range(99), "y": range(99)}), npartitions=3)
    frame = frame.shuffle("x", ignore_index=True)
    batches = gathered(frame[["x"]], frame["y"])
    assert sum(len(batch.X) for batch in batches) == 99
    assert all(batch.X["x"].tolist() == batch.y.tolist() for batch in batches)


def counts(n=240, width=30):
    rng, y = np.random.default_rng(0), np.repeat(["a", "b", "c"], n // 3)
    return rng.poisson(rng.gamma(1, 0.3, (3, width)).repeat(n // 3, axis=0)).astype(float), y


def blocks(X, heights=(80, 0, 100, 60)):
    return da.from_array(X, (heights, X.shape[1]), asarray=False)


def table(n=240):
    rng, frame = np.random.default_rng(0), people(n).sort_values("label", ignore_index=True)
    rich = frame["label"] == ">50K"
    frame["note"] = [" ".join(f"w{k}" for k in rng.integers(0, 9, 5) + 3 * up) for up in rich]
    frame.loc[::11, "note"] = None
    return frame


@pytest.mark.parametrize(
    ("model", "form", "scheduler"),
    [
        (JointDensityClassifier(tol=1e-7), sparse.csr_matrix, "threads"),
        (JointDensityClassifier("gaussian", tol=1e-7), np.asarray, "threads"),
        pytest.param(
            LogLinearClassifier(0.1, tol=1e-7, class_weight="balanced"),
            sparse.csr_array,
            "cluster",
            marks=pytest.mark.slow,
        ),
    ],
    indirect=["scheduler"],
)
def test_rows_sorted_by_class_give_one_machines_probabilities(model, form, scheduler):
    X, y = counts()
    X, weights = form(X), np.where(np.arange(240) < 180, 1.5, 0.5)
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    model = clone(model).fit(blocks(X), da.from_array(y, 70), weights)
    assert_allclose(model.predict_proba(blocks(X)).compute(), expected, atol=1e-3)


@pytest.mark.slow
def test_frames_with_text_categories_and_missing_values(client):
    frame, sources = table(), [Gaussian("age"), Categorical("job"), Text("note")]
    lazy = dd.from_pandas(frame, npartitions=4).astype({"job": "category"})
    lazy, frame = lazy.map_partitions(without_middle_rows), without_middle_rows(frame)
    X = frame.drop(columns="label")
    expected = JointDensityClassifier(sources, tol=1e-7).fit(X, frame["label"])
    model = clone(expected).fit(lazy.drop(columns="label"), lazy["label"])
    assert_allclose(model.predict_proba(lazy).compute(), expected.predict_proba(X), atol=1e-3)
    assert model.score(lazy, lazy["label"]) == model.score(X, frame["label"])
    assert_allclose(model.impute(lazy).compute()["age"], model.impute(X)["age"])


def without_middle_rows(frame):
    return frame[(frame.index < 60) | (frame.index >= 120)]


def test_bags_of_strings():
    frame = documents()
    texts, labels = frame["text"].tolist(), frame["label"].tolist()
    bag = db.from_sequence(texts, npartitions=3).map(str.strip)
    expected = JointDensityClassifier("text", tol=1e-7).fit(texts, labels)
    model = clone(expected).fit(bag, db.from_sequence(labels, npartitions=4))
    assert_allclose(model.predict_proba(bag).compute(), expected.predict_proba(texts), atol=1e-3)


def test_a_mixture_and_its_criteria(scheduler):
    X, _ = counts()
    expected, weights = (
        Mixture(n_components=3, random_state=0, tol=1e-7).fit(X),
        np.arange(240) // 80,
    )
    model = clone(expected).fit(blocks(X))
    assert model.score(blocks(X)) == pytest.approx(expected.score(X), abs=1e-3)
    assert model.bic(blocks(X), weights) == pytest.approx(model.bic(X, weights))


METHODS = "predict predict_proba predict_log_proba decision_function predict_joint_log_proba"
METHODS += " score_samples component_proba impute transform"


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_matrix, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        JointDensityClassifier(n_components=2, random_state=0),
        LogLinearClassifier(),
        Mixture(n_components=2, random_state=0),
        FisherFeatures(Mixture(n_components=2, random_state=0)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_predictions_are_lazy_and_know_their_form(model, form):
    X, y = counts()
    X = form(X)
    model = clone(model).fit(X, y == "a" if form is np.float32 else y)
    for name in filter(lambda name: hasattr(model, name), METHODS.split()):
        expected, lazy = getattr(model, name)(X), getattr(model, name)(blocks(X))
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert type(lazy._meta) is type(expected) is type(lazy.blocks[1].compute())
        found = lazy.compute()
        if sparse.issparse(found):
            found, expected = found.toarray(), expected.toarray()
        if name == "predict":
            assert_array_equal(found, expected)
        else:
            assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_a_lazy_prediction_keeps_its_model_and_checks_early(client):
    X, y = counts()
    model = LogLinearClassifier().fit(X, y)
    # It is large enough for Dask to warn of a graph that holds it.
    model.ballast_, expected = np.zeros(1_500_000), model.predict(X)
    lazy = model.predict(blocks(X))
    model.fit(X, y[::-1])
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert_array_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="X has 29 features"):
        model.predict(blocks(X[:, 1:]))
    with pytest.raises(NotFittedError):
        Mixture().predict(blocks(X))


def test_a_lazy_error_names_the_block_that_its_row_is_in():
    X, y = counts()
    model = JointDensityClassifier().fit(X, y)
    X[200, 3] = -1
    with pytest.raises(ValueError, match=r"In block 3 of X.*column 3 holds -1 in row 20\."):
        model.predict(blocks(X)).compute()


def test_the_accuracy_passes_over_unlabelled_rows():
    X, y = counts()
    y[:85], weights = "?", np.arange(240.0)
    model = JointDensityClassifier(unlabeled="?", generative_weight=0.1).fit(X, y)
    y[-20:] = "b"
    assert model.score(blocks(X), y, weights) == pytest.approx(model.score(X, y, weights))


@pytest.mark.parametrize("fit_on", ["all", "each", "b"])
def test_fisher_features_are_fitted_in_blocks(fit_on):
    X, y = counts()
    X = sparse.csr_matrix(X)
    expected = FisherFeatures(Mixture(), fit_on=fit_on).fit(X, y).transform(X)
    found = FisherFeatures(Mixture(), fit_on=fit_on).fit_transform(blocks(X), y).compute()
    assert_allclose((found @ found.T).toarray(), (expected @ expected.T).toarray(), atol=1e-6)


def test_what_needs_rows_in_memory_says_so():
    X, y = counts()
    lazy, texts = blocks(X), db.from_sequence(["ACGT", "GGTA"])
    model = JointDensityClassifier().fit(X, y)
    for call in (
        lambda: JointDensityClassifierCV().fit(lazy, y),
        lambda: FisherKernelClassifier(Mixture()).fit(lazy, y),
        lambda: KernelLogisticRegression().fit(lazy, y),
        lambda: FisherFeatures(HMM()).fit(texts),
        lambda: HMM().fit(texts),
        lambda: Vectorizer().fit(texts),
        lambda: model.explain(lazy),
        lambda: fisher_kernel(model, lazy),
    ):
        with pytest.raises(TypeError, match="needs rows in memory, but got a Dask"):
            call()


@pytest.mark.slow
def test_other_input_never_imports_dask():
    code = (
        "import djcore, sys; djcore.Mixture().fit([[1, 2]]).predict([[2, 1]]); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "dask" not in loaded.stdout.split()


def in_mid_fit(monkeypatch, action):
    """Act before the third iteration's sums."""
    total, calls = ClusterShards.total, collections.Counter()

    def hooked(self, function, *args):
        calls[function] += 1
        if calls[function] == 3 and not calls["done"]:
            calls["done"] = 1
            action()
        return total(self, function, *args)

    monkeypatch.setattr(ClusterShards, "total", hooked)
    return calls


@pytest.mark.slow
def test_nothing_is_left_after_an_error_or_an_interruption(cluster, client, monkeypatch):
    X, y = counts()
    assert soon(lambda: not cluster[0].scheduler.tasks)
    corrupt = X.copy()
    corrupt[200, 3] = -1
    with pytest.raises(ValueError, match="column 3 holds -1 in row 200") as error:
        JointDensityClassifier().fit(blocks(corrupt), y)
    in_mid_fit(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    # A background job inherits a Ctrl-C that is ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as interruption:
            JointDensityClassifier().fit(blocks(X), y)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert error.tb and interruption.tb and soon(lambda: not cluster[0].scheduler.tasks)


def test_a_cluster_without_workers_does_not_hang(monkeypatch):
    monkeypatch.setattr("djcore._shards.cluster.session._POLL_SECONDS", 0.02)
    monkeypatch.setattr("djcore._shards.cluster.session._NO_WORKERS_TIMEOUT", "0.1s")
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty,
        distributed.Client(empty),
        pytest.raises(RuntimeError, match="no running worker"),
    ):
        Mixture().fit(blocks(counts()[0]))


@pytest.mark.slow
def test_the_schedulers_own_timeout_gives_the_same_error(monkeypatch):
    monkeypatch.setattr("djcore._shards.cluster.session._POLL_SECONDS", 60)
    with (
        dask.config.set({"distributed.scheduler.no-workers-timeout": "0.1s"}),
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty,
        distributed.Client(empty),
        pytest.raises(RuntimeError, match=r"no running worker for 0\.1 s"),
    ):
        Mixture().fit(blocks(counts()[0]))


def trained(cluster, *arguments, status=0):
    """On this machine, and on the cluster."""
    remote = ["--scheduler", cluster[0].scheduler_address]
    return [
        run("train", *arguments, "--fast", "-o", f"{k}.djc", *more, status=status).stderr
        for k, more in enumerate([[], remote])
    ]


@pytest.mark.slow
def test_workers_read_files_as_one_machine_does(cluster, client):
    frame = table().assign(split=np.where(np.arange(240) < 200, "train", "test"))
    names = [f"part{k}.csv" for k in range(6)]
    for k, name in enumerate(names):
        frame.iloc[40 * k : 40 * k + 40, :: (-1) ** k].to_csv(name, index=False)
    local_log, remote_log = trained(cluster, *names, "--set", "tol=1e-7")
    assert local_log.splitlines()[1:4] == remote_log.splitlines()[1:4]
    assert remote_log.startswith("Read 200 rows") and "on the workers" in remote_log
    found = [predicted(f"{k}.djc", names[0], "--proba").iloc[:, -1].astype(float) for k in (0, 1)]
    assert_allclose(*found, atol=1e-3)
    with open(names[4], "a") as file:
        file.write("1,2,3,4,5,6,7\n")
    local_log, remote_log = trained(cluster, *names, status=1)
    assert local_log == remote_log and "part4.csv, line 42" in remote_log


@pytest.mark.slow
def test_only_one_workers_file_has_several_labels_a_row(cluster, client):
    texts, labels = tagged(600)
    write_tagged("a.jsonl", texts[:300], [row[0] if row else None for row in labels[:300]])
    write_tagged("b.jsonl", texts[300:], labels[300:])
    local_log, remote_log = trained(cluster, "a.jsonl", "b.jsonl", "--set", "tol=1e-7")
    assert local_log.splitlines()[:3] == remote_log.splitlines()[:3]
    assert "several labels a row" in remote_log and "Held-out P@1" in remote_log
    found = [predicted(f"{k}.djc", "a.jsonl", "--proba").iloc[:, 1:].astype(float) for k in (0, 1)]
    assert_allclose(*found, atol=2e-3)


@pytest.mark.slow
def test_svmlight_files_share_their_width_and_first_index(cluster, client, tmp_path):
    (tmp_path / "a.svm").write_text("1 1:2 2:1\n1 2:3\n")
    (tmp_path / "b.svm").write_text("2 0:1 3:1\n2 5:2\n")
    trained(cluster, "a.svm", "b.svm")
    assert Model.load("1.djc").schema == Model.load("0.djc").schema
    (tmp_path / "b.svm").write_text("2 0:1 3:1\n2 5:-2\n")
    local_log, remote_log = trained(cluster, "a.svm", "b.svm", "--sources", "multinomial", status=1)
    assert (
        local_log.splitlines()[-1] == remote_log.splitlines()[-1] and "b.svm, line 2" in remote_log
    )


@pytest.mark.slow
def test_a_killed_worker_changes_nothing_but_scattered_rows_are_lost(client, monkeypatch):
    X, y = counts()
    expected = JointDensityClassifier().fit(blocks(X), y)
    worker, pid = min(client.run(os.getpid).items())
    futures = [client.scatter(X[k : k + 120], workers=[worker]) for k in (0, 120)]
    scattered = da.concatenate([da.from_delayed(part, (120, 30), float) for part in futures])
    calls = in_mid_fit(monkeypatch, lambda: os.kill(pid, signal.SIGTERM))
    model = JointDensityClassifier().fit(blocks(X), y)
    assert calls["done"] and worker not in client.nthreads()
    assert_array_equal(model.parameters_, expected.parameters_)
    with pytest.raises(RuntimeError, match="lost rows that it cannot compute again"):
        JointDensityClassifier().fit(scattered, y)


def test_hidden_markov_beside_a_column(scheduler):
    X, y = table_of_reads(12)
    model = JointDensityClassifier([Gaussian("size"), HiddenMarkov("read")], tol=1e-7)
    frame = dd.from_pandas(X.assign(label=y), npartitions=3)
    # EM, since the cluster takes long over each of a gradient method's many iterations.
    model.set_params(generative_weight=1, C=np.inf, max_iter=5)
    with warnings.catch_warnings(action="ignore"):
        found = clone(model).fit(frame[list(X)], frame.label).predict_proba(frame[list(X)])
        assert_allclose(found.compute(), model.fit(X, y).predict_proba(X), atol=1e-9)

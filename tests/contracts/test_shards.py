"""What every kind of `Shards` must do, against plain Python."""

import operator
import time
from functools import partial, reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from djcore import JointDensityClassifier
from djcore._kernels.threads import ThreadPool, parallel_map
from djcore._shards.base import Batch
from djcore._shards.disk import Disk
from djcore._shards.local import LocalShards

from ..helpers import corpus


@pytest.fixture(scope="module")
def client():
    """Workers in this process start quickly. Over TCP, all that they send is still pickled."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["memory", "budget", "disk", "disk, one thread", "cluster"])
def shards_of(request, tmp_path):
    """A function from a list of items to shards."""
    if request.param == "cluster":
        client = request.getfixturevalue("client")
        from djcore._shards import ClusterShards, Session

        with Session(client) as session:
            yield partial(ClusterShards.of, session)
    elif request.param.startswith("disk"):
        with Disk(1 << 30, 3 if request.param == "disk" else 1, tmp_path) as disk:
            yield disk.shards
    else:
        with ThreadPool(2):
            yield partial(LocalShards, budget=0 if request.param == "budget" else None)


def identity(item):
    return item


def tree_sum(terms):
    while len(terms) > 1:
        terms = [reduce(operator.add, terms[k : k + 8]) for k in range(0, len(terms), 8)]
    return terms[0]


def test_results_come_in_order_and_functions_get_a_pool(shards_of):
    shards = shards_of(list(range(11)))
    assert len(shards) == 11
    found = shards.collect(lambda k, step: parallel_map(abs, [-k, -k - step]), 5)
    assert found == [[k, k + 5] for k in range(11)]


@pytest.mark.parametrize("n", [1, 2, 8, 9, 17, 21, 64, 65, 73, 130])
def test_a_total_has_the_bits_of_one_fixed_tree(n, shards_of):
    rng = np.random.default_rng(n)
    terms = list(rng.normal(size=(n, 600)) * 10.0 ** rng.integers(-8, 8, (n, 600)))
    factor, shards = rng.random(600), shards_of(terms)
    for _ in range(2):
        found = shards.total(lambda term, factor: Batch(term * factor, [1], None), factor)
        assert_array_equal(found.X, tree_sum([term * factor for term in terms]))
        assert found[1:] == ([n], None)


def test_map_zip_select_and_group(shards_of):
    shards = shards_of(list(range(5)))
    mapped = shards.map(lambda k, letter, end: letter * k + end, "!", per_shard="abcde")
    nested = shards.zip(mapped.zip(shards)).select([3, 1, 3])
    expected = [(3, ("ddd!", 3)), (1, ("b!", 1)), (3, ("ddd!", 3))]
    assert nested.collect(identity) == nested.map(identity).collect(identity) == expected
    assert mapped.group([[2], [0, 1]]).collect(identity) == [("cc!",), ("!", "b!")]
    assert shards.collect(identity) == list(range(5))


def test_an_empty_selection(shards_of):
    empty = shards_of([1, 2]).select([])
    assert len(empty) == 0 and empty.map(identity).collect(identity) == []


def test_only_a_single_shard_in_memory_gives_its_item(shards_of):
    shards = shards_of([1, 2]).map(lambda k: 10 * k)
    assert shards.single_item is None
    assert shards.select([1]).single_item == (20 if isinstance(shards, LocalShards) else None)


def test_items_come_back_as_they_were(shards_of):
    rng, n = np.random.default_rng(0), 20_000
    wide, texts = rng.random((n, 4)), [f"text {k}" for k in range(n)]
    arrays = [wide, wide.T, wide[::-2, 1:], np.asfortranarray(wide), wide[:0], wide[:3]]
    arrays += [np.broadcast_to(1.5, n), np.arange(n).astype("M8[us]"), np.array(texts, object)]
    frame = pd.DataFrame({"x": wide[:, 0], "t": texts, "c": pd.Categorical(texts[:4] * (n // 4))})
    X = sparse.csr_matrix(rng.random((n, 9)) * (rng.random((n, 9)) < 0.2))
    (found,) = shards_of([(arrays, frame, X, texts)]).map(identity).collect(identity)
    for array, expected in zip(found[0], arrays, strict=True):
        assert_array_equal(array, expected, strict=True)
    assert found[0][3].flags.f_contiguous
    pd.testing.assert_frame_equal(found[1], frame)
    assert (found[2] != X).nnz == 0
    assert found[3] == texts


@pytest.mark.parametrize("method", ["map", "collect", "total"])
def test_the_first_shards_error_is_raised_as_it_is(method, shards_of):
    def fail(k):
        time.sleep(0.05 * (k == 1))
        return {0: 0}[k]

    shards = shards_of([0, 1, 2])
    with pytest.raises(KeyError, match=r"^1$"):
        # With a budget, `map` calls nothing until its result is used.
        getattr(shards, method)(fail).collect(identity)
    assert shards.total(identity) == 3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_fit_has_the_bits_of_one_thread_in_memory(shards_of):
    X, y = corpus(n_words=40)
    batches = [Batch(X[k : k + 40], y[k : k + 40]) for k in (0, 40, 80)]
    found, expected = (
        JointDensityClassifier(generative_weight=0.1, max_iter=3).fit(shards, None)
        for shards in (shards_of(batches), LocalShards(batches))
    )
    assert_array_equal(found.parameters_, expected.parameters_)

"""joblib, and MLflow with its default format, skops. The last two are tested where installed."""

import functools
import json

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from djcore._fields import PicklesByFields

from ..saved import CASES, answers, fitted

KINDS = ["text", "compact", "sparse", "table", "labels-compact", "loglinear", "mixture", "hmm"]
estimator_and_rows = functools.cache(fitted)


def assert_same_answers(loaded, model, X):
    for method, expected in answers(model, X).items():
        np.testing.assert_array_equal(answers(loaded, X, [method])[method], expected, method)


@pytest.mark.parametrize("name", KINDS)
def test_joblib_loads_a_model_into_read_only_memory_maps(name, tmp_path):
    model, X = estimator_and_rows(name)
    joblib.dump(model, tmp_path / "m")
    assert_same_answers(joblib.load(tmp_path / "m", mmap_mode="r"), model, X)


@pytest.mark.parametrize("name", KINDS)
def test_the_state_is_plain_data_and_public_classes(name):
    """So that skops can store it, and a user need only trust the classes that they can import."""

    def check(value):
        if isinstance(value, PicklesByFields):
            assert not type(value).__name__.startswith("_")
            check(value.__getstate__())
        elif type(value) in (dict, list, tuple):
            for item in value.values() if isinstance(value, dict) else value:
                check(item)
        else:
            plain = str | int | float | slice | type | np.ndarray | np.generic | np.dtype | None
            assert isinstance(value, plain | sparse.csr_array | pd.StringDtype)

    check(estimator_and_rows(name)[0])


# These keep training rows as a data frame, which skops cannot store.
WITH_FRAMES = "fisher-table", "stream-weighted", "labels-stream"


@pytest.mark.parametrize("name", [name for name in CASES if name not in WITH_FRAMES])
def test_skops_stores_every_kind(name):
    skops = pytest.importorskip("skops.io")
    model, X = estimator_and_rows(name)
    data = skops.dumps(model)
    assert_same_answers(skops.loads(data, skops.get_untrusted_types(data=data)), model, X)


@pytest.mark.parametrize("form", ["skops", "cloudpickle"])
def test_mlflow_stores_and_serves_a_model(form, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    mlflow, skops = pytest.importorskip("mlflow"), pytest.importorskip("skops.io")
    server = pytest.importorskip("mlflow.pyfunc.scoring_server")
    model, X = estimator_and_rows("text")
    mlflow.sklearn.save_model(
        model,
        str(tmp_path / "m"),
        serialization_format=form,
        skops_trusted_types=skops.get_untrusted_types(data=skops.dumps(model)),
        pip_requirements=["djcore"],
    )
    served = mlflow.pyfunc.load_model(str(tmp_path / "m"))
    for body in ({"inputs": X}, {"dataframe_records": [{"text": text} for text in X]}):
        reply = server.invocations(json.dumps(body), "application/json", served, None)
        assert json.loads(reply.response) == {"predictions": model.predict(X).tolist()}

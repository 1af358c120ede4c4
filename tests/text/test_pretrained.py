"""Encoders by name or folder. Those that need the model skip where it cannot be had."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import djcore
from djcore import JointDensityClassifier
from djcore.sources import Embedding, Text
from djcore.text import Embedder, _pretrained

from ..commands import predicted, run

NAME = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["a puppy barks", "my kitten sleeps", "the horse runs", "a red truck", "the bus", "my car"]
LABELS = ["animal"] * 3 + ["vehicle"] * 3


@pytest.fixture(scope="module")
def snapshot():
    try:
        return _pretrained._download(NAME, None)
    except (ImportError, OSError) as error:
        pytest.skip(str(error))


@pytest.fixture
def copied(snapshot, tmp_path):
    (tmp_path / "encoder").mkdir()
    shutil.copy(snapshot / "tokenizer.json", tmp_path / "encoder")
    shutil.copy(snapshot / "onnx" / "model.onnx", tmp_path / "encoder")
    return tmp_path / "encoder"


def test_vectors_have_the_published_similarities(snapshot):
    # The example in sentence-transformers' documentation.
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    V = np.array(Embedder.of(NAME).embed(texts))
    assert_allclose((V @ V.T)[np.triu_indices(3)], [1, 0.666, 0.1046, 1, 0.1411, 1], atol=1e-3)


def test_a_vector_does_not_depend_on_the_other_texts(snapshot):
    model = _pretrained.open_version(_pretrained.find_version(NAME))
    texts = [*TEXTS, "word " * 1000, "\ud800 \N{THUMBS UP SIGN}"]
    assert_allclose(model.encode(texts)[:2], model.encode(texts[:2]), atol=1e-6)


@pytest.mark.slow
def test_the_command_trains_and_predicts_words_that_it_never_saw(snapshot, tmp_path):
    train, test, model = (tmp_path / name for name in ("train.csv", "test.csv", "model"))
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv(train, index=False)
    pd.DataFrame({"text": ["dog", "motorcycle"]}).to_csv(test, index=False)
    run("train", train, "-o", model, "--embed", NAME)
    assert predicted(model, test).label.tolist() == ["animal", "vehicle"]
    assert model.stat().st_size < 200_000


@pytest.mark.slow
def test_a_changed_or_missing_folder_is_refused(copied, tmp_path):
    model = JointDensityClassifier([Text(), Embedding(encoder=copied)]).fit(TEXTS, LABELS)
    djcore.save(model, path := tmp_path / "model")
    assert_array_equal(djcore.load(path).predict_proba(TEXTS), model.predict_proba(TEXTS))
    tokenizer = json.loads((copied / "tokenizer.json").read_bytes())
    tokenizer["normalizer"]["lowercase"] = False
    (copied / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(ValueError, match="has changed since training"):
        djcore.load(path).predict(TEXTS)
    shutil.rmtree(copied)
    with pytest.raises(FileNotFoundError, match="is gone"):
        djcore.load(path).predict(TEXTS)


def test_a_folder_without_a_model_says_what_it_needs(tmp_path):
    with pytest.raises(ValueError, match=r"needs tokenizer\.json, and onnx/model\.onnx"):
        Embedder.of(tmp_path)


def test_no_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[embed\]\""):
        Embedder.of("some/model")


def test_no_network_says_what_to_do(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    pytest.importorskip("onnxruntime")
    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "snapshot_download", offline)
    with pytest.raises(OSError, match="download the model elsewhere"):
        Embedder.of("some/model")


def test_embed_needs_a_text(tmp_path):
    pd.DataFrame({"x": np.arange(20) % 3, "label": [0, 1] * 10}).to_csv(path := tmp_path / "t.csv")
    result = run("train", path, "-o", tmp_path / "model", "--embed", NAME, status=1)
    assert "--embed needs a column of text" in result.stderr


def test_a_cached_model_opens_in_silence(snapshot, capfd):
    assert _pretrained._download.__wrapped__(NAME, snapshot.name) == snapshot
    assert capfd.readouterr() == ("", "")

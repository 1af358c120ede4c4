import io
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from djcore import (
    HMM,
    JointDensityClassifier,
    JointDensityClassifierCV,
    KernelLogisticRegression,
    Mixture,
    plot,
)
from djcore.sources import Gaussian

from ..helpers import ROOT, corpus

matplotlib = pytest.importorskip("matplotlib")
pyplot = pytest.importorskip("matplotlib.pyplot")
matplotlib.use("agg")

ODD = ["$\\nonsense{$", "_hidden", "<b>\x1b\ud800", "W" * 300, "привет"]
EXACT = {"generative_weight": 1, "C": np.inf}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def assert_apart(ax):
    ax.figure.savefig(io.BytesIO(), format="svg")
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent().padded(-0.5) for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("n_classes", [2, 52])
@pytest.mark.slow
def test_top_words_are_the_top_features(n_classes):
    X, y = corpus(10 * n_classes, n_classes=n_classes)
    model, names = JointDensityClassifier().fit(X, y), [f"w{k}" for k in range(X.shape[1])]
    ax = plot.top_words(model, 3, feature_names=names)
    expected = np.column_stack([model.classes_.astype(str), model.top_features(3, names)])
    assert texts(ax) == expected.ravel().tolist()
    assert_apart(ax)


def test_top_words_of_chosen_components_on_given_axes():
    model, ax = Mixture(n_components=3, random_state=0).fit(corpus()[0]), pyplot.subplots()[1]
    assert plot.top_words(model, 1, components=[2], ax=ax) is ax
    assert texts(ax) == ["Component 2", f"column {model.top_features(1)[2, 0]}"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.slow
def test_labels_are_drawn_as_they_are():
    X, y = make_blobs(100, centers=5, center_box=(10, 30), random_state=0)
    X, y = pd.DataFrame(X, columns=ODD[:2]), np.array(ODD, object)[y]
    model = JointDensityClassifier("gaussian").fit(X, y)
    for ax in (plot.top_words(model), plot.component_images(model, (1, 2))):
        assert {ODD[0], "<b>\ufffd\ufffd", "привет"} <= set(texts(ax))
        assert_apart(ax)
    curves = plot.training_curve(model, label=ODD[0])
    plot.training_curve(model, label=ODD[1], ax=curves)
    for ax in (curves, plot.class_borders(model, X, y)):
        assert set(ODD[:2]) <= {text.get_text() for text in ax.get_legend().get_texts()}
        assert_apart(ax)


def test_other_scripts_get_an_installed_font():
    # matplotlib's own STIX fonts have this letter, and its default font does not.
    model = JointDensityClassifier("text").fit(["aa", "bb"], ["の", "b"])
    heading = next(text for text in plot.top_words(model).texts if text.get_text() == "の")
    fonts = matplotlib.font_manager
    font = fonts.get_font(
        fonts.findfont(fonts.FontProperties(family=heading.get_fontfamily()[-1:]))
    )
    assert font.get_char_index(ord("の"))


@pytest.mark.parametrize("relative", [False, True])
def test_images_are_the_class_means(relative):
    X, y = np.random.default_rng(0).normal(size=(60, 6)), np.arange(60) % 3
    model = JointDensityClassifier("gaussian", alpha=0, **EXACT).fit(X, y)
    ax = plot.component_images(model, (2, 3), relative=relative)
    for k, image in enumerate(ax.images):
        assert_allclose(image.get_array().ravel(), X[y == k].mean(0) - relative * X.mean(0))
    assert texts(ax) == ["0", "1", "2"]


def test_training_curve():
    for model in (JointDensityClassifier().fit(*corpus()), HMM(random_state=0).fit(["AACCGT"] * 3)):
        assert_allclose(plot.training_curve(model).lines[0].get_ydata(), model.history_)


def test_tuning_path_compares_on_the_same_folds():
    model = JointDensityClassifierCV().fit(*corpus(length=8))
    results, best = model.cv_results_, model.best_index_
    ax = plot.tuning_path(model)
    drawn = {int(y): x for line in ax.lines[1:] for x, y in line.get_xydata()}
    assert sorted(drawn) == list(range(len(results["params"])))
    for k, n in enumerate(np.minimum(results["n_folds"], results["n_folds"][best])):
        folds = [results[f"split{fold}_test_score"] for fold in range(n)]
        assert drawn[k] == pytest.approx(np.mean([fold[k] - fold[best] for fold in folds]))
    heading, *lines = (label.get_text().split() for label in ax.get_yticklabels())
    assert_allclose(
        [float(line[heading.index("C")]) for line in lines], results["param_C"].astype(float), 0.005
    )


def contours(ax):
    found = [c for c in ax.collections if hasattr(c, "levels")]
    return [[path.vertices for path in c.get_paths()] for c in found]


def test_borders_and_contours_of_two_unit_gaussians():
    X = np.array([[-5, -5], [-5, 5], [1, 5], [1, -5], [5, 5], [5, -5], [-1, 5], [-1, -5.0]])
    y = np.repeat([0, 1], 4)
    model = JointDensityClassifier(Gaussian(covariance=np.eye(2)), alpha=0, **EXACT).fit(X, y)
    (border,), _, (tenth, half), _ = contours(plot.class_borders(model, X, y))
    assert_allclose(border[:, 0], 0, atol=0.01)
    for ring, share in ((tenth, 0.1), (half, 0.5)):
        assert_allclose(np.hypot(*(ring - [-2, 0]).T), np.sqrt(-2 * np.log(share)), atol=0.01)
    assert len(contours(plot.class_borders(model, X, density=False))) == 2


@pytest.mark.slow
def test_borders_of_other_models_and_rows():
    X, y = make_blobs(520, centers=52, cluster_std=0.2, random_state=0)
    ax = plot.class_borders(JointDensityClassifier("gaussian", **EXACT).fit(X, y), X, y)
    assert len(set(texts(ax))) > 40 and ax.get_legend() is None
    frame, y = pd.DataFrame(X - X.min(axis=0), columns=["a", "b"]), X[:, 0] > 0
    for model in (KernelLogisticRegression("rbf"), JointDensityClassifier("poisson")):
        rows = frame.iloc[:4, ::-1].copy()
        rows.iloc[0, 0] = np.nan
        ax = plot.class_borders(model.fit(frame, y), rows, [True, None, "new", False])
        assert ax.get_xlabel() == "a"
        assert sorted(ax.collections[-1].get_offsets()[:, 0]) == sorted(frame.a[1:4])


def test_bad_input():
    X, y = corpus()
    model, words = JointDensityClassifier().fit(X, y), JointDensityClassifier("text")
    for draw, error, message in [
        (lambda: plot.top_words(words), NotFittedError, "not fitted"),
        (lambda: plot.top_words(model, components=[3]), ValueError, "from 0 to 2"),
        (lambda: plot.top_words(model, feature_names=["a"]), ValueError, "1 feature_names"),
        (lambda: plot.component_images(model), ValueError, "300 pixels"),
        (lambda: plot.component_images(words.fit(["aa", "bb"], [0, 1])), ValueError, "Text"),
        (lambda: plot.tuning_path(model), TypeError, "JointDensityClassifierCV"),
        (lambda: plot.class_borders(model, X), ValueError, "two columns"),
    ]:
        with pytest.raises(error, match=message):
            draw()
    assert not pyplot.get_fignums()


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "guide" / "plots.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert {path.name for path in tmp_path.iterdir()} == {"borders.png", "report.html"}


def test_names_of_many_classes_stay_inside_the_axes():
    centres = np.array([(a, b) for a in (0, 0.3, 3, 6, 9, 11.7, 12) for b in (0, 0.3, 4, 7.7, 8)])
    X = np.repeat(centres, 20, axis=0) + np.random.default_rng(0).normal(0, 0.05, (700, 2))
    y = np.repeat([f"Wide name W{k:03}" for k in range(35)], 20)
    model = JointDensityClassifier("gaussian", generative_weight=1, C=np.inf).fit(X, y)
    ax = plot.class_borders(model, X, y, density=False)
    ax.figure.canvas.draw()
    corners = [corner for text in ax.texts for corner in text.get_window_extent().corners()]
    assert len(ax.texts) > 30 and all(ax.bbox.contains(*corner) for corner in corners)

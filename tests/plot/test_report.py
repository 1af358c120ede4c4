import re
import tracemalloc
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

import djcore
from djcore import JointDensityClassifier, JointDensityClassifierCV, LogLinearClassifier
from djcore._store.model_file import load, save
from djcore.plot import _attribution, report
from djcore.sources import Categorical, Gaussian, Text
from djcore.text import Vectorizer

from ..commands import tagged
from ..helpers import corpus, python

TEXTS = [
    "apple pear the",
    "plum apple the",
    "car bus the",
    "bus train the",
    "red blue",
    "blue green",
]
LABELS = ["fruit", "fruit", "travel", "travel", "colour", "colour"]
ELEMENTS = """body h1 h2 p dl dt dd div section table tr th td span small i b bdi ul li article
    header mark svg path text polyline circle title"""


def parsed(page):
    """The body, through a parser that refuses stray markup and control characters."""
    body = page[page.index("<body>") : page.index("</html>")].replace("&ndash;", "-")
    root = ET.fromstring(body.encode())
    assert {element.tag for element in root.iter()} <= set(ELEMENTS.split())
    return root


def text(element):
    return "".join(element.itertext())


def table(root, kind):
    found = next(t for t in root.iter("table") if t.get("class").startswith(kind))
    return [[text(cell) for cell in row] for row in found]


def scores(root):
    return {
        name.text: float(value.text.strip("%").replace(",", "")) for name, value in root.find("dl")
    }


def marked(card, side):
    return {mark.text for mark in card.iter("mark") if mark.get("class").startswith(side)}


@pytest.fixture(scope="module")
def model():
    return JointDensityClassifier("text").fit(TEXTS, LABELS)


def test_numbers_match_scikit_learn(make, monkeypatch):
    monkeypatch.setattr("djcore._metrics._BLOCK_ROWS", 37)
    X, y = corpus(400, length=6, n_classes=4)
    model = make().fit(X[:200], y[:200])
    X, y = X[200:], y[200:]
    root, guess, P = parsed(report(model, X, y)), model.predict(X), model.predict_proba(X)
    bins = pd.Series((guess == y) - P.max(axis=1)).groupby(np.floor(10 * P.max(axis=1)).clip(0, 9))
    expected = {
        "Accuracy": 100 * metrics.accuracy_score(y, guess),
        "Macro F1": 100 * metrics.f1_score(y, guess, average="macro"),
        "Log loss": metrics.log_loss(y, P),
        "ROC AUC": metrics.roc_auc_score(y, P, multi_class="ovr"),
        "Average precision": metrics.average_precision_score(y, P),
        "Calibration error": 100 * bins.sum().abs().sum() / len(y),
        "Mistakes": (guess != y).sum(),
    }
    assert scores(root) == pytest.approx(expected, abs=0.0051)
    rates = [[float(cell[:-1]) / 100 for cell in row[2:5]] for row in table(root, "numbers")[1:]]
    truth = np.transpose(metrics.precision_recall_fscore_support(y, guess, average=None)[:3])
    np.testing.assert_allclose(rates, truth, atol=0.00051)
    counts = [[int(cell or 0) for cell in row[1:]] for row in table(root, "matrix")[1:]]
    assert counts == metrics.confusion_matrix(y, guess).tolist()
    surest = np.argmax(P.max(axis=1) * (guess != y))
    assert text(root.find(".//small[@class='id']")) == f"row {surest + 1}"


def test_unlabelled_and_unseen_rows(model):
    y = ["fruit", None, "boats", np.nan, "fruit", "colour"]
    root = parsed(report(model, TEXTS, y, ids=pd.Series(list("abcdef"), index=range(6, 0, -1))))
    assert scores(root)["Accuracy"] == 50
    P = model.predict_proba(TEXTS)
    assert scores(root)["Log loss"] == pytest.approx(
        -np.log(P[[0, 4, 5], [1, 1, 0]]).mean(), abs=1e-3
    )
    assert [text(e) for e in root.iterfind(".//small[@class='id']")] == ["e", "c"]
    assert table(root, "numbers")[-1][:2] == ["boats not in training", "1"]
    assert "2 more skipped" in text(root)


@pytest.mark.parametrize(("trained", "given"), [(int, str), (str, int), (int, float)])
def test_labels_match_across_types(trained, given):
    y = [1, 1, 2, 2, 3, -1]
    model = JointDensityClassifier("text", unlabeled=trained(-1)).fit(TEXTS, list(map(trained, y)))
    root = parsed(report(model, TEXTS, list(map(given, y))))
    assert scores(root)["Mistakes"] == 0 and "5 rows" in text(root)


def test_words_are_marked_for_the_guess_or_the_truth(model):
    document = "Apple, pear & plum by bus, train or car, apple in RED; zzz"
    assert model.explain([document]).against[0] != "colour"
    card = parsed(report(model, [document], ["colour"])).find(".//article")
    assert text(card.find("p")) == document
    assert "RED" in marked(card, "against3") and "zzz" not in marked(card, "")
    assert marked(card, "for") == {"Apple", "apple", "pear", "plum"}


@pytest.mark.parametrize("kind", [JointDensityClassifier, JointDensityClassifierCV])
@pytest.mark.slow
def test_contributions_add_up_to_the_log_odds_against_the_truth(kind):
    X, y = corpus(n_classes=4, length=8)
    model = kind(n_components=2, random_state=0).fit(X, y)
    logs, rows = model.predict_log_proba(X), np.arange(len(y))
    best, worst = logs.argmax(axis=1), logs.argmin(axis=1)
    explanation, _ = _attribution._explain_against_true(model, X, worst)
    assert (explanation.label == best).all() and (explanation.against == worst).all()
    second = np.argsort(logs)[:, -2]
    usual = _attribution._explain_against_true(model, X, second)[0].shares.toarray()
    np.testing.assert_allclose(usual, model.explain(X).shares.toarray(), atol=1e-9)
    # With one component a class, the shares are all of the log-odds but a constant.
    model = kind(n_components=1).fit(X, y)
    logs = model.predict_log_proba(X)
    best = logs.argmax(axis=1)
    shares = _attribution._explain_against_true(model, X, (best + 1) % 4)[0].shares.sum(axis=1)
    rest = pd.Series(logs[rows, best] - logs[rows, (best + 1) % 4] - shares)
    assert rest.groupby(best).std().max() < 1e-5


@pytest.mark.parametrize(
    "vectorizer",
    [
        Vectorizer(),
        Vectorizer(ngram_range=(1, 2), stop_words=["the"]),
        Vectorizer(analyzer="word+char", ngram_range=(1, 3)),
        Vectorizer(analyzer="char_wb", ngram_range=(2, 4)),
        TfidfVectorizer(ngram_range=(1, 2)),
    ],
    ids=repr,
)
def test_words_get_all_the_contributions_of_their_terms(vectorizer):
    model = JointDensityClassifier(Text(vectorizer=vectorizer)).fit(
        [*TEXTS, "天气很好"], [*LABELS, "x"]
    )
    document = "plum the apple pear Apples, a 天气很好 ? car bus bus"
    shares, names = (why := model.explain([document])).shares, why.names
    _, contributions = _attribution.word_contributions(
        model.sources_[0].vectorizer_, document, shares, names
    )
    assert contributions.sum() == pytest.approx(shares.sum(), abs=1e-6)


def test_a_pair_is_split_between_its_words():
    vectorizer = Vectorizer(ngram_range=(1, 2)).fit(["not good"])
    shares = sparse.csr_array([[1.0, 0.5, -4.0]])
    assert vectorizer.get_feature_names_out().tolist() == ["good", "not", "not good"]
    names = vectorizer.get_feature_names_out()
    _, contributions = _attribution.word_contributions(
        vectorizer, "good but not good", shares, names
    )
    assert contributions.tolist() == [0.5, 0, -1.5, -1.5]


@pytest.mark.parametrize("with_text", [False, True])
def test_frames_show_the_columns_that_decided(with_text):
    frame = pd.DataFrame({"body": TEXTS, "size": [1, 2, 50, 51, 9, 8.0], "shop": list("aabbcc")})
    sources = [Categorical("shop"), *[Text("body")] * with_text, Gaussian("size")]
    model = JointDensityClassifier(sources).fit(frame, LABELS)
    new = pd.DataFrame({"shop": ["b"], "extra": [7], "size": [49.5], "body": ["bus apple"]})
    root = parsed(report(model, new, ["fruit"]))
    assert {(*row[:2], row[2][0]) for row in table(root, "cells")} == {
        ("size", "49.5", "+"),
        ("shop", "b", "+"),
    }
    assert marked(root.find(".//article"), "against") == ({"apple"} if with_text else set())
    assert "shop = b" in dict(table(root, "topics"))["travel"]
    assert "size high" in dict(table(root, "topics"))["travel"]


def test_classifiers_without_explanations():
    reads, y = ["ACGTACGT", "ACGTAC", "TTTTGGTT", "TTGTTT"] * 3, ["a", "a", "b", "b"] * 3
    X = np.random.default_rng(0).random((12, 40)) + np.array([0, 0, 1, 1] * 3)[:, None] * (
        np.arange(40) < 9
    )
    for model, rows, quoted in [
        (djcore.FisherKernelClassifier(djcore.HMM(random_state=0)), reads, "TTGTTT"),
        (make_pipeline(Vectorizer(), LogLinearClassifier()), pd.Series(reads), "TTGTTT"),
        (djcore.KernelLogisticRegression("rbf"), X, "column 15"),
        (LogLinearClassifier(), sparse.coo_matrix(X), "column 15"),
        (LogLinearClassifier(), pd.DataFrame(X).add_prefix("x"), "x15"),
    ]:
        root = parsed(report(model.fit(rows, y), rows, y[::-1]))
        assert quoted in text(root) and "Topics" not in text(root)


def test_a_compact_model_keeps_its_topics_and_attributions(model, tmp_path):
    save(model, tmp_path / "model", compact=True)
    root = parsed(report(load(tmp_path / "model"), ["apple pear bus"], ["travel"]))
    assert dict(table(root, "topics"))["fruit"].startswith("apple")
    assert marked(root.find(".//article"), "against") == {"bus"}


@pytest.mark.parametrize("seed", range(8))
def test_users_text_stays_text(seed):
    rng = np.random.default_rng(seed)
    bits = [
        "<script>",
        "</td>",
        '"',
        "&amp;",
        "<!--",
        "\0",
        "\x1b[2J",
        "\ud800",
        "\u202e",
        "é",
        "中文",
        " ",
    ]

    def noise(n):
        made = [
            "".join(bits[k] for k in rng.integers(len(bits), size=4)) + f"{i}" for i in range(n)
        ]
        return pd.Series(made, dtype=object)

    frame = pd.DataFrame({"a": noise(6) + pd.Series(TEXTS, dtype=object), "b": noise(6)})
    frame.columns = pd.Index(noise(2), dtype=object)
    y = np.repeat(noise(3).to_numpy(), 2)
    clean = frame.map(lambda cell: cell.replace("\ud800", ""))
    model = JointDensityClassifier([Text(0), Categorical(1)]).fit(clean, y)
    truth = [*y[:0:-1], "<img src=x>"]
    plain = make_pipeline(Vectorizer(), LogLinearClassifier()).fit(frame.iloc[:, 0], y)
    for fitted, X in ((model, frame), (plain, frame.iloc[:, 0])):
        page = report(fitted, X, truth, title="</title><script>\ud800", ids=noise(6))
        assert "<img src=x>" in text(parsed(page))
        assert not re.search("<script|<!--|[\0\x1b\ud800\u202e]", page)


def test_a_long_document_is_quoted_where_it_matters(model):
    document = "lorem ipsum " * 200_000 + "apple pear" + " dolor" * 200_000
    page = report(model, [document, "x" * 3_000_000, "", None], ["travel", "new", "new", "new"])
    assert marked(parsed(page).find(".//article"), "for") == {"apple", "pear"}
    assert len(page) < 20_000


@pytest.mark.slow
def test_many_classes_and_rows_take_bounded_room():
    n = 1500
    model = JointDensityClassifier(generative_weight=1, C=np.inf)
    model.fit(
        sparse.csr_array(np.random.default_rng(0).poisson(1, (3 * n, 20))), np.arange(3 * n) % n
    )
    X, y = np.random.default_rng(1).poisson(1, (30_000, 20)), np.arange(30_000)
    tracemalloc.start()
    try:
        page = report(model, X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(y) * n / 2 and len(page) < 150_000
    assert (
        sum(int(cell or 0) for row in table(parsed(page), "matrix")[1:] for cell in row[1:]) == 30
    )


def test_bad_input(model):
    for arguments, options, message in [
        ((TEXTS, LABELS[1:]), {}, "6 rows, but y"),
        ((TEXTS, LABELS), {"ids": [1]}, "1 ids"),
        ((TEXTS, [None] * 6), {}, "No row has a label"),
    ]:
        with pytest.raises(ValueError, match=message):
            report(model, *arguments, **options)
    with pytest.raises(TypeError, match="a classifier"):
        report(djcore.Mixture("text").fit(TEXTS), TEXTS, LABELS)


@pytest.mark.slow
def test_only_the_pictures_need_matplotlib():
    result = python("""
        import sys
        sys.modules["matplotlib"] = None
        from djcore import JointDensityClassifier, plot
        model = JointDensityClassifier("text").fit(["aa", "bb"], [0, 1])
        print(plot.report(model, ["aa"], [1])[:9])
        for draw in (plot.top_words, plot.training_curve):
            try:
                draw(model)
            except ImportError as error:
                print(error)
    """)
    assert result.stdout.startswith("<!DOCTYPE") and result.stdout.count("`plot` extra") == 2


def sections(root):
    return {section.find("h2").text: section for section in root.iter("section")}


def test_many_classes_lead_with_the_worst_and_list_them_all():
    X, codes = corpus(3000, 400, length=10, n_classes=120)
    y = np.array([f"{'a long name ' * 4}{k} {'in the middle ' * 4}" for k in codes])
    model = JointDensityClassifier().fit(X[:1500], y[:1500])
    X, y = X[1500:], y[1500:]
    root, guess = parsed(report(model, X, y)), model.predict(X)
    assert list(sections(root))[:2] == ["Worst classes", "Most confused"]
    names = np.union1d(y, guess)
    _, recall, f1, support = metrics.precision_recall_fscore_support(
        y, guess, average=None, zero_division=0
    )
    order = [k for k in np.lexsort((-support, f1.round(9))) if support[k]]
    assert [row[0] for row in table(root, "numbers")[1:]] == names[order[:20]].tolist()
    wrong = pd.DataFrame({"true": y, "guess": guess})[y != guess].value_counts()
    found = table(root, "pairs")[1:]
    assert [wrong[a, b] for a, b, _ in found] == [int(n) for *_, n in found] == list(wrong[:20])
    lines = text(root.find(".//p[@class='listing']")).splitlines()[1:]
    listed = {line.split(None, 4)[4]: line.split()[2] for line in lines}
    assert list(listed) == names.tolist() and listed[names[0]] == f"{recall[0]:.1%}"
    assert {row[0] for row in table(root, "matrix")[1:]} <= set(names)


def test_labels_that_are_not_listed_are_counted(model):
    page = report(model, ["apple"] * 260, [f"new{k % 130}" for k in range(260)])
    assert "30 rarer labels that the model never saw, with 60 rows" in page
    assert "2 of the model's, which no row has" in page


@pytest.mark.parametrize("n_labels", [6, 40])
def test_several_labels_a_row(n_labels):
    model = djcore.MultiLabelClassifier("text").fit(*tagged(100 * n_labels, n_labels))
    texts, labels = tagged(400, n_labels, seed=1)
    binarize = MultiLabelBinarizer(classes=model.classes_).fit_transform
    Y, guess, P = binarize(labels), binarize(model.predict(texts)), model.predict_proba(texts)
    page = report(model, texts, labels)
    for same in (Y, sparse.csr_array(Y), pd.DataFrame(Y), pd.Series(map(set, labels))):
        assert report(model, texts, same) == page
    root = parsed(page)
    found = {
        name.text: float(value.text[:-1]) / 100 for dl in root.iter("dl") for name, value in dl
    }
    expected = {
        "Micro F1": metrics.f1_score(Y, guess, average="micro"),
        "Macro F1": metrics.f1_score(Y, guess, average="macro"),
        "Rows wholly right": metrics.accuracy_score(Y, guess),
        "P@3": np.take_along_axis(Y, np.argsort(-P)[:, :3], axis=1).mean(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=5.1e-5)
    assert next(iter(sections(root))) == ("Labels" if n_labels == 6 else "Worst labels")
    assert "Confusion matrix" not in sections(root)
    assert dict(table(root, "topics"))["t1"].startswith("t1w")
    cards = list(root.iter("article"))
    for card, wrongness in ((cards[0], P * (guess > Y)), (cards[10], (1 - P) * (guess < Y))):
        row, label = np.unravel_index(wrongness.argmax(), P.shape)
        assert text(card.find(".//small[@class='id']")) == f"row {row + 1}"
        assert card.find(".//bdi").text == model.classes_[label]
        assert any(word.startswith(f"{model.classes_[label]}w") for word in marked(card, "for"))
    with pytest.raises(ValueError, match="400 and 399"):
        report(model, texts, labels[1:])

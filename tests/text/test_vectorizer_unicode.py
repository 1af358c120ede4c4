"""The vectoriser beyond ASCII."""

import unicodedata

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from djcore.text import Vectorizer, _unicode

FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
THUMB = "\U0001f44d\U0001f3fd"
FRANCE, JAPAN = "\U0001f1eb\U0001f1f7", "\U0001f1ef\U0001f1f5"
WALES = "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"
PERSIAN = "\u0645\u06cc\u200c\u0631\u0648\u0645"
AWKWARD = (
    "aeAIi1# \n\0\ud800\udfff\u0301\u0323\u0307\u0345\xdf\u0130\u03a3\xe9\u212b\u1112\u1161\u11ab한"
    "\u0915\u093c\u093f\u0958中文か\u3099\uff76\uff9e\uff21ก\u0e35\u200d\ufe0f\xad\u20e3\u2764\u3000\ufb01"
    + THUMB
    + FRANCE
)


def bag(text, **settings):
    vectorizer = Vectorizer(counts=True, **settings)
    row = vectorizer.fit_transform([text, "padding"])[0]
    return dict(zip(vectorizer.get_feature_names_out()[row.indices], row.data, strict=True))


def jumble(seed, n=400):
    rng = np.random.default_rng(seed)
    return ["".join(AWKWARD[k] for k in rng.integers(len(AWKWARD), size=12)) for _ in range(n)]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Café CAFE\u0301 cafe", "café café cafe"),
        ("Straße STRASSE \u0130stanbul", "strasse strasse istanbul"),
        ("ЖИЛЬЁ, Жильё — я", "жильё жильё"),
        ("हिन्दी भाषा है।", "हिन्दी भाषा है"),
        (f"{PERSIAN}\u200c.", PERSIAN),
        ("我爱北京。猫", "我爱 爱北 北京 猫"),
        ("iPhone手机2024年", "iphone 手机 2024 年"),
        ("コーヒーを・飲む", "コー ーヒ ヒー ーを 飲む"),
        ("\uff76\uff9e\uff7d \uff21\uff22", "ガス ab"),
        ("ที่นี่ดี", "ที่นี่ นี่ดี"),
        ("한국어 책 \u110e\u1162\u11a8", "한국어 책 책"),
        ("\u24c2\ufe0f", "\u24dc"),
        ("so\u2764\ufe0f\u2764good", "so \u2764 \u2764 good"),
        (FAMILY + THUMB + THUMB[0], f"{FAMILY} {THUMB} {THUMB[0]}"),
        (FRANCE + JAPAN + WALES, f"{FRANCE} {JAPAN} {WALES}"),
        ("\U0001f3f3\ufe0f\u200d\U0001f308\u200d", "\U0001f3f3\u200d\U0001f308"),
        ("top1\ufe0f\u20e32\u20e3#\u20e3", "top 1\u20e3 2\u20e3 #\u20e3"),
        ("ab\ud800cd\0ef\udfff", "ab cd ef"),
        ("\ufeffhy\xadphen é \u0301", "hyphen"),
    ],
)
def test_tokens(text, tokens):
    tokens = tokens.split()
    assert bag(text) == {token: tokens.count(token) for token in tokens}
    vectorizer = Vectorizer().fit([text])
    assert (
        vectorizer.get_feature_names_out()[vectorizer._fitted.spans(text)[:, 0]].tolist() == tokens
    )


@pytest.mark.parametrize("analyzer", ["word", "char", "word+char"])
@pytest.mark.parametrize("lowercase", [True, False])
def test_equivalent_spellings_agree(analyzer, lowercase):
    texts = jumble(0)
    vectorizer = Vectorizer(analyzer=analyzer, ngram_range=(1, 2), lowercase=lowercase)
    X = vectorizer.fit_transform(texts)
    for form in ("NFC", "NFD"):
        respelled = [unicodedata.normalize(form, text.replace("\ufe0f", "")) for text in texts]
        assert (vectorizer.transform(respelled) != X).nnz == 0


def test_case_agrees_in_every_script():
    letters = [c for c in map(chr, range(0x20000)) if c.swapcase() != c and c != "\u0131"]
    vectorizer = Vectorizer()
    X = vectorizer.fit_transform([f"x{c}" for c in letters])
    assert (vectorizer.transform([f"X{c.swapcase()}" for c in letters]) != X).nnz == 0
    assert bag("Été été", lowercase=False) == {"Été": 1, "été": 1}


def test_no_text_that_normalising_would_change_skips_it():
    texts = jumble(1)
    for character in map(chr, range(0x80, 0x30000)):
        if (parts := unicodedata.normalize("NFD", character)) != character:
            texts += [character, parts, unicodedata.normalize("NFC", parts[:-1]) + parts[-1]]
    blob, ends = _unicode.pack(texts, True)
    assert blob[: ends[-1]].decode() == "".join(_unicode.normalize(text, True) for text in texts)


@pytest.mark.parametrize("analyzer", ["char", "char_wb"])
def test_character_ngrams_are_of_the_normalised_text(analyzer):
    texts, settings = jumble(2), {"analyzer": analyzer, "ngram_range": (1, 4)}
    actual = Vectorizer(counts=True, **settings)
    reference = CountVectorizer(
        preprocessor=lambda text: _unicode.normalize(text, True), **settings
    )
    assert (actual.fit_transform(texts) != reference.fit_transform(texts)).nnz == 0
    assert actual.vocabulary_ == reference.vocabulary_


def test_long_runs_of_marks():
    text = "ab" + "\u0301\u0323\u0f73" * 600 + "!\u0307\u0323 cd"
    assert _unicode.normalize(text, False) == unicodedata.normalize("NFC", text)
    n = 100_000
    assert bag("xx" + "\u0301\u0323" * n) == {"xx" + "\u0323" * n + "\u0301" * n: 1}


def test_stop_words_are_normalised_like_the_text():
    assert bag("Daß FÜR Häuser", stop_words=["daß", "fu\u0308r"]) == {"häuser": 1}


def test_spans_point_into_the_original():
    text = "\ufeffThe STRA\u1e9eE, cafe\u0301 \u2764\ufe0f 北京市 unseen"
    vectorizer = Vectorizer(stop_words="english").fit([text.removesuffix("unseen")])
    names = [*vectorizer.get_feature_names_out(), None]
    assert [(names[column], text[a:b]) for column, a, b in vectorizer._fitted.spans(text)] == [
        (None, "The"),
        ("strasse", "STRA\u1e9eE"),
        ("café", "cafe\u0301"),
        ("\u2764", "\u2764\ufe0f"),
        ("北京", "北京"),
        ("京市", "京市"),
        (None, "unseen"),
    ]
    assert vectorizer._fitted.spans("").shape == vectorizer._fitted.spans("?").shape == (0, 3)


@pytest.mark.parametrize("lowercase", [True, False])
def test_spans_count_what_transform_counts(lowercase):
    texts = jumble(3)
    vectorizer = Vectorizer(counts=True, lowercase=lowercase)
    X = vectorizer.fit_transform(texts).toarray()
    names = vectorizer.get_feature_names_out()
    for text, row in zip(texts, X, strict=True):
        spans = vectorizer._fitted.spans(text)
        assert (np.bincount(spans[:, 0], minlength=len(row)) == row).all()
        assert all(names[k] in _unicode.normalize(text[a:b], lowercase) for k, a, b in spans)

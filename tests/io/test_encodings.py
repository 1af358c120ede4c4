"""Bytes become the right text, or the user is told about --encoding."""

import io
import warnings

import pytest

from djcore._errors import DataError, DataWarning
from djcore.io import read, read_batches

from ..files import Pipe
from ..helpers import python

pytestmark = pytest.mark.filterwarnings("error::djcore.io.DataWarning")
LIKE = read(io.BytesIO(b"label,text\na,some words\n")).schema


def lines(content, **options):
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    return read(source, format="lines", **options).X


@pytest.mark.parametrize("text", ["a", "hi", "un café", "a good film, 好, with 😀\nand more"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_unicode_needs_no_flag(text, encoding):
    assert lines(f"{text}\n".encode(encoding)) == text.split("\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_overrides_the_flag(encoding):
    content = "\ufeff日本語".encode(encoding)
    assert lines(content) == lines(content, encoding="cp1251") == ["日本語"]


@pytest.mark.parametrize(
    "text",
    ["Ã©", "é\0b", "\x01 good 3.5 a very \0 a le", "+AGE- ~{ab~}", '<meta charset="koi8-r"> é'],
)
def test_valid_utf8_is_never_taken_for_another_encoding(text):
    assert lines(f"{text}\n".encode()) == [text]


@pytest.mark.parametrize("text", ["é", "£5", "è è è", "çà çà çà", "a\x01b\x01café", "“ação” à 2 €"])
def test_windows_1252_is_read_with_a_warning(text):
    with pytest.warns(DataWarning, match="Windows-1252; see --encoding"):
        assert lines(f"{text}\n".encode("cp1252")) == [text]


def test_the_first_accent_may_come_late():
    texts = ["plain words " * 20 + "end"] * 10_000 + ["un café"]
    content = "\n".join([*texts, ""])
    assert lines(content.encode()) == texts
    with pytest.warns(DataWarning, match="Windows-1252") as caught:
        assert lines(content.encode("cp1252")) == texts
    assert len(caught) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_a_typed_line_does_not_wait_for_the_next(encoding):
    warnings.filterwarnings("ignore", ".*Windows-1252")
    texts = ["a", "un café", "end"]
    pipe = Pipe(f"{text}\n".encode(encoding) for text in texts)
    batches = read_batches(pipe, like=LIKE, format="lines")
    for k, text in enumerate(texts, 1):
        assert (next(batches).X, pipe.n_read) == ([text], k)


@pytest.mark.parametrize("n_before", [1, 200_000])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "это очень хороший фильм"),
        ("koi8-r", "это очень хороший фильм"),
        ("cp1253", "καλή ταινία"),
        ("shift_jis", "これは日本語の文章です"),
        ("gbk", "这是一个很好的电影"),
        ("euc_kr", "좋은 영화입니다"),
    ],
)
def test_other_scripts_need_the_flag(encoding, text, n_before):
    content = ("plain\n" * n_before + text + "\n").encode(encoding)
    with pytest.raises(DataError, match=f"line {n_before + 1}: this is not UTF-8.*--encoding"):
        lines(content)
    assert lines(content, encoding=encoding)[-1] == text


@pytest.mark.parametrize(
    "content", [b"th\xc3\xa9\ncaf\xe9\n", b"caf\xe9\nth\xc3\xa9\n", b"a\x81\n"]
)
def test_damaged_text_is_refused(content):
    with pytest.raises(DataError, match=r"this is not UTF-8.*--encoding"):
        lines(content)


def test_utf8_does_not_import_the_detector():
    result = python("""
        import io, sys
        from djcore.io import read
        print(len(read(io.BytesIO("caf\\xe9\\n".encode("utf-8-sig")))), "chardet" in sys.modules)
    """)
    assert result.stdout.split() == ["1", "False"], result.stderr

"""Tables and labelled lines in the layouts that other programs write."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest

from djcore.io import DataError, DataWarning, read

from ..files import delimited, json_lines, plain

pytestmark = pytest.mark.filterwarnings("error::djcore.io.DataWarning")
N = 24
_rng = np.random.default_rng(0)
_WORDS = ["river", "stone", "under", "bright", "window", "goes", "paper", "the", "of", "slowly"]
TEXTS = [" ".join(_rng.choice(_WORDS, _rng.integers(8, 13))) for _ in range(N)]
LABELS = _rng.permutation(np.resize(["ham", "spam", "eggs"], N)).tolist()
ROWS = list(zip(LABELS, TEXTS, strict=True))
COUNTS, SIZES = _rng.integers(3, 90, N).tolist(), _rng.uniform(1, 9, N).round(1).tolist()
BOM = "\ufeff"


def parse(content, **options):
    return read(io.BytesIO(content.encode()), **options)


def lines(form, rows=ROWS):
    return "".join(form.format(*row) + "\n" for row in rows)


def check(data, texts=TEXTS, labels=LABELS):
    assert (data.X, data.y.tolist()) == (texts, labels)


@pytest.mark.parametrize(
    "form",
    [
        *("__label__{}, {}", "__label__{} , {}", "__label__{},{}", "__label__{}: {}"),
        *("__label__{}; {}", "__label__{}\t{}", "{1} __label__{0}"),
        *("__label__{};{}", "__label__{}|{}", "{1},\ufeff{0}"),
        *(BOM + "__label__{} {}", BOM + "{}\t{}", BOM + '"{}","{}"', BOM + "{1};{0}"),
        *("{};'{}'", "'{}','{}'", "{}, '{}'", "{}\t'{}'", "'{1}'|{0}"),
        BOM + '{{"label": "{}", "text": "{}"}}',
    ],
    ids=ascii,
)
def test_marks_that_are_no_part_of_the_label_or_the_text(form):
    check(parse(lines(form)))
    check(parse(BOM + lines(form).replace("\n", "\r\n")))


@pytest.mark.parametrize("between", ["", ",", ", ", ";", "|", "/", " , "])
def test_fasttext_labels_that_run_together(between):
    content = lines("__label__{} {}") + f"__label__a{between}__label__b some more\n"
    check(parse(content), [*TEXTS, "some more"], [(y,) for y in LABELS] + [("a", "b")])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("header", ["label,text\n", '"label","text"\r\n'])
def test_files_joined_with_their_marks(header, encoding):
    content = b"".join((header + lines("{},{}", r)).encode(encoding) for r in (ROWS[:9], ROWS[9:]))
    with pytest.warns(DataWarning, match="line 11: the header comes again"):
        check(read(io.BytesIO(content)))


@pytest.mark.parametrize(("mark", "inner"), [(m, i) for m in ",;|\t" for i in ",;|" if m != i])
def test_another_delimiter_in_the_texts(mark, inner):
    everywhere = [text.replace(" ", inner + " ", 1) for text in TEXTS]
    at_an_end = [TEXTS[0], f"{TEXTS[1]}{mark} too{inner}", *TEXTS[2:]]
    for texts in (everywhere, at_an_end):
        for columns in ({"label": LABELS, "text": texts}, {"text": texts, "label": LABELS}):
            for header in (True, False):
                check(parse(delimited(columns, header, delimiter=mark)), texts)


@pytest.mark.parametrize("inner", [(", ", ", "), (", ",) * 4, (" | ", " | "), ("|", ", "), ("\t",)])
def test_several_other_delimiters_in_every_text(inner):
    texts = [text.replace(" ", "{}", len(inner)).format(*inner) for text in TEXTS]
    for form in ("{};{}", "{1};{0}"):
        check(parse(lines(form, zip(LABELS, texts, strict=True))), texts)


def test_decimal_commas_beside_text_without_a_header():
    rows = [(f"{k % 2},{k}5", text, label) for k, (label, text) in enumerate(ROWS)]
    assert parse(lines("{};{};{}", rows)).X["1"][:2].tolist() == [0.05, 1.15]


def test_quotes_as_python_writes_them():
    texts = [text + (", or so", ", isn't it")[k % 4 == 0] for k, text in enumerate(TEXTS)]
    check(parse(lines("{},{!r}", zip(LABELS, texts, strict=True))), texts)


def test_a_header_as_numpy_writes_it():
    out = io.StringIO()
    np.savetxt(out, np.c_[COUNTS, SIZES, np.arange(N) % 2], header="count size label")
    data = parse(out.getvalue())
    assert (data.X["size"].tolist(), data.y.tolist()) == (SIZES, ["0", "1"] * (N // 2))


@pytest.mark.parametrize("apostrophe", ["''", "\\'", "'"])
def test_single_quotes(apostrophe):
    texts = [text + ("", ", or so", " isn't it", ' "yes"')[k % 4] for k, text in enumerate(TEXTS)]
    rows = zip(LABELS, (text.replace("'", apostrophe) for text in texts), strict=True)
    check(parse("'label','text'\n" + lines("{},'{}'", rows)), texts)


def test_apostrophes_are_no_quotes():
    texts = [("'tis %s", "%s of the dogs'", "%s")[k % 3] % text for k, text in enumerate(TEXTS)]
    check(parse(delimited({"label": LABELS, "text": texts})), texts)


@pytest.mark.parametrize("gap", ["?", "NA", "-", "NaN", "."])
@pytest.mark.parametrize("form", ["{:>6} {:>7}  {}", "{:<7}{:<8}{}", "{} {} {}"])
def test_columns_parted_by_spaces(form, gap):
    sizes = [None if k % 5 == 3 else size for k, size in enumerate(SIZES)]
    rows = [
        ("count", "size", "label"),
        *zip(COUNTS, [s or gap for s in sizes], LABELS, strict=True),
    ]
    data = parse(lines(form, rows))
    assert plain(data.X) == list(map(list, zip(COUNTS, sizes, strict=True)))
    assert data.y.tolist() == LABELS


@pytest.mark.parametrize("form", ["{} {}", "{}: {}", "{}   {}"])
def test_lines_that_start_with_their_label(form):
    data = parse(lines(form), format="label-text")
    check(data)
    check(parse(lines(form), like=data.schema))
    assert parse(lines("{1}"), like=data.schema).X == TEXTS


@pytest.mark.parametrize(
    "last",
    [
        *("Total,{n},{s}", "TOTAL:,{n},{s}", "Grand Total,{n},", "Summe,{n},{s}", ",{n},{s}"),
        *("Összesen,{n},{s}", "合计,{n},{s}", ",,\nTotal,{n},{s}", "All,{n},{s}"),
        *("Total,{n},{s}\nAverage,{a},{b}", "Mean,{a},{b}", "Total,{n},{s}\nSource: our books,,"),
        *('Total,"{n:,}",{s}', "Total (24 rows),{n},{s}"),
    ],
    ids=ascii,
)
def test_a_row_of_totals(last):
    sums = {"n": sum(COUNTS), "s": round(sum(SIZES), 1)}
    means = {"a": round(np.mean(COUNTS), 1), "b": round(np.mean(SIZES), 2)}
    content = delimited({"class": LABELS, "count": COUNTS, "size": SIZES})
    with pytest.warns(DataWarning, match="sums up the others, and is skipped"):
        data = parse(content + last.format(**sums, **means) + "\n")
    assert (data.y.tolist(), data.X["count"].tolist()) == (LABELS, COUNTS)


def test_totals_of_money_under_dates():
    days = [f"2024-01-{k + 1:02}" for k in range(N)]
    content = delimited({"day": days, "paid": [f"${n}.00" for n in COUNTS], "label": LABELS})
    with pytest.warns(DataWarning, match="line 26 sums up"):
        assert parse(content + f'Total,"${sum(COUNTS):,}.00",\n').X.paid.tolist() == COUNTS


def test_a_class_named_total_is_kept():
    for labels in (
        ["total", "partial"] * 11 + ["partial", "total"],
        ["a", "b"] * 11 + ["a", "Total"],
    ):
        data = parse(delimited({"class": labels, "count": COUNTS, "size": SIZES}))
        assert data.y.tolist() == labels


@pytest.mark.parametrize(
    "extra",
    [
        "How many came?,How large was it?,Which did you eat?",
        "Anzahl,Größe,Speise",
        "[pieces],[cm],",
        "Response,Open-Ended Response,Response",
        'How many came?,Its size,What did you eat?\n"{""ImportId"":""QID1""}",'
        '"{""ImportId"":""QID2""}","{""ImportId"":""QID3""}"',
    ],
    ids=range(5),
)
def test_more_headers_under_the_first(extra):
    top = f"Q1,Q2,Q3\n{extra}\n"
    rows = lines("{},{},{}", zip(COUNTS, SIZES, LABELS, strict=True))
    data = parse(top + rows)
    assert (data.y.tolist(), data.X.Q1.tolist()) == (LABELS, COUNTS)
    assert "Line 2 describes the columns" in data.description
    assert len(parse(top + "1,2.5,ham\n", like=data.schema)) == 1


def test_a_typo_in_the_first_row_is_no_header():
    with pytest.raises(DataError, match=r"line 2: 'l\.5' is no finite number"):
        parse(delimited({"n": COUNTS, "size": ["l.5", *SIZES[1:]], "label": LABELS}))


@pytest.mark.parametrize("extra", [",,,", ",Unnamed: 2,Unnamed: 3,Unnamed: 4"])
def test_a_nearly_empty_column_is_not_the_label(extra):
    rows = [(*row, ("so,,", "yes,no,so")[k % 2] if k < 2 else ",,") for k, row in enumerate(ROWS)]
    assert parse(f"v1,v2{extra}\n" + lines("{},{},{}", rows)).y.tolist() == LABELS


@pytest.mark.parametrize("dtype", [int, float, bool])
@pytest.mark.parametrize("prefix", ["label", "class", "target"])
def test_dummies_of_the_label(prefix, dtype):
    frame = pd.DataFrame({"count": COUNTS, "size": SIZES, prefix: LABELS})
    data = parse(pd.get_dummies(frame, dtype=dtype).to_csv(index=False))
    assert (list(data.X), data.y.tolist()) == (["count", "size"], LABELS)


@pytest.mark.parametrize(
    "names",
    [("churn_no", "churn_yes"), ("is_ham", "is_spam"), ("spam", "not_spam"), ("ham", "spam")],
)
@pytest.mark.parametrize("named", [False, True])
def test_the_other_of_two_dummies_is_left_out(names, named):
    is_spam = np.array(LABELS) == "spam"
    content = delimited({"size": SIZES, "n": COUNTS, names[0]: 1 - is_spam, names[1]: 1 * is_spam})
    data = parse(content, label=names[1] if named else None)
    assert list(data.X) == ["size", "n"] and f"'{names[0]}' (the label again)" in data.description


@pytest.mark.parametrize("key", ["cats", "labels", "label", "categories"])
@pytest.mark.parametrize("flags", [(0.0, 1.0), (0, 1), (False, True)])
def test_an_object_of_flags_in_json(key, flags):
    objects = [{name: flags[name == y] for name in sorted(set(LABELS))} for y in LABELS]
    check(parse(json_lines({"text": TEXTS, key: objects})))
    objects[0] = dict.fromkeys(objects[0], flags[1])
    labels = [("eggs", "ham", "spam")] + [(y,) for y in LABELS[1:]]
    check(parse(json_lines({"text": TEXTS, key: objects})), TEXTS, labels)


def test_flags_in_json_before_other_keys():
    cats = [{name: name == y for name in sorted(set(LABELS))} for y in LABELS]
    data = parse(json_lines({"text": TEXTS, "cats": cats, "meta": [{"n": n % 3} for n in COUNTS]}))
    assert (list(data.X), data.y.tolist()) == (["text", "meta.n"], LABELS)


RECORDS = [{"text": text, "label": label} for label, text in ROWS]
PAIRS = [[text, label] for label, text in ROWS]


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_table_in_one_json_value(indent):
    for value in (
        *({"data": RECORDS}, {"version": 2, "items": RECORDS}, {"result": {"rows": RECORDS}}),
        *(PAIRS, {"data": PAIRS}, [["text", "label"], *PAIRS], {"examples": PAIRS}),
    ):
        check(parse(json.dumps(value, indent=indent)))
    for start in ('{"data": [\n', '{"n": 1, "data": [\n', '{"data":\n[', '{ "data" : [ \r\n'):
        check(parse(start + ",\n".join(map(json.dumps, RECORDS)) + "\n]}"))


@pytest.mark.parametrize("rows", [RECORDS, PAIRS, ROWS], ids=["objects", "pairs", "label first"])
def test_json_by_split(rows):
    content = json.dumps({"val": rows[:2], "train": rows[2:20], "test": rows[20:]}, indent=1)
    train = parse(content, split="train")
    check(train, TEXTS[2:20], LABELS[2:20])
    check(parse(content, split="test", like=train.schema), TEXTS[20:], LABELS[20:])


@pytest.mark.parametrize(
    "title",
    [
        "sp|P{0:05}|AB{0}_YEAST Kinase OS=Some species OX=1 GN=ab{0} PE=1 SV=1",
        "XP_{0:06}.1 hypothetical protein [Some species]",
        "NM_{0:06}.2 Some species kinase {0} (AB{0}), mRNA",
        "contig{0} length={0}00 depth=1.{0}",
        "UniRef50_A{0} Kinase n={0} Tax=Some species TaxID=1 RepID=A{0}",
    ],
    ids=range(5),
)
def test_descriptions_in_fasta_are_no_labels(title):
    data = parse("".join(f">{title.format(k)}\nMKVLA\n" for k in range(N)))
    assert data.y is None and data.ids[3] == title.format(3).split()[0]
    assert parse(lines(">s{1:.3} not {0}\nMKVLA")).y.tolist() == [f"not {y}" for y in LABELS]


@pytest.mark.parametrize(
    "form",
    [
        *("1 |w {1} |n size:1.5", "-1 0.5 'tag|w {1}", "2 | {1}", "1 | a:1 b:2.5", "1,2 |w {1}"),
        *("{0} |w {1} |n size:1.5", "1:0.5 2:1 |w {1}", "|w {1} |n size:2", "1 | 1:2 3:.5"),
    ],
)
def test_vowpal_wabbit_is_named(form, tmp_path):
    (path := tmp_path / "a.vw").write_text(lines(form))
    with pytest.raises(DataError, match="Vowpal Wabbit"):
        read(path)
    if form != "2 | {1}":  # That is as likely a table.
        with pytest.raises(DataError, match="Vowpal Wabbit"):
            parse(lines(form))


@pytest.mark.parametrize(
    ("field", "cells"),
    [
        ("unsigned-integer", "2 30"),
        ("integer", "+2 +30"),
        ("real", "+2. +3e+1"),
        ("double", "2 3D1"),
    ],
)
def test_spellings_in_matrix_market(field, cells):
    banner, (a, b) = f"%%MatrixMarket matrix %s {field} general\n"[2:], cells.split()
    for layout, body in [
        ("coordinate", f"2 2 2\n+1 2 {a}\n2 1 {b}"),
        ("array", f"2 2\n0\n{b}\n{a}\n0"),
    ]:
        assert plain(parse("%%" + banner % layout + body).X) == [[0, 2], [30, 0]]


def test_a_size_line_in_svmlight():
    data = parse("# Made today.\n3 9 2\n0 1:0.5\n1 2:1\n0 4:2\n")
    assert data.X.shape == (3, 9) and data.X.indices.tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("name", "form", "warns"),
    [
        *(("size", "{0}x{1}", True), ("height", "{0}'{1}\"", True), ("place", "{0}.5N {1}E", True)),
        *(("week", "20{0}-W{1}", True), ("score", "{0}/{1}", True), ("size", "~{0}{1}", True)),
        *(("order_id", "{0}-{1}", False), ("doc", "doc{2}", False), ("Issue key", "AB-{2}", False)),
    ],
)
def test_a_dropped_column_with_a_pattern_gets_a_warning(name, form, warns):
    cells = [form.format(COUNTS[k], 10 + k, k) for k in range(N)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = parse(delimited({name: cells, "n": COUNTS, "x": SIZES, "label": LABELS}))
    assert list(data.X) == ["n", "x"]
    assert [f"'{name}' only names the rows" in str(w.message) for w in caught] == [True] * warns


def test_totals_with_other_statistics_under_them():
    content = delimited({"class": LABELS, "count": COUNTS})
    summary = {"Total": sum(COUNTS), "Mean": 40, "Min": 3, "Max": 89, "Std. dev": 20}
    with pytest.warns(DataWarning, match="skipped, with 4 lines after it"):
        assert parse(content + lines("{},{}", summary.items())).y.tolist() == LABELS


@pytest.mark.parametrize("last", [f"Total,{N}", f"{N},Total", f"Count:,{N}"])
def test_a_count_of_the_rows_under_texts(last):
    with pytest.warns(DataWarning, match="sums up the others"):
        check(parse("label,text\n" + lines("{},{}") + last))


def test_short_questions_over_texts():
    with pytest.warns(DataWarning, match="line 2 describes the columns"):
        check(parse("Q1,Q2\nWhich dish?,Tell us more\n" + lines("{},{}")))


def test_files_joined_with_ctrl_z():
    parts = ["label,text\n" + lines("{},{}", rows) + "\x1a" for rows in (ROWS[:9], ROWS[9:])]
    with pytest.warns(DataWarning, match="the header comes again"):
        check(parse("".join(parts)))


@pytest.mark.parametrize("name", ["rows.txt", "rows.csv"])
@pytest.mark.parametrize("period", [1, 3])
def test_fasttext_saved_as_one_column_of_csv(name, period, tmp_path):
    texts = [text + ', or "so"' * (k % period == period - 1) for k, text in enumerate(TEXTS)]
    column = [f"__label__{y} {text}" for y, text in zip(LABELS, texts, strict=True)]
    pd.Series(column).to_csv(tmp_path / name, index=False, header=False)
    check(read(tmp_path / name), texts)


def test_fasttext_with_commas_in_a_file_named_csv(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(lines("__label__{}, {}"))
    check(read(path))
    path.write_text(lines("__label__{},__label__x {}"))
    check(read(path), labels=[(label, "x") for label in LABELS])


def test_json_rows_under_their_ids():
    rows = {f"doc-{k}": {"label": y, "text": text} for k, (y, text) in enumerate(ROWS)}
    check(parse(json.dumps(rows, indent=1)))

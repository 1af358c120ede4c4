"""Formats that hold whole matrices: Matrix Market, and NumPy's and SciPy's own."""

from __future__ import annotations

import contextlib
import io
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from .._errors import DataError, listed, quoted
from .._kernels import Array
from .._lazy import sparse
from ._chunks import BLOCK, Chunk, FileState
from ._lines import Lines
from ._names import LABELS, fold
from ._streams import Stream

_FEATURES = ("x", "data", "features", "images", "texts", "text", "arr0")
_TARGETS = (*LABELS, "targets", "arr1")
_REAL = r"[+-]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?|(?i:nan))"
_FIELDS = {"real": _REAL, "double": _REAL, "integer": r"[+-]?+\d++", "pattern": ""}
_BANNER = re.compile(
    rf"%%matrixmarket matrix (coordinate|array(?! pattern)) ({'|'.join(_FIELDS)}) "
    "(general|symmetric|skew-symmetric)"
)
_DAMAGE = (
    *(ValueError, KeyError, TypeError, EOFError, OverflowError, RuntimeError, AttributeError),
    *(SyntaxError, IndexError, OSError, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


@contextlib.contextmanager
def _readable(origin: FileState) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except _DAMAGE as error:
        raise origin.error(f"the file is cut off or damaged ({error!s:.100}).") from None


def read_matrix_market(lines: Lines) -> Iterator[Chunk]:
    from scipy import io as scipy_io

    origin = lines.origin
    banner = lines.sample()[0].lower().split()
    if not _BANNER.fullmatch(" ".join(banner)):
        raise origin.error(
            "expected a line like '%%MatrixMarket matrix coordinate real general'.", 1
        )
    dense = banner[2] == "array"
    # SciPy would read 1,5 as 1, so each line is checked first.
    fields = [*([] if dense else [r"\d++"] * 2), *filter(None, [_FIELDS[banner[3]]])]
    entry = re.compile(r"[ \t]*+(?:" + r"[ \t]++".join(fields) + r"[ \t]*+)?", re.ASCII)
    content, sizes, n_found = io.BytesIO(), None, 0
    for start, block in lines:
        for k, line in enumerate(block):
            if sizes is None:
                if line.strip() and not line.lstrip().startswith("%"):
                    sizes = _sizes(line, dense, origin, start + k)
                else:
                    block[k] = "%%MatrixMarket " + " ".join(banner[1:]) if start + k == 1 else "%"
            elif not entry.fullmatch(line):
                cause = f"{quoted(line)} is no entry of a {banner[3]} matrix."
                raise origin.error(cause, start + k)
            elif line.strip():
                n_found += 1
        content.write("\n".join([*block, ""]).encode())
    if sizes is not None and banner[4] != "general":
        if sizes[0] != sizes[1]:
            raise origin.error("a symmetric matrix must be square.")
        if dense:
            sizes[2] = sizes[0] * (sizes[0] + (1 if banner[4] == "symmetric" else -1)) // 2
    if sizes is None or n_found < sizes[2]:
        raise origin.error(f"the file is cut off: it ends after {n_found:,} entries.")
    if n_found > sizes[2]:
        raise origin.error(f"it has {n_found:,} entries, but says that it has {sizes[2]:,}.")
    if not sizes[0]:
        return
    content.seek(0)
    with _readable(origin):
        X = scipy_io.mmread(content)
    del content
    yield from _chunks(X if dense else sparse.csr_matrix(X, dtype=np.float64), None, origin)


def _sizes(line: str, dense: bool, origin: FileState, number: int) -> list[int]:
    if not re.fullmatch(
        r"(\s*+[0-9]{1,30}+){2}\s*" if dense else r"(\s*+[0-9]{1,30}+){3}\s*", line
    ):
        raise origin.error(f"expected the size of the matrix, not {quoted(line)}.", number)
    sizes = [int(word) for word in line.split()]
    origin.check_shape(sizes[0], sizes[1], number)
    n_entries = sizes[0] * sizes[1] if dense else sizes[2]
    origin.check_memory(n_entries * (8 if dense else 28), f"{n_entries:,} entries", number)
    return [*sizes[:2], n_entries]


def _load(file: IO[bytes], n_bytes: int, origin: FileState) -> Array:
    """One .npy array, whose header is checked before anything is allocated."""
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise origin.error(
            "it holds Python objects, which are never loaded, since that could run code. "
            "Save numbers or strings instead, as with astype(str)."
        )
    needed = math.prod(shape) * max(1, dtype.itemsize)
    origin.check_memory(needed, f"an array of shape {shape}")
    if needed > n_bytes:
        raise origin.error(f"the file is cut off: it lacks part of an array of shape {shape}.")
    file.seek(0)
    return np.asarray(npy.read_array(file, allow_pickle=False))


def load_npy(stream: Stream) -> Array:
    with stream.whole() as file, _readable(stream.origin):
        n_bytes = file.seek(0, io.SEEK_END)
        file.seek(0)
        return _load(file, n_bytes, stream.origin)


def read_npy(stream: Stream) -> Iterator[Chunk]:
    return _chunks(load_npy(stream), None, stream.origin)


def read_npz(stream: Stream) -> Iterator[Chunk]:
    origin = stream.origin
    with stream.whole() as file, _readable(origin), zipfile.ZipFile(file) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
        if not members:
            raise origin.error(
                "this zip file holds no NumPy arrays. Unpack it; or, if it is a spreadsheet, "
                "save it as CSV."
            )
        total = 0

        def load(name: str) -> Array:
            nonlocal total
            total += members[name].file_size
            origin.check_expansion(file.seek(0, io.SEEK_END), total)
            origin.check_memory(total, "its arrays")
            with archive.open(members[name]) as member:
                return _load(member, members[name].file_size, origin)

        if members.keys() >= {"format", "shape", "data"}:
            X, y_name = _sparse(load, origin), _label_array(list(members), "", origin)
        else:
            x_name, y_name = _choose(list(members), origin)
            origin.notes.append(f"Arrays: {listed(filter(None, [x_name, y_name]))}.")
            X = load(x_name)
        y = None if y_name is None else load(y_name)
    return _chunks(X, y, origin)


def _sparse(load: Any, origin: FileState) -> Any:
    """As scipy.sparse.load_npz, but nothing is converted before it has been checked."""

    form, shape = load("format").astype(str).item(), tuple(map(int, load("shape")))
    origin.check_shape(*shape)
    if form in ("csr", "csc", "bsr"):
        parts = load("data"), load("indices"), load("indptr")
        X = getattr(sparse, f"{form}_matrix")(parts, shape=shape)
        X.check_format(full_check=True)
        if (np.diff(X.indptr) < 0).any():
            raise ValueError("indptr must not fall")
    elif form == "coo":
        try:
            places = load("row"), load("col")
        except KeyError:
            places = tuple(load("coords"))
        X = sparse.coo_matrix((load("data"), places), shape=shape)
    else:
        X = sparse.dia_matrix((load("data"), load("offsets")), shape=shape)
    X = X.tocsr()
    X.sum_duplicates()
    return X


def _within(names: list[str], usual: tuple[str, ...], part: str) -> str | None:
    by_fold = {fold(name): name for name in names}
    wanted = (name for word in usual for name in (part + word, word + part))
    return next((by_fold[name] for name in wanted if name in by_fold), None)


def _label_array(names: list[str], part: str, origin: FileState) -> str | None:
    label = origin.options.label
    if not label:
        return None if label is False else _within(names, _TARGETS, part)
    if (found := _within(names, (fold(label),), "")) is None:
        raise origin.error(f"--label names {quoted(label)}, but the arrays are {listed(names)}.")
    return found


def _choose(names: list[str], origin: FileState) -> tuple[str, str | None]:
    options = origin.options
    parts = ("", "train") if options.like is None else ("", "test", "train")
    for part in [fold(options.split)] if options.split else parts:
        if x_name := _within(names, _FEATURES, part):
            if part and not options.split:
                origin.notes.append(f"This is its {part} part; --split takes another.")
            origin.split_done = True
            return x_name, _label_array(names, part, origin)
    y_name = _label_array(names, "", origin)
    others = [name for name in names if name != y_name]
    if len(others) != 1 or options.split:
        raise origin.error(
            f"it is not clear which of {listed(names)} holds the rows. Name them X and y, or "
            "like train_x and train_y; --split chooses a part, and --label the labels."
        )
    return others[0], y_name


def label_column(y: Array, origin: FileState) -> Array:
    if y.ndim == 0 or y.size != len(y) or y.dtype.kind not in "biufUS":
        raise origin.error(f"expected one label a row, not a {y.dtype} array of shape {y.shape}.")
    if y.dtype.kind == "f" and y.itemsize < 8:
        y = y.astype(str).astype(float)  # Otherwise 0.1 would be spelt 0.10000000149.
    return (np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y).ravel()


def _chunks(X: Any, y: Array | None, origin: FileState) -> Iterator[Chunk]:
    origin.unit, dense = "row", isinstance(X, np.ndarray)
    is_text = X.ndim == 1 and X.dtype.kind in "US"
    if not is_text and (X.ndim == 0 or X.dtype.kind not in "biuf" or 0 in X.shape[1:]):
        raise origin.error(f"expected rows of real numbers, not {X.dtype} of shape {X.shape}.")
    n_rows = X.shape[0]
    columns = {} if y is None else {"label": label_column(y, origin)}
    if y is not None and len(y) != n_rows:
        raise origin.error(f"it has {n_rows:,} rows, but {len(y):,} labels.")
    if is_text:
        columns["text"] = label_column(X, origin)
    elif dense and n_rows:
        X = X.reshape(n_rows, -1).astype(X.dtype.newbyteorder("="), copy=False)
    n_bytes = X.nbytes if dense else 12 * X.nnz + 8 * n_rows
    step = max(1, 4 * BLOCK * n_rows // max(1, n_bytes))
    for start in range(0, n_rows, step):
        part, rows = X[start : start + step], np.arange(start, min(start + step, n_rows)) + 1
        if X.dtype.kind == "f" and np.isinf(part if dense else part.data).any():
            raise origin.error("it holds infinity.", rows[(abs(part) == np.inf).nonzero()[0].min()])
        cells = {name: column[start : start + step] for name, column in columns.items()}
        yield Chunk(origin, rows, cells, None if is_text else part, n_bytes * len(rows) // n_rows)

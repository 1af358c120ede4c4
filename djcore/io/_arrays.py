"""Formats that hold whole matrices: Matrix Market, and NumPy's and SciPy's own."""

import contextlib
import io
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from .._errors import DataError, listed, quoted
from .._kernels import Array
from .._lazy import sparse
from ._chunks import BLOCK, Chunk, FileState, objects
from ._lines import LineReader
from ._names import LABELS, fold
from ._streams import ByteStream

_FEATURES = ("x", "data", "features", "images", "texts", "text", "arr0")
_TARGETS = (*LABELS, "targets", "arr1")
_REAL = r"[+-]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eEdD][+-]?+\d++)?|(?i:nan))"
_FIELDS = {
    **dict.fromkeys(("real", "double"), _REAL),
    **dict.fromkeys(("integer", "unsigned-integer"), r"[+-]?+\d++"),
    "pattern": "",
}
_BANNER = re.compile(
    rf"%%matrixmarket matrix (coordinate|array(?! pattern)) ({'|'.join(_FIELDS)}) "
    "(general|symmetric|skew-symmetric)"
)
_DAMAGE_ERRORS = (
    *(ValueError, KeyError, TypeError, EOFError, OverflowError, RuntimeError, AttributeError),
    *(SyntaxError, IndexError, OSError, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


@contextlib.contextmanager
def report_damage(file: FileState) -> Iterator[None]:
    """A library's error within the block becomes a DataError."""
    try:
        yield
    except DataError:
        raise
    except _DAMAGE_ERRORS as error:
        raise file.error(f"the file is cut off or damaged ({error!s:.100}).") from None


def read_matrix_market(lines: LineReader) -> Iterator[Chunk]:
    """Validates each line and the declared size, and then lets SciPy parse the file."""
    from scipy import io as scipy_io

    file = lines.file
    banner = lines.sample()[0].lower().split()
    if not _BANNER.fullmatch(" ".join(banner)):
        raise file.error("expected a line like '%%MatrixMarket matrix coordinate real general'.", 1)
    dense = banner[2] == "array"
    # SciPy would read 1,5 as 1, so each line is checked first.
    fields = [*([] if dense else [r"\+?\d++"] * 2), *filter(None, [_FIELDS[banner[3]]])]
    entry = re.compile(r"[ \t]*+(?:" + r"[ \t]++".join(fields) + r"[ \t]*+)?", re.ASCII)
    # SciPy takes neither every integer field, nor a plus sign, nor Fortran's exponent.
    plain = " ".join([*banner[1:3], "pattern" if banner[3] == "pattern" else "real", banner[4]])
    content, sizes, n_found = io.BytesIO(), None, 0
    for start, block in lines:
        for k, line in enumerate(block):
            if sizes is None:
                if line.strip() and not line.lstrip().startswith("%"):
                    sizes = _parse_size_line(line, dense, file, start + k)
                else:
                    block[k] = "%%MatrixMarket " + plain if start + k == 1 else "%"
            elif not entry.fullmatch(line):
                cause = f"{quoted(line)} is no entry of a {banner[3]} matrix."
                raise file.error(cause, start + k)
            elif line.strip():
                n_found += 1
                block[k] = line.replace("+", "").replace("D", "e").replace("d", "e")
        content.write("\n".join([*block, ""]).encode())
    if sizes is not None and banner[4] != "general":
        if sizes[0] != sizes[1]:
            raise file.error("a symmetric matrix must be square.")
        if dense:
            sizes[2] = sizes[0] * (sizes[0] + (1 if banner[4] == "symmetric" else -1)) // 2
    if sizes is None or n_found < sizes[2]:
        raise file.error(f"the file is cut off: it ends after {n_found:,} entries.")
    if n_found > sizes[2]:
        raise file.error(f"it has {n_found:,} entries, but says that it has {sizes[2]:,}.")
    if not sizes[0]:
        return
    content.seek(0)
    with report_damage(file):
        X = scipy_io.mmread(content)
    del content
    yield from _array_chunks(X if dense else sparse.csr_matrix(X, dtype=np.float64), None, file)


def _parse_size_line(line: str, dense: bool, file: FileState, lineno: int) -> list[int]:
    if not re.fullmatch(rf"(\s*+[0-9]{{1,30}}+){{{2 if dense else 3}}}\s*", line):
        raise file.error(f"expected the size of the matrix, not {quoted(line)}.", lineno)
    sizes = [int(word) for word in line.split()]
    file.check_shape(sizes[0], sizes[1], lineno)
    n_entries = sizes[0] * sizes[1] if dense else sizes[2]
    file.check_memory(n_entries * (8 if dense else 28), f"{n_entries:,} entries", lineno)
    return [*sizes[:2], n_entries]


def _load(handle: IO[bytes], n_bytes: int, file: FileState) -> Array:
    """One .npy array, whose header is checked before anything is allocated."""
    npy = np.lib.format
    old = npy.read_magic(handle) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(handle)
    if dtype.hasobject:
        raise file.error(
            "it holds Python objects, which are never loaded, since that could run code. "
            "Save numbers or strings instead, as with astype(str)."
        )
    needed = math.prod(shape) * max(1, dtype.itemsize)
    file.check_memory(needed, f"an array of shape {shape}")
    if needed > n_bytes:
        raise file.error(f"the file is cut off: it lacks part of an array of shape {shape}.")
    handle.seek(0)
    return np.asarray(npy.read_array(handle, allow_pickle=False))


def load_npy(stream: ByteStream) -> Array:
    """The array of a .npy file."""
    with stream.as_seekable() as handle, report_damage(stream.file):
        n_bytes = handle.seek(0, io.SEEK_END)
        handle.seek(0)
        return _load(handle, n_bytes, stream.file)


def read_npy(stream: ByteStream) -> Iterator[Chunk]:
    """The first axis is the rows, and the others are flattened."""
    return _array_chunks(load_npy(stream), None, stream.file)


def read_npz(stream: ByteStream) -> Iterator[Chunk]:
    """A sparse matrix from `save_npz`, or arrays that are chosen by their names."""
    file = stream.file
    with stream.as_seekable() as handle, report_damage(file), zipfile.ZipFile(handle) as archive:
        members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
        if not members:
            raise file.error(
                "this zip file is no workbook, and holds no NumPy arrays. Unpack it; or, if it is "
                "another kind of spreadsheet, save it as CSV."
            )
        total = 0

        def load(name: str) -> Array:
            nonlocal total
            total += members[name].file_size
            file.check_expansion(handle.seek(0, io.SEEK_END), total)
            file.check_memory(total, "its arrays")
            with archive.open(members[name]) as member:
                return _load(member, members[name].file_size, file)

        if members.keys() >= {"format", "shape", "data"}:
            X, y_name = _load_sparse(load, file), _label_array(list(members), "", file)
        else:
            x_name, y_name = _choose_arrays(list(members), file)
            file.notes.append(f"Arrays: {listed(filter(None, [x_name, y_name]))}.")
            X = load(x_name)
        y = None if y_name is None else load(y_name)
    return _array_chunks(X, y, file)


def _load_sparse(load: Callable[[str], Array], file: FileState) -> Any:
    """As scipy.sparse.load_npz, but each array's size and indices are checked before use."""
    layout, shape = load("format").astype(str).item(), tuple(map(int, load("shape")))
    file.check_shape(*shape)
    if layout in ("csr", "csc", "bsr"):
        parts = load("data"), load("indices"), load("indptr")
        X = getattr(sparse, f"{layout}_matrix")(parts, shape=shape)
        X.check_format(full_check=True)
        if (np.diff(X.indptr) < 0).any():
            raise ValueError("indptr must not fall")
    elif layout == "coo":
        try:
            coords: Any = load("row"), load("col")
        except KeyError:
            coords = tuple(load("coords"))
        X = sparse.coo_matrix((load("data"), coords), shape=shape)
    else:
        X = sparse.dia_matrix((load("data"), load("offsets")), shape=shape)
    X = X.tocsr()
    X.sum_duplicates()
    return X


def _find_array(names: list[str], candidates: tuple[str, ...], part: str) -> str | None:
    by_fold = {fold(name): name for name in names}
    wanted = (name for word in candidates for name in (part + word, word + part))
    return next((by_fold[name] for name in wanted if name in by_fold), None)


def _label_array(names: list[str], part: str, file: FileState) -> str | None:
    label = file.options.label
    if not label:
        return None if label is False else _find_array(names, _TARGETS, part)
    if (found := _find_array(names, (fold(label),), "")) is None:
        raise file.error(f"--label names {quoted(label)}, but the arrays are {listed(names)}.")
    return found


def _choose_arrays(names: list[str], file: FileState) -> tuple[str, str | None]:
    options = file.options
    parts = ("", "train") if options.like is None else ("", "test", "train")
    for part in [fold(options.split)] if options.split else parts:
        if x_name := _find_array(names, _FEATURES, part):
            if part and not options.split:
                file.notes.append(f"This is its {part} part; --split takes another.")
            file.split_done = True
            return x_name, _label_array(names, part, file)
    y_name = _label_array(names, "", file)
    others = [name for name in names if name != y_name]
    if len(others) != 1 or options.split:
        raise file.error(
            f"it is not clear which of {listed(names)} holds the rows. Name them X and y, or "
            "like train_x and train_y; --split chooses a part, and --label the labels."
        )
    return others[0], y_name


def label_column(y: Array, file: FileState) -> Array:
    """(n_rows,) or (n_rows, 1) numbers or strings, as (n_rows,) with bytes decoded. An
    (n_rows, n_labels) array of 0 and 1 gives lists of its columns' numbers."""
    if y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf" and ((y == 0) | (y == 1)).all():
        return objects([np.flatnonzero(row).tolist() for row in y])
    if y.ndim == 0 or y.size != len(y) or y.dtype.kind not in "biufUS":
        raise file.error(
            f"expected one label a row, or columns of 0 and 1, not a {y.dtype} array of shape "
            f"{y.shape}."
        )
    if y.dtype.kind == "f" and y.itemsize < 8:
        y = y.astype(str).astype(float)  # Otherwise 0.1 would be spelt 0.10000000149.
    return (np.char.decode(y, "utf-8", "replace") if y.dtype.kind == "S" else y).ravel()


def _array_chunks(X: Any, y: Array | None, file: FileState) -> Iterator[Chunk]:
    file.unit, dense = "row", isinstance(X, np.ndarray)
    is_text = X.ndim == 1 and X.dtype.kind in "US"
    if not is_text and (X.ndim == 0 or X.dtype.kind not in "biuf" or 0 in X.shape[1:]):
        raise file.error(f"expected rows of real numbers, not {X.dtype} of shape {X.shape}.")
    n_rows = X.shape[0]
    columns = {} if y is None else {"label": label_column(y, file)}
    if y is not None and len(y) != n_rows:
        raise file.error(f"it has {n_rows:,} rows, but {len(y):,} labels.")
    if is_text:
        columns["text"] = label_column(X, file)
    elif dense and n_rows:
        X = X.reshape(n_rows, -1).astype(X.dtype.newbyteorder("="), copy=False)
    n_bytes = X.nbytes if dense else 12 * X.nnz + 8 * n_rows
    step = max(1, 4 * BLOCK * n_rows // max(1, n_bytes))
    for start in range(0, n_rows, step):
        part, rows = X[start : start + step], np.arange(start, min(start + step, n_rows)) + 1
        if X.dtype.kind == "f" and np.isinf(part if dense else part.data).any():
            raise file.error("it holds infinity.", rows[(abs(part) == np.inf).nonzero()[0].min()])
        cells = {name: column[start : start + step] for name, column in columns.items()}
        yield Chunk(file, rows, cells, None if is_text else part, n_bytes * len(rows) // n_rows)

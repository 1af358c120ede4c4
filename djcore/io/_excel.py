"""Workbooks. python-calamine turns a sheet into CSV, which is then read as any other.

It runs in a process of its own, with a cap on memory. It holds a sheet as one rectangle of cells,
so a tiny file can ask for any amount, and it aborts the process when an allocation fails.
"""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from .._errors import format_size, listed, quoted, warn
from .._limits import FREE_EXPANSION
from ._arrays import report_damage
from ._chunks import Chunk, FileState
from ._delimited import read_delimited
from ._lines import LineReader
from ._streams import ByteStream

#: An archive with one of these members is a workbook: .xlsx, .xlsb or .ods.
WORKBOOK_MEMBERS = ("xl/workbook.xml", "xl/workbook.bin", "content.xml")
_INTERPRETER_BYTES = 128 << 20


def read_excel(stream: ByteStream, known: set[str]) -> Iterator[Chunk]:
    """One sheet's rows. `known` are folded column names to expect."""
    file = stream.file
    if find_spec("python_calamine") is None:
        raise file.error(
            "a workbook needs an extra: pip install 'djcore[excel]'. Or save it as CSV."
        )
    file.unit, file.delimiter = "row", ","
    with stream.as_seekable() as handle:
        size = handle.seek(0, io.SEEK_END)
        if stream.head.startswith(b"PK"):
            with report_damage(file), zipfile.ZipFile(handle) as archive:
                file.check_expansion(size, sum(member.file_size for member in archive.infolist()))
        file.check_memory(size, "the workbook")
        handle.seek(0)
        with file.temporary_file(lambda out: _convert(handle.read(), out, file)) as converted:
            lines = LineReader(ByteStream(converted, file), file.options.skip_lines)
            if any(lines.sample()):
                yield from read_delimited(lines, known)


def _convert(content: bytes, out: IO[bytes], file: FileState) -> None:
    options, like = file.options, file.options.like
    limit = min(options.max_memory, max(FREE_EXPANSION, options.max_expansion * len(content)))
    usual = ["train"] if like is None else ["test", like.get("sheet", "")]
    named = options.sheet or options.split
    preferred = [named] if named else usual
    request = [limit + _INTERPRETER_BYTES, options.sheet, preferred]
    result = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("_sheet_to_csv.py"), json.dumps(request)],
        input=content,
        stdout=out,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "RUST_BACKTRACE": "0"},
    )
    report = result.stderr.decode("utf-8", "replace").strip()
    last = report.rpartition("\n")[2]
    if result.returncode < 0 or re.search("memory allocation of|MemoryError|Cell limit", report):
        flag = "--memory" if limit == options.max_memory else "--max-expansion"
        raise file.error(
            f"its cells would take over {format_size(limit)}. Delete any stray cell that is far "
            f"from the table; {flag} lifts the limit."
        )
    if result.returncode:
        raise file.error(f"the workbook is damaged or has a password, or is none ({last:.100}).")
    sheet, names = json.loads(last)
    if sheet is None and options.sheet:
        raise file.error(f"--sheet names {quoted(options.sheet)}, but it has {listed(names)}.")
    if sheet is not None and len(names) > 1:
        file.layout["sheet"] = sheet
        file.split_done = sheet.casefold() == (options.split or "").casefold()
        message = f"The sheet is {quoted(sheet)}, of {listed(names)}; --sheet takes another."
        if options.sheet or sheet.casefold() in map(str.casefold, preferred):
            file.notes.append(message)
        else:
            warn(f"{file.name}: t{message[1:]}")

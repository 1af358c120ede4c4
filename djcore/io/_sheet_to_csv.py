"""A script for `_excel.py`: a workbook on standard input, and one sheet as CSV on standard output.

It reports the sheet and the visible sheets' names on standard error. It imports none of djcore, so
that it starts quickly and in little memory.
"""

import contextlib
import csv
import datetime
import io
import json
import sys
from typing import Any


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # Each row must stay one line, for its number. The reader takes a lone CR as a line break.
        return value.replace("\r\n", "\r").replace("\n", "\r")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return int(value) if isinstance(value, float) and value.is_integer() else value


def main(max_bytes: int, given: str | None, preferred: list[str]) -> None:
    """The sheet is the given one, or the first preferred one, or else the first that is large."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    wanted = {str(k): name for k, name in enumerate(names, 1)} if given else {}
    wanted |= {name.casefold(): name for name in book.sheet_names}
    chosen = [wanted[name.casefold()] for name in preferred if name.casefold() in wanted]
    sheets = list(map(book.get_sheet_by_name, chosen[:1] or ([] if given else names)))
    # A cover sheet or a note may come before the table.
    most = max((sheet.height * sheet.width for sheet in sheets), default=0)
    sheet = next((sheet for sheet in sheets if 4 * sheet.height * sheet.width >= most), None)
    if sheet is not None and sheet.start:
        (top, left), rows = sheet.start, sheet.to_python()
        # Cells that are merged down a column have their value only in the first.
        for (first, j), (last, right) in sheet.merged_cell_ranges or ():
            if j == right and first >= top and 0 <= j - left < sheet.width:
                for row in rows[first - top + 1 : last - top + 1]:
                    row[j - left] = rows[first - top][j - left]
        with open(sys.stdout.fileno(), "w", -1, "utf-8-sig", newline="", closefd=False) as out:
            out.write("\n" * top)
            writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL)
            writer.writerows(map(_cell, row) if row != [""] else () for row in rows)
    print(json.dumps([sheet and sheet.name, names]), file=sys.stderr)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))

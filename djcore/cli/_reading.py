"""The flags that say how to read a file. They are the keywords of `djcore.io.read`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from .._choices import FORMATS, either

if TYPE_CHECKING:
    from ..auto import Model
    from ..io import Data

# The most probabilities to hold at once.
_MAX_PROBABILITIES = 5_000_000


class _Flag(click.Option):
    """Marks a flag that `ReadingCommand` lists and passes apart."""

    def __init__(self, *names: str, **settings: Any) -> None:
        super().__init__(names, **settings)


def _flags() -> list[click.Parameter]:
    column: dict[str, Any] = {"metavar": "COLUMN"}
    count: dict[str, Any] = {"type": int, "metavar": "N"}
    return [
        _Flag(
            "--label",
            **column,
            multiple=True,
            help="The labels' column: a name, or a position from 1. For columns of 0 and 1, "
            "repeat it, or write A,B,C or A..C.",
        ),
        _Flag(
            "--label-separator",
            metavar="CHAR",
            help="What parts several labels in a cell, such as '|' or 'space'; 'none' for nothing.",
        ),
        _Flag("--text", **column, multiple=True, help="A column of free text. Repeatable."),
        _Flag("--id", **column, help="The column that names the rows."),
        _Flag("--categories", **column, multiple=True, help="A column of categories. Repeatable."),
        _Flag("--ignore", **column, multiple=True, help="A column to leave out. Repeatable."),
        _Flag("--labels", metavar="FILE", help="The labels, one a line or as .npy."),
        _Flag(
            "--split", metavar="NAME", help="Take this split or .npz part; 'all' takes every row."
        ),
        _Flag("--format", metavar="NAME", help=f"{either(FORMATS)}."),
        _Flag("--encoding", metavar="NAME", help="Such as cp1251."),
        _Flag("--delimiter", metavar="CHAR", help="What parts the cells; 'tab' for a tab."),
        _Flag("--decimal", metavar="MARK", help="The decimal mark: '.' or ','."),
        _Flag("--date-order", metavar="ORDER", help="Of dates like 01/02/24: dmy, mdy or ymd."),
        _Flag("--sheet", metavar="NAME", help="A workbook's sheet: a name, or a position from 1."),
        _Flag("--header/--no-header", default=None, help="Whether the first row holds names."),
        _Flag("--quotes/--no-quotes", default=None, help="Whether quotes enclose cells."),
        _Flag("--skip-lines", **count, help="Lines to pass over at the top."),
        _Flag("--index-base", type=int, metavar="0|1", help="The first index in svmlight."),
        _Flag("--max-record-size", metavar="SIZE", help="[default: 64M]"),
        _Flag("--max-depth", **count, help="Of JSON.  [default: 64]"),
        _Flag("--max-classes", **count, help="[default: 100000]"),
        _Flag("--max-expansion", **count, help="Of a packed file, past 1 GiB.  [default: 200]"),
        _Flag(
            "--memory",
            "max_memory",
            metavar="SIZE",
            help="The most to use, such as 2G; train keeps larger data on disk.  "
            "[default: the machine's]",
        ),
        _Flag("--temp-dir", metavar="FOLDER", help="For temporary files.  [default: the system's]"),
    ]


class ReadingCommand(click.Command):
    """Has the reading flags under a heading of their own, and passes them as `reading`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += _flags()

    def invoke(self, ctx: click.Context) -> Any:
        names = [str(param.name) for param in self.params if isinstance(param, _Flag)]
        ctx.params["reading"] = {name: ctx.params.pop(name) for name in names}
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, is_reading in (("Options", False), ("Reading", True)):
            params = (p for p in self.get_params(ctx) if isinstance(p, _Flag) == is_reading)
            with formatter.section(title):
                options = (p for p in params if isinstance(p, click.Option))
                formatter.write_dl(list(filter(None, (p.get_help_record(ctx) for p in options))))


def read_options(reading: dict[str, Any]) -> dict[str, Any]:
    """The reading flags as keywords of `djcore.io.read`."""
    return {**reading, "split": None if reading["split"] == "all" else reading["split"]}


batch_size_option = click.option(
    "--batch-size",
    type=click.IntRange(1),
    default=10_000,
    metavar="N",
    help="The most rows to take at a time.  [default: 10000]",
)


def model_and_data(command: Callable[..., None]) -> Callable[..., None]:
    """The arguments of a command that applies a model to rows."""
    command = click.argument("paths", nargs=-1, metavar="[DATA]...", callback=_or_stdin)(command)
    return click.argument("model_path", metavar="MODEL")(command)


def _or_stdin(ctx: click.Context, _: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...]:
    if not paths and sys.stdin.isatty():
        raise click.UsageError("Name a DATA file, or '-' to type the rows.")
    return paths or ("-",)


def batches(
    model: Model, paths: tuple[str, ...], size: int, reading: dict[str, Any], *, labelled: bool
) -> Iterator[Data]:
    """The files' rows, read by the model's schema, up to `size` at a time."""
    from ..io import read_batches

    options = read_options(reading) | ({} if labelled else {"label": False, "labels": None})
    size = min(size, max(1, _MAX_PROBABILITIES // max(model._n_classes, 1)))
    return read_batches(paths, batch_size=size, like=model.schema, **options)

"""djcore evaluate."""

from __future__ import annotations

import dataclasses
import json
import os
from typing import TYPE_CHECKING, Any

import click

from .._atomic import atomic_write
from .._errors import listed, plural
from ._output import check_writable, log, write_aligned
from ._reading import ReadingCommand, batch_size_option, batches, model_and_data, read_options

if TYPE_CHECKING:
    from ..auto import Evaluation


@click.command(cls=ReadingCommand)
@click.option("--json", "as_json", is_flag=True, help="Write the figures as JSON.")
@click.option("--report", metavar="FILE.html", help="Also write a page of pictures and mistakes.")
@batch_size_option
@model_and_data
def evaluate(
    model_path: str,
    paths: tuple[str, ...],
    batch_size: int,
    as_json: bool,
    report: str | None,
    reading: dict[str, Any],
) -> None:
    """Score a model on labelled rows, overall and by class.

    \b
    Examples:
      djcore evaluate reviews.djc test.csv
      djcore evaluate reviews.djc test.csv --json
      djcore evaluate reviews.djc test.csv --report reviews.html
    """
    if report:
        check_writable(report, (model_path, *paths, reading["labels"]))
    from .. import auto, io

    model = auto.Model.load(model_path, max_memory=reading["max_memory"])
    data: Any = batches(model, paths, batch_size, reading, labelled=True)
    if report:
        data = io.read(paths, like=model.schema, **read_options(reading))
    all_splits = reading["split"] is not None
    result = auto.evaluate(model, data, all_splits=all_splits)
    _log_skipped_rows(result)
    if report:
        from .. import plot

        X, y, ids = auto.scored_rows(model, data, all_splits=all_splits)
        page = plot.report(model.estimator, X, y, title=os.path.basename(model_path), ids=ids)
        with atomic_write(report) as file:
            file.write(page.encode("utf-8", "replace"))
        log(f"Saved {report}.")
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(result), indent=2))
    else:
        _write_table(result)


def _log_skipped_rows(result: Evaluation) -> None:
    if n := result.n_other_splits:
        log(f"Took the rows marked 'test'; --split all takes the other {n:,} too.")
    if result.n_unlabeled:
        log(f"Left out: {plural(result.n_unlabeled, 'row')} with no label.")
    if unknown := result.unknown_classes:
        log(f"Warning: the model never saw {listed(unknown)}, so those rows count as mistakes.")


def _write_table(result: Evaluation) -> None:
    metrics = ("precision", "recall", "f1")
    rows = [
        [label, *(f"{scores[name]:.1%}" for name in metrics), f"{scores['support']:,}"]
        for label, scores in result.classes.items()
    ]
    write_aligned([["class", "precision", "recall", "F1", "rows"], *rows], "<>>>>")
    click.echo()
    totals = [
        ["accuracy", f"{result.accuracy:.2%}"],
        ["macro F1", f"{result.macro_f1:.2%}"],
        ["log loss", f"{result.log_loss:.4f}"],
        ["rows", f"{result.n_samples:,}"],
    ]
    write_aligned(totals, "<>")

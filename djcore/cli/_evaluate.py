"""djcore evaluate."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from .._atomic import atomic_write
from .._errors import listed, plural
from ._output import check_writable, log, write_aligned
from ._reading import ReadingCommand, batch_size_option, batches, model_and_data, read_options

if TYPE_CHECKING:
    from ..auto import Evaluation

_N_SHOWN = 10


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
        _write_classes(result)
        _write_coverage(result)
        _write_totals(result)


def _log_skipped_rows(result: Evaluation) -> None:
    if n := result.n_other_splits:
        log(f"Took the rows marked 'test'; --split all takes the other {n:,} too.")
    if result.n_unlabeled:
        log(f"Left out: {plural(result.n_unlabeled, 'row')} with no label.")
    if unknown := result.unknown_classes:
        log(f"Warning: the model never saw {listed(unknown)}, so those rows count as mistakes.")


def _write_classes(result: Evaluation) -> None:
    """With many classes, the worst and the commonest confusions come before the full table."""
    import numpy as np

    from .._metrics import MANY_CLASSES, worst_first

    one, many = ("label", "labels") if result.multilabel else ("class", "classes")
    if len(result.classes) > MANY_CLASSES:
        unknown = set(result.unknown_classes)
        known = [name for name in result.classes if name not in unknown]
        f1 = np.array([result.classes[name]["f1"] for name in known])
        support = np.array([result.classes[name]["support"] for name in known])
        if worst := [known[k] for k in worst_first(f1, support)[:_N_SHOWN]]:
            _write_table(f"Worst {many}", _class_rows(result, one, worst), "<>>>>")
        if result.confusions:
            header = ["missed", "wrongly given"] if result.multilabel else ["true", "predicted"]
            pairs = [[c["true"], c["predicted"], f"{c['n_samples']:,}"] for c in result.confusions]
            _write_table("Commonest confusions", [[*header, "rows"], *pairs[:_N_SHOWN]], "<<>")
        click.echo(f"All {len(result.classes):,} {many}")
    write_aligned(_class_rows(result, one, result.classes), "<>>>>")
    click.echo()


def _write_table(title: str, rows: list[list[str]], align: str) -> None:
    click.echo(title)
    write_aligned(rows, align)
    click.echo()


def _class_rows(result: Evaluation, heading: str, names: Iterable[str]) -> list[list[str]]:
    rows = [[heading, "precision", "recall", "F1", "rows"]]
    for name in names:
        scores = result.classes[name]
        rates = (f"{scores[key]:.1%}" for key in ("precision", "recall", "f1"))
        rows.append([name, *rates, f"{scores['support']:,}"])
    return rows


def _write_coverage(result: Evaluation) -> None:
    rows = [
        [f"{point['coverage']:.0%}", f"{point['accuracy']:.2%}", f"{point['min_confidence']:.4f}"]
        for point in result.accuracy_by_coverage
    ]
    if len(rows) > 1:
        _write_table("The surest rows", [["coverage", "accuracy", "confidence"], *rows], ">>>")


def _write_totals(result: Evaluation) -> None:
    rates: dict[str, float | None] = {
        "subset accuracy" if result.multilabel else "accuracy": result.accuracy,
        "macro F1": result.macro_f1,
        "micro F1": result.micro_f1,
        "P@1": result.precision_at_1,
        "P@3": result.precision_at_3,
        "P@5": result.precision_at_5,
        "R@1": result.recall_at_1,
        "R@3": result.recall_at_3,
        "R@5": result.recall_at_5,
    }
    if result.coverage < 1:
        rates |= {"coverage": result.coverage, "answered accuracy": result.answered_accuracy}
    numbers = {
        "ROC AUC": result.roc_auc,
        "average precision": result.average_precision,
        "calibration error": result.calibration_error,
        "log loss": result.log_loss,
    }
    totals = [[name, f"{rate:.2%}"] for name, rate in rates.items() if rate is not None]
    if result.positive_class is not None:
        totals += [
            ["positive class", result.positive_class],
            ["threshold", f"{result.threshold:.4g}"],
        ]
    totals += [[name, f"{x:.4f}"] for name, x in numbers.items() if x is not None]
    totals.append(["rows", f"{result.n_samples:,}"])
    write_aligned(totals, "<>")

"""djcore predict and djcore explain: a row of CSV for each row read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from ._output import csv_cell, write_csv
from ._reading import ReadingCommand, batch_size_option, batches, model_and_data

if TYPE_CHECKING:
    from ..io import Data


def _stream(
    data: Iterable[Data], header: list[str], rows_of: Callable[[Data], Iterable[list[str]]]
) -> None:
    with_ids = None
    for batch in data:
        rows = list(rows_of(batch))
        if with_ids is None:
            with_ids = batch.ids is not None
            write_csv([["id"] * with_ids + header])
        if with_ids:
            ids = batch.ids or [""] * len(rows)
            rows = [[csv_cell(name), *row] for name, row in zip(ids, rows, strict=True)]
        write_csv(rows)


@click.command(cls=ReadingCommand)
@click.option("--proba", is_flag=True, help="Add a column p_CLASS for each class.")
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="The K likeliest, with their probabilities."
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Leave a label empty if its probability is below P.",
)
@batch_size_option
@model_and_data
def predict(
    model_path: str,
    paths: tuple[str, ...],
    batch_size: int,
    proba: bool,
    top: int | None,
    threshold: float | None,
    reading: dict[str, Any],
) -> None:
    """Write each row's class as CSV, with its id if it has one.

    It streams, and reads standard input if there is no DATA. For a mixture, the classes are its
    components, from 0.

    \b
    Examples:
      djcore predict reviews.djc new.csv > labels.csv
      djcore predict reviews.djc new.csv --id order --top 3
      echo "arrived broken" | djcore predict reviews.djc --proba
    """
    import numpy as np

    from ..auto import Model

    model = Model._load_for_prediction(model_path, reading["max_memory"])
    labels = [csv_cell(name) for name in model.classes]
    k, min_probability = min(top or 1, len(labels)), threshold or 0.0
    fields = ["label", "probability"] if top or threshold is not None else ["label"]
    header = fields + [f"{name}_{rank}" for rank in range(2, k + 1) for name in fields]
    header += [csv_cell(f"p_{name}") for name in model.classes if proba]

    def rows_of(batch: Data) -> Iterator[list[str]]:
        probs = model.probabilities(batch)
        best = probs.argmax(1)[:, None] if k == 1 else np.argsort(-probs, kind="stable")[:, :k]
        ranked = zip(best.tolist(), np.take_along_axis(probs, best, 1).tolist(), strict=True)
        for i, (codes, probabilities) in enumerate(ranked):
            row = []
            for code, p in zip(codes, probabilities, strict=True):
                row += [labels[code] if p >= min_probability else "", f"{p:.6g}"][: len(fields)]
            yield row + [f"{p:.6g}" for p in probs[i].tolist()] if proba else row

    _stream(batches(model, paths, batch_size, reading, labelled=False), header, rows_of)


@click.command(cls=ReadingCommand)
@click.option(
    "--top", type=click.IntRange(1, 1000), default=5, metavar="K", help="Reasons.  [default: 5]"
)
@batch_size_option
@model_and_data
def explain(
    model_path: str, paths: tuple[str, ...], batch_size: int, top: int, reading: dict[str, Any]
) -> None:
    """Write the words or columns that decided each row, as CSV.

    A share is a part of the log-odds of the label over the next likeliest class. A negative one
    speaks against the label.

    \b
    Examples:
      djcore explain reviews.djc new.csv --top 10
      echo "arrived broken" | djcore explain reviews.djc
    """
    from ..auto import Model

    model = Model.load(model_path, max_memory=reading["max_memory"])
    header = ["label", "against"]
    header += [f"{name}_{rank + 1}" for rank in range(top) for name in ("feature", "share")]

    def rows_of(batch: Data) -> Iterator[list[str]]:
        for label, against, reasons in model.reasons(batch, top):
            row = [csv_cell(label), csv_cell(against)]
            for name, contribution in reasons:
                row += [csv_cell(name), f"{contribution:.4g}"]
            yield row + [""] * (len(header) - len(row))

    _stream(batches(model, paths, batch_size, reading, labelled=False), header, rows_of)

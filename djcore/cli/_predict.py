"""djcore predict and djcore explain: a row of CSV for each row read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from .._errors import listed
from ._output import csv_cell, log, write_csv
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


def _joinable(classes: list[str]) -> dict[str, str]:
    """Each label as it is written between bars. They are escaped only if one holds a bar."""
    if not (with_bar := [name for name in classes if "|" in name]):
        return {name: name for name in classes}
    log(
        f"Warning: '|' joins a row's labels, and is also in {listed(with_bar, 3)}. So within a "
        "label, '|' is written as '\\|', and '\\' as '\\\\'."
    )
    return {name: name.replace("\\", "\\\\").replace("|", "\\|") for name in classes}


@click.command(cls=ReadingCommand)
@click.option("--proba", is_flag=True, help="Add a column p_CLASS for each class.")
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="The K likeliest, with their probabilities."
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Leave out a label if its probability is below P.",
)
@click.option("--novelty", is_flag=True, help="Add how unlike the training rows each is, 0 to 1.")
@batch_size_option
@model_and_data
def predict(
    model_path: str,
    paths: tuple[str, ...],
    batch_size: int,
    proba: bool,
    top: int | None,
    threshold: float | None,
    novelty: bool,
    reading: dict[str, Any],
) -> None:
    """Write each row's class as CSV, with its id if it has one.

    It streams, and reads standard input if there is no DATA. For a mixture, the classes are its
    components, from 0. Several labels of a row are joined by '|'. Where the model abstains, the
    label is empty.

    \b
    Examples:
      djcore predict reviews.djc new.csv > labels.csv
      djcore predict reviews.djc new.csv --id order --top 3
      echo "arrived broken" | djcore predict reviews.djc --proba
    """
    from .._inference import rule_of
    from ..auto import Model

    model = Model._load_for_prediction(model_path, reading["max_memory"])
    classes, min_probability = model.classes, threshold or 0.0
    k, is_ranked = min(top or 1, len(classes)), bool(top) or threshold is not None
    fields = ["label", "probability"] if is_ranked else ["label"]
    header = fields + [f"{name}_{rank}" for rank in range(2, k + 1) for name in fields]
    header += ["novelty"] * novelty + [csv_cell(f"p_{name}") for name in classes if proba]
    rule, is_joined = rule_of(model._final_step), model.multilabel and not top
    parts = _joinable(classes) if is_joined else {}

    def joined(names: Iterable[str]) -> str:
        return csv_cell("|".join(map(parts.__getitem__, names)))

    def label_cells(batch: Data) -> Iterator[list[str]]:
        if not is_ranked:
            yield from (
                [joined(y) if is_joined else csv_cell(y or "")] for y in model.predict(batch)
            )
        elif is_joined:
            for row in model.probabilities(batch):
                kept = (row >= min_probability).nonzero()[0].tolist()
                yield [joined(classes[j] for j in kept), "|".join(f"{p:.6g}" for p in row[kept])]
        elif rule.threshold is not None and not top:
            rows = model.probabilities(batch)
            for j, row in zip(rule.choose(rows).tolist(), rows.tolist(), strict=True):
                yield [csv_cell(classes[j]) if row[j] >= min_probability else "", f"{row[j]:.6g}"]
        else:
            for names, row in zip(*(a.tolist() for a in model.predict_top(batch, k)), strict=True):
                cells = []
                for name, p in zip(names, row, strict=True):
                    cells += [csv_cell(name) if p >= min_probability else "", f"{p:.6g}"]
                yield cells

    def rows_of(batch: Data) -> Iterable[list[str]]:
        numbers = [model.novelty_score(batch)[:, None]] if novelty else []
        numbers += [model.probabilities(batch)] if proba else []
        for cells, *rows in zip(label_cells(batch), *numbers, strict=True):
            yield cells + [f"{number:.6g}" for row in rows for number in row.tolist()]

    _stream(batches(model, paths, batch_size, reading, labelled=False), header, rows_of)


@click.command(cls=ReadingCommand)
@click.option(
    "--top", type=click.IntRange(1, 1000), default=5, metavar="K", help="Reasons.  [default: 5]"
)
@click.option("--against", metavar="CLASS", help="Say why each row is not this class.")
@batch_size_option
@model_and_data
def explain(
    model_path: str,
    paths: tuple[str, ...],
    batch_size: int,
    top: int,
    against: str | None,
    reading: dict[str, Any],
) -> None:
    """Write the words or columns that decided each row, as CSV.

    A share is a part of the log-odds of the label over the next likeliest class, or over
    --against. With several labels a row, it is a part of the score of the likeliest label, or of
    --against. A negative one lowers the label's score.

    \b
    Examples:
      djcore explain reviews.djc new.csv --top 10
      echo "arrived broken" | djcore explain reviews.djc --against praise
    """
    from ..auto import Model

    model = Model.load(model_path, max_memory=reading["max_memory"])
    header = ["label", "against"]
    header += [f"{name}_{rank + 1}" for rank in range(top) for name in ("feature", "share")]

    def rows_of(batch: Data) -> Iterator[list[str]]:
        for label, other, reasons in model.reasons(batch, top, against):
            row = [csv_cell(label), csv_cell(other)]
            for name, contribution in reasons:
                row += [csv_cell(name), f"{contribution:.4g}"]
            yield row + [""] * (len(header) - len(row))

    _stream(batches(model, paths, batch_size, reading, labelled=False), header, rows_of)

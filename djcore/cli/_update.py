"""djcore update."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from .._errors import DataError, listed, plural
from ._output import check_writable, log
from ._reading import ReadingCommand, batches, model_and_data

if TYPE_CHECKING:
    from ..auto import BatchReport, Model
    from ..io import Data

_COUNT: dict[str, Any] = {"type": click.IntRange(1), "metavar": "N"}


@click.command(cls=ReadingCommand)
@click.option("-o", "--output", metavar="NEW", help="The model file to write.  [default: MODEL]")
@click.option("--compact-copy", metavar="FILE", help="Also write a compact model, for serving.")
@click.option(
    "--batch-size", **_COUNT, default=50_000, help="Rows to learn at a time.  [default: 50000]"
)
@click.option("--save-every", **_COUNT, help="Also save after each N batches, for an endless pipe.")
@click.option(
    "--half-life",
    type=click.FloatRange(0, min_open=True),
    metavar="ROWS",
    help="A row counts half as much once this many more have come; inf for never.",
)
@click.option("--max-features", **_COUNT, help="Keep the N commonest terms, or categories.")
@click.option("--max-weights", **_COUNT, help="Keep at most N weights.")
@click.option("--threads", **_COUNT, help="[default: the model's]")
@click.option("-q", "--quiet", is_flag=True, help="Show only warnings and errors.")
@model_and_data
def update(
    model_path: str,
    paths: tuple[str, ...],
    output: str | None,
    compact_copy: str | None,
    batch_size: int,
    save_every: int | None,
    threads: int | None,
    quiet: bool,
    reading: dict[str, Any],
    **limits: Any,
) -> None:
    """Teach a stored model more rows, with none of the old ones.

    Words, categories and classes may be new. It shows the accuracy on each batch before that is
    learnt, and reads standard input if there is no DATA. The file is replaced only at the end. The
    model keeps --half-life, --max-features and --max-weights for later updates.

    \b
    Examples:
      djcore update tickets.djc today.csv
      djcore update tickets.djc today.csv -o new.djc --half-life 200000
      tail -f labelled.jsonl | djcore update tickets.djc --batch-size 1000 --save-every 1
    """
    start, progress = time.perf_counter(), (lambda *lines: None) if quiet else log
    output, inputs = output or model_path, (*paths, reading["labels"])
    check_writable(output, inputs)
    if compact_copy is not None:
        if os.path.realpath(compact_copy) in map(os.path.realpath, (model_path, output)):
            raise click.UsageError("--compact-copy needs a file of its own: it cannot be updated.")
        check_writable(compact_copy, inputs)
    from .. import auto, io

    model = auto.Model.load(model_path, max_memory=reading["max_memory"])
    auto.check_updatable(model)
    estimator, metadata = model._final_step, io.read_metadata(model_path)
    _set_limits(estimator, limits)
    if estimator is not model.estimator:
        log("Warning: only the pipeline's last step learns, so new words are left out.")
    if "held_out_accuracy" in metadata:
        metadata["held_out_accuracy"] = None
    n_jobs, n_read, reports = estimator.n_jobs, 0, _Totals()

    def save() -> None:
        estimator.n_jobs = n_jobs
        if compact_copy is not None:
            io.save(model.estimator, compact_copy, compact=True, metadata=metadata)
        io.save(model.estimator, output, metadata=metadata)

    def parts() -> Iterator[Data]:
        nonlocal n_read
        for part in batches(model, paths, batch_size, reading, labelled=bool(model._n_classes)):
            n_read += len(part)
            yield auto.learnable_rows(model, part, all_splits=reading["split"] is not None)

    for batch in auto.even_batches(parts(), batch_size):
        estimator.n_jobs = threads or n_jobs
        progress(reports.add(model, auto.update(model, batch)))
        if save_every and reports.n_batches % save_every == 0:
            save()
    left_out = "with no label, or of a split other than 'train' (see --split)"
    if not reports.n_samples:
        found = f"{plural(n_read, 'row')}, all {left_out}" if n_read else "no rows"
        raise DataError(f"There is nothing to learn: {', '.join(paths)} has {found}.")
    if n_read > reports.n_samples:
        progress(f"Left out: {plural(n_read - reports.n_samples, 'row')} {left_out}.")
    if not save_every or reports.n_batches % save_every:
        save()
    progress(reports.summary(model), f"Saved {output} after {time.perf_counter() - start:.1f} s.")


def _set_limits(estimator: Any, limits: dict[str, Any]) -> None:
    given = {name: value for name, value in limits.items() if value is not None}
    if unknown := given.keys() - estimator.get_params().keys():
        flag = "--" + min(unknown).replace("_", "-")
        raise click.UsageError(f"A {type(estimator).__name__} never grows, so it takes no {flag}.")
    estimator.set_params(**given)


class _Totals:
    """Adds up the batches' reports, and words them."""

    n_batches = n_samples = n_labelled = n_correct = 0

    def add(self, model: Model, report: BatchReport) -> str:
        self.n_batches += 1
        self.n_samples += report.n_samples
        self.n_labelled += report.n_labelled
        self.n_correct += report.n_correct
        rows = f"{plural(report.n_samples, 'row')} ({self.n_samples:,} so far)"
        new = f" New: {listed(report.new_classes, 5)}." if report.new_classes else ""
        return f"Batch {self.n_batches:,}: {rows}{_accuracy(model, report)}.{new}"

    def summary(self, model: Model) -> str:
        return f"Learnt {plural(self.n_samples, 'row')}{_accuracy(model, self)}."


def _accuracy(model: Model, counts: BatchReport | _Totals) -> str:
    if not counts.n_labelled:
        return ""
    name = "P@1" if model.multilabel else "accuracy"
    return f"; {name} before learning {counts.n_correct / counts.n_labelled:.1%}"

"""djcore train: read, choose, fit, report, save."""

from __future__ import annotations

import ast
import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import click

from .._choices import MODELS, SOURCES, either
from .._progress import showing_progress
from ._output import check_writable, log
from ._reading import ReadingCommand, read_options
from ._threshold import decision_options, take_decision_flags

if TYPE_CHECKING:
    from ..auto import Corpus, Model
    from ..io import Data

_ESTIMATOR_FLAGS = ("C", "generative_weight", "alpha", "fit_on", "degree", "information")
_VECTORIZER_FLAGS = ("ngram_range", "analyzer", "min_df", "max_features")
_SOURCES = (*SOURCES, "infer")
_COUNT: dict[str, Any] = {"type": click.IntRange(1), "metavar": "N"}


def _parse_ngrams(
    ctx: click.Context, _: click.Parameter, text: str | None
) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(?:(\d+)[-,])?(\d+)", text)):
        raise click.BadParameter("give the longest, such as 2, or a range, such as 2-5.")
    return int(found[1] or 1), int(found[2])


def _parse_value(text: str) -> Any:
    """A number, a list and so on where it reads as one; otherwise the text itself."""
    try:
        return float(text) if text == "inf" else ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return text


def _parse_settings(
    ctx: click.Context, _: click.Parameter, given: tuple[str, ...]
) -> dict[str, Any]:
    if any("=" not in pair for pair in given):
        raise click.BadParameter("it takes a name, '=' and a value.")
    return {name: _parse_value(value) for name, _, value in (pair.partition("=") for pair in given)}


def _parse_class_weight(ctx: click.Context, _: click.Parameter, given: tuple[str, ...]) -> Any:
    if given in ((), ("balanced",)):
        return given[0] if given else None
    try:
        return {label: float(weight) for label, weight in (pair.rsplit("=", 1) for pair in given)}
    except ValueError:
        raise click.BadParameter("give 'balanced', or LABEL=WEIGHT for each class.") from None


@click.command(cls=ReadingCommand)
@click.argument("paths", nargs=-1, required=True, metavar="DATA...")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--fast", is_flag=True, help="Skip tuning, and fit once.")
@click.option(
    "--time",
    "seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Tune for as long as lets the fit end in this time.",
)
@click.option("--compact", is_flag=True, help="Save only what prediction needs.")
@click.option(
    "--checkpoint", metavar="FILE", help="Keep the fit's state here, and go on from it if stopped."
)
@click.option("--model", metavar="NAME", help=f"{either(MODELS)}.")
@click.option(
    "--sources",
    type=click.Choice(_SOURCES),
    metavar="NAME",
    help=f"One density for all columns: {either(_SOURCES)}.",
)
@click.option("--components", **_COUNT, help="For each class; or clusters; or an HMM's states.")
@click.option("-C", "--C", "C", type=float, help="The inverse strength of the penalty.")
@click.option("--generative-weight", type=float, help="From 0, conditional, to 1, naive Bayes.")
@click.option("--alpha", type=float, help="Pseudo-counts.")
@click.option(
    "--class-weight",
    multiple=True,
    callback=_parse_class_weight,
    metavar="LABEL=W",
    help="A class's weight; repeatable. Or 'balanced'.",
)
@click.option("--ngrams", "ngram_range", callback=_parse_ngrams, metavar="N|M-N", help="For text.")
@click.option("--analyzer", metavar="NAME", help="Their units: word, char, char_wb or word+char.")
@click.option("--min-df", **_COUNT, help="Keep the terms in at least N documents.")
@click.option("--max-features", **_COUNT, help="Keep the N commonest terms.")
@click.option("--embed", metavar="NAME", help="Add the texts' vectors by this model or folder.")
@click.option(
    "--kmers",
    type=click.IntRange(0),
    metavar="K",
    help="Take sequences as k-mers of up to K letters; 0 takes them by position.",
)
@click.option("--alphabet", metavar="NAME", help="dna, rna, protein, or the letters.")
@click.option(
    "--fisher",
    type=click.Choice(["linear", "poly", "rbf"]),
    help="Classify by this kernel on the Fisher scores of --model.",
)
@click.option("--fit-on", metavar="ROWS", help="That density's rows: all, each, or a label.")
@click.option("--degree", **_COUNT, help="Of --fisher poly.")
@click.option("--information", metavar="NAME", help="complete, diagonal, empirical or identity.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    callback=_parse_settings,
    metavar="NAME=VALUE",
    help="Any argument of the estimator, such as tol=1e-5. Repeatable.",
)
@decision_options
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="[default: 0]")
@click.option("--threads", **_COUNT, help="[default: every core]")
@click.option("--scheduler", metavar="ADDRESS", help="Read and train on this Dask cluster.")
@click.option("-q", "--quiet", is_flag=True, help="Show only warnings and errors.")
def train(
    paths: tuple[str, ...],
    output: str,
    seconds: float | None,
    compact: bool,
    checkpoint: str | None,
    scheduler: str | None,
    quiet: bool,
    reading: dict[str, Any],
    **flags: Any,
) -> None:
    """Learn a model from labelled text, tables, matrices or sequences.

    It chooses the model from the data, and tunes it on held-out rows. A row may have several
    labels. If none does, rows with no label are used as unlabelled. DATA may be '-' for standard
    input.

    \b
    Examples:
      djcore train reviews.csv -o reviews.djc
      djcore train news.jsonl.gz -o news.djc --fast --compact
      djcore train tickets.csv -o tickets.djc --embed Xenova/all-MiniLM-L6-v2
      djcore train mail.csv -o spam.djc --positive spam --target-precision 0.99
      djcore train people.tsv -o people.djc --label income --time 60
      djcore train sites.fasta -o sites.djc --fisher poly
      djcore train notes.txt -o notes.djc --components 12
    """
    start, progress = time.perf_counter(), (lambda *lines: None) if quiet else log
    if flags["fast"] and seconds:
        raise click.UsageError("--fast skips the tuning that --time bounds; pass one of them.")
    check_writable(output, (*paths, reading["labels"]))
    if checkpoint is not None:
        _check_checkpoint(checkpoint, output, (*paths, reading["labels"]), flags, seconds)
    decisions = take_decision_flags(flags)
    from ..auto import Corpus, fit_rows

    bars = showing_progress(not quiet and sys.stderr.isatty())
    with bars, _open_rows(paths, reading, flags, seconds, scheduler) as rows:
        rows, sample, lines = _summarize(rows, bool(reading["split"]))
        progress(*lines)
        model = _choose(sample, flags, seconds, reading["max_memory"])
        del sample
        if decisions.is_given:
            decisions.check(model, _classes(rows))
        params = model.estimator.get_params().keys()
        if seconds and not {"C", "time_budget"} & params:
            raise click.UsageError("--time bounds tuning, and this model is not tuned.")
        progress(*model.notes)
        n_shown = len(model.notes)
        fit_rows(
            model,
            rows,
            reading["max_memory"],
            fast=flags["fast"],
            time_budget=seconds and max(seconds - (time.perf_counter() - start), 1e-3),
            keep_C=flags["C"] is not None or "C" in flags["settings"],
            verbose=not quiet and sys.stderr.isatty(),
            checkpoint=checkpoint,
        )
    progress(*model.notes[n_shown:])
    progress(*_describe_accuracy(model, "time_budget" in params, isinstance(rows, Corpus)))
    if decisions.is_given:
        is_sample = isinstance(rows, Corpus)
        data = rows.reservoir.sample() if isinstance(rows, Corpus) else rows
        progress(*decisions.after_training(model, data, is_sample))
    model.save(output, compact=compact)
    kB = os.path.getsize(output) / 1e3
    size = f"{kB:.0f} kB" if kB < 1000 else f"{kB / 1e3:,.1f} MB"
    progress(f"Saved {output} ({size}) after {time.perf_counter() - start:.1f} s.")


def _classes(rows: Data | Corpus) -> set[str]:
    from ..auto import Corpus, label_counts

    labels = rows.reservoir.labels if isinstance(rows, Corpus) else label_counts(rows)
    return {label for label in labels if label is not None}


def _check_checkpoint(
    path: str, output: str, inputs: tuple[str, ...], flags: dict[str, Any], seconds: float | None
) -> None:
    if seconds:
        raise click.UsageError("--time tunes differently each time, so it takes no --checkpoint.")
    if flag := _memory_only_flag(flags):
        raise click.UsageError(f"{flag} takes no --checkpoint.")
    if os.path.realpath(path) == os.path.realpath(output):
        raise click.UsageError("--checkpoint and --output must be two files.")
    check_writable(path, inputs)


def _passed(flags: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: flags[name] for name in names if flags[name] is not None}


def _memory_only_flag(flags: dict[str, Any]) -> str | None:
    """The flag, if any, that asks for a model that cannot train on shards."""
    if flags["fisher"]:
        return "--fisher"
    return f"--model {flags['model']}" if flags["model"] in ("hmm", "profile") else None


def _open_rows(
    paths: tuple[str, ...],
    reading: dict[str, Any],
    flags: dict[str, Any],
    seconds: float | None,
    scheduler: str | None,
) -> AbstractContextManager[Data | Corpus]:
    from ..auto import read_on_cluster, read_or_spill

    flag, all_splits, seed = _memory_only_flag(flags), bool(reading["split"]), flags["seed"]
    options = read_options(reading)
    if scheduler:
        if flag:
            raise click.UsageError(f"{flag} cannot train on a cluster; omit --scheduler.")
        return read_on_cluster(scheduler, paths, options, all_splits=all_splits, seed=seed)
    return read_or_spill(
        paths,
        options,
        vectorizer=_passed(flags, _VECTORIZER_FLAGS),
        model=flags["model"],
        fast=flags["fast"],
        time_budget=seconds,
        all_splits=all_splits,
        seed=seed,
        threads=flags["threads"] or -1,
        memory_only_reason=flag and f"{flag} cannot train from the disk, so give it fewer",
    )


def _summarize(rows: Data | Corpus, all_splits: bool) -> tuple[Data | Corpus, Data, list[str]]:
    """The training rows, a sample by which to choose a model, and lines that describe them."""
    from ..auto import Corpus, training_rows

    if isinstance(rows, Corpus):
        sample, lines = rows.reservoir.sample(), rows.reservoir.description.splitlines()
        n_read, n_samples = rows.reservoir.n_read, rows.reservoir.n_samples
    else:
        n_read = len(rows)
        rows = sample = rows if all_splits else training_rows(rows)
        n_samples, lines = len(rows), rows.description.splitlines()
    if n_samples < n_read:
        lines.append(f"These are the rows marked 'train'; --split all takes all {n_read:,}.")
    if isinstance(rows, Corpus):
        lines.append(f"The rows are kept {rows.location}.")
    return rows, sample, lines


def _choose(
    data: Data, flags: dict[str, Any], seconds: float | None, max_memory: str | None
) -> Model:
    from ..auto import choose

    settings = _passed(flags, _ESTIMATOR_FLAGS)
    if flags["fisher"]:
        # These two belong to the density inside.
        inner = {"alpha": "model__alpha", "generative_weight": "model__generative_weight"}
        settings = {inner.get(name, name): value for name, value in settings.items()}
    elif unused := _passed(flags, ("fit_on", "degree", "information")):
        raise click.UsageError(f"--{min(unused).replace('_', '-')} needs --fisher.")
    return choose(
        data,
        **_passed(flags, flags.keys() - {*_ESTIMATOR_FLAGS, *_VECTORIZER_FLAGS, "settings"}),
        vectorizer=_passed(flags, _VECTORIZER_FLAGS),
        settings=settings | flags["settings"],
        time_budget=seconds,
        max_memory=max_memory,
    )


def _describe_accuracy(model: Model, tuned: bool, is_corpus: bool) -> list[str]:
    name = "P@1" if model.multilabel else "accuracy"
    if model.held_out_accuracy is not None:
        on_sample = is_corpus and getattr(model.estimator, "_held_out_accuracy", None) is None
        suffix = ", for the model that was tuned on the sample" if on_sample else ""
        return [f"Held-out {name}: {model.held_out_accuracy:.1%}{suffix}."]
    if not hasattr(model.estimator, "classes_"):
        return []
    reason = "the rows or the time did not allow it" if tuned else "that would take another fit"
    reason = "the rows are too few" if model.multilabel else reason
    return [f"Held-out {name}: not measured, as {reason}. Use `djcore evaluate` on other rows."]

"""djcore threshold, and the flags that it shares with djcore train."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ._output import check_writable, log
from ._reading import ReadingCommand, read_options

if TYPE_CHECKING:
    from ..auto import DecisionFlags

_RATE: dict[str, Any] = {"type": click.FloatRange(0, 1, min_open=True), "metavar": "P"}
_PROBABILITY: dict[str, Any] = {"type": click.FloatRange(0, 1), "metavar": "P"}
_OPTIONS = [
    click.option(
        "--positive", metavar="LABEL", help="The positive of two classes.  [default: the second]"
    ),
    click.option("--target-precision", **_RATE, help="Set its threshold for this precision."),
    click.option("--target-recall", **_RATE, help="Set its threshold for this recall."),
    click.option(
        "--miss-cost",
        type=click.FloatRange(0, 1e12, min_open=True),
        metavar="N",
        help="Set it for the least cost, where a miss costs N false positives.",
    ),
    click.option("--positive-threshold", **_PROBABILITY, help="Set it to P."),
    click.option("--target-accuracy", **_RATE, help="Abstain so that the answers are this right."),
    click.option("--min-confidence", **_PROBABILITY, help="Abstain below this probability."),
]
_ALTERNATIVES = [
    ("target_precision", "target_recall", "miss_cost", "positive_threshold"),
    ("target_accuracy", "min_confidence"),
]


def decision_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def take_decision_flags(flags: dict[str, Any]) -> DecisionFlags:
    """Remove the values of `decision_options` from a command's flags."""
    for names in _ALTERNATIVES:
        given = ["--" + name.replace("_", "-") for name in names if flags[name] is not None]
        if len(given) > 1:
            raise click.UsageError(f"{given[0]} and {given[1]} set the same threshold; pass one.")
    from ..auto import DecisionFlags

    return DecisionFlags(*map(flags.pop, DecisionFlags._fields))


@click.command(cls=ReadingCommand)
@click.argument("model_path", metavar="MODEL")
@click.argument("paths", nargs=-1, metavar="[DATA]...")
@click.option("-o", "--output", required=True, metavar="NEW", help="The model file to write.")
@decision_options
@click.option("--compact", is_flag=True, help="Save only what prediction needs.")
def threshold(
    model_path: str,
    paths: tuple[str, ...],
    output: str,
    compact: bool,
    reading: dict[str, Any],
    **flags: Any,
) -> None:
    """Set when a model answers its positive class, or abstains.

    A target is met on DATA: labelled rows that the model was not trained on. NEW may be MODEL.

    \b
    Examples:
      djcore threshold spam.djc held.csv -o strict.djc --positive spam --target-precision 0.99
      djcore threshold intents.djc held.csv -o careful.djc --target-accuracy 0.97
      djcore threshold spam.djc -o spam.djc --positive-threshold 0.8
    """
    decisions = take_decision_flags(flags)
    if not decisions.is_given:
        raise click.UsageError("Say what to set, as by --target-precision or --target-accuracy.")
    if decisions.needs_rows != bool(paths):
        raise click.UsageError("A target or a cost needs DATA, and nothing else takes it.")
    check_writable(output, (*paths, reading["labels"]))
    from .. import auto, io

    model = auto.Model.load(model_path, max_memory=reading["max_memory"])
    decisions.check(model, model.classes if model._n_classes else [])
    data = io.read(paths, like=model.schema, **read_options(reading)) if paths else None
    log(*decisions.on_rows(model, data, reading["split"] is not None))
    model.save(output, compact=compact)
    log(f"Saved {output}.")

"""djcore topics and djcore fisher, which inspect the density inside a model."""

import json
from typing import Any

import click

from ._output import check_writable, log, write_aligned
from ._reading import ReadingCommand, model_and_data, read_options


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.option("--top", type=click.IntRange(1), default=10, metavar="K", help="[default: 10]")
@click.option("--json", "as_json", is_flag=True, help="Write them as JSON.")
@click.option(
    "--memory", "max_memory", metavar="SIZE", help="Such as 64G.  [default: the machine's]"
)
def topics(model_path: str, top: int, as_json: bool, max_memory: str | None) -> None:
    """List the words or columns that mark each component.

    Each line has the component's class, its weight, and its K strongest features. With several
    labels a row, it has a label and its share of the training rows.

    \b
    Examples:
      djcore topics news.djc
      djcore topics news.djc --top 30 --json
    """
    from ..auto import Model

    found = Model.load(model_path, max_memory=max_memory).topics(top)
    if as_json:
        keys = ("class", "weight", "features")
        click.echo(json.dumps([dict(zip(keys, topic, strict=True)) for topic in found], indent=2))
    else:
        form = ".1%" if len(found) <= 100 else ".3%"
        rows = [[label, format(weight, form), ", ".join(names)] for label, weight, names in found]
        write_aligned(rows, "<><")


@click.command(cls=ReadingCommand)
@click.option(
    "-o", "--output", required=True, metavar="OUT", help="An .npz file; any other name is svmlight."
)
@click.option("--information", metavar="NAME", help="complete, diagonal, empirical or identity.")
@click.option("--target", metavar="NAME", help="density, or log_odds for two classes.")
@click.option("--power", type=float, help="Raise each feature's size to this; 0.5 is usual.")
@click.option("--normalize", is_flag=True, help="Scale each row to length 1.")
@model_and_data
def fisher(
    model_path: str,
    paths: tuple[str, ...],
    output: str,
    reading: dict[str, Any],
    **settings: Any,
) -> None:
    """Write each row's Fisher features, for another classifier.

    \b
    Examples:
      djcore fisher family.djc proteins.fasta -o features.npz
      djcore fisher topics.djc notes.csv -o features.svm --power 0.5 --normalize
    """
    check_writable(output, (model_path, *paths, reading["labels"]))
    from .. import auto, io

    model = auto.Model.load(model_path, max_memory=reading["max_memory"])
    data = io.read(paths, like=model.schema, **read_options(reading))
    given = {name: value for name, value in settings.items() if value is not None}
    given = {} if given == {"normalize": False} else given
    X = model.fisher_features(data, **given)
    classes = model.classes if hasattr(model.estimator, "classes_") else []
    codes = auto.write_features(output, X, data.y, ids=data.ids, classes=classes)
    if codes:
        shown = ", ".join(f"{code} is {label}" for label, code in list(codes.items())[:30])
        log(f"svmlight's labels are numbers: {shown}{'...' if len(codes) > 30 else '.'}")
    log(f"Saved {X.shape[0]:,} x {X.shape[1]:,} features to {output}.")

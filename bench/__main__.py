"""python -m bench PART..."""

from __future__ import annotations

import importlib
import os
import tempfile
import warnings
from pathlib import Path

import click

from . import machine, publish, results
from .options import options
from .report import skip

#: These read `options`, and so have a quick form.
QUICK: tuple[str, ...] = ("peers", "loglinear", "training", "strings", "roofline", "threads")
QUICK += ("mnist", "gaussian", "scale", "reading", "serving")
PARTS: tuple[str, ...] = (*QUICK, "text", "vectorizer", "tables", "paper", "defaults", "tuning")
PARTS += (
    "unlabeled",
    "dna",
    "proteins",
    "hmm",
    "fisher",
    "cli",
    "compact",
    "ablation",
    "many",
    "accuracy",
    "robustness",
    "novelty",
    "sources",
    "streams",
)

_OPTIONAL = ("hmmlearn", "skimage", "fasttext", "pyhmmer", "matplotlib", "dask", "distributed")


def _run(part: str, folder: Path) -> None:
    try:
        with results.recording(part, folder):
            importlib.import_module(f"bench.{part}").run()
        if options.quick:
            publish.draw(part, folder, folder)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _OPTIONAL:
            raise
        skip(f"the rest of {part}", error)
    except FileNotFoundError as error:
        raise click.ClickException(str(error)) from error


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--quick", is_flag=True, help="Exercise the harness on small synthetic data.")
@click.option("--case", "cases", multiple=True, help="Run only this case; may be repeated.")
@click.option("--repeats", type=click.IntRange(1), help="Rounds of timing.  [default: 5]")
@click.option("--memory/--no-memory", default=True, help="Measure peak memory too.")
@click.option("--download/--no-download", default=True, help="Fetch data that DJCORE_DATA lacks.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of the JSON.  [default: bench/results; with --quick, a temporary one]",
)
@click.option("--draw", is_flag=True, help="Time nothing; redraw the docs from the JSON.")
def main(
    parts: tuple[str, ...],
    quick: bool,
    cases: tuple[str, ...],
    repeats: int | None,
    memory: bool,
    download: bool,
    out: Path | None,
    draw: bool,
) -> None:
    """Run the named benchmarks, or all. Run nothing else meanwhile."""
    if draw:
        if quick or parts:
            raise click.UsageError("--draw redraws every part, and takes only --out.")
        for page in publish.update(out or results.FOLDER):
            print(f"Updated {page.name}")
        return
    if quick and (slow := [part for part in parts if part not in QUICK]):
        raise click.UsageError(f"{slow[0]} has no quick form; {', '.join(QUICK)} have.")
    options.quick, options.cases, options.memory = quick, cases, memory
    options.repeats, options.download = repeats or (1 if quick else 5), download and not quick
    if quick:
        # Peers' threads that spin take seconds over tiny data when the cores are shared.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    print(machine.in_words(machine.describe()))
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # Peers are stopped early on purpose, and the paper's objective has no finite optimum.
        warnings.simplefilter("ignore")
        for part in parts or (QUICK if quick else PARTS):
            _run(part, out or (Path(scratch) if quick else results.FOLDER))


if __name__ == "__main__":
    main()

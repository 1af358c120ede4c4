"""python -m bench PART..."""

from __future__ import annotations

import importlib
import warnings

import click

from .report import machine

PARTS: tuple[str, ...] = ("text", "vectorizer", "loglinear", "tables", "paper", "defaults")
PARTS += ("tuning", "unlabeled", "dna", "proteins", "hmm", "fisher", "cli", "compact")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all, and print their tables. Run nothing else meanwhile."""
    # Peers are stopped early on purpose, and the paper's objective has no finite optimum.
    warnings.simplefilter("ignore")
    print(machine())
    for part in parts or PARTS:
        try:
            importlib.import_module(f"bench.{part}").run()
        except FileNotFoundError as error:
            raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()

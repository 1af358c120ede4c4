"""The `djcore` command. Each command imports the library as it runs, so that help is quick.

The commands and their flags are public. This package is internal, and may change in any release.
"""

import click

from .. import __version__
from ._evaluate import evaluate
from ._group import CommandGroup
from ._inspect import fisher, topics
from ._predict import explain, predict
from ._threshold import threshold
from ._train import train
from ._update import update


@click.group(
    cls=CommandGroup,
    commands=[train, update, predict, evaluate, threshold, topics, explain, fisher],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="djcore")
def main() -> None:
    """Accurate, fast classifiers from generative models.

    \b
    Examples:
      djcore train reviews.csv -o reviews.djc
      djcore evaluate reviews.djc test.csv
      djcore predict reviews.djc new.csv > labels.csv
    """


@main.command()
def info() -> None:
    """Show the version, the instruction set and the threads in use."""
    import platform
    from importlib.metadata import version

    from .._kernels import dispatch, thread_count

    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    click.echo(f"djcore {__version__}")
    click.echo(
        f"instruction set: {dispatch.current()} (available: {', '.join(dispatch.available())})"
    )
    click.echo(f"threads: {thread_count(-1)}")
    click.echo(f"python {platform.python_version()}, {libraries}")


@main.command()
def demo() -> None:
    """Sort SciPy's sentences by module, beside two peers. Needs no download."""
    from ._demo import run

    run()

"""The `djcore` command."""

from __future__ import annotations

import platform
from importlib.metadata import version

import click

from .. import __version__
from .._kernels import dispatch
from .._kernels.threads import thread_count


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="djcore")
def main() -> None:
    """Accurate, fast classifiers from generative models."""


@main.command()
def info() -> None:
    """Show the version, the instruction set and the threads in use."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    click.echo(f"djcore {__version__}")
    click.echo(
        f"instruction set: {dispatch.current()} (available: {', '.join(dispatch.available())})"
    )
    click.echo(f"threads: {thread_count(-1)}")
    click.echo(f"python {platform.python_version()}, {libraries}")


@main.command()
def demo() -> None:
    """Train on SciPy's docstrings, beside two peers. Needs no download."""
    from ._demo import run

    run()

"""Runs a command so that each way of failing gives one line and an exit status."""

import contextlib
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import click

from ._output import log

_ENDING_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")]


class CommandGroup(click.Group):
    """Lists its commands in the given order, and reports their errors and warnings."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # Caught here, before click adds its usage lines or "Aborted!".
        try:
            with _plain_warnings():
                result = super().invoke(ctx)
                sys.stdout.flush()
                return result
        except (click.exceptions.Exit, click.Abort):
            raise
        except BrokenPipeError:
            _drop_output()
            ctx.exit(141)
        except KeyboardInterrupt:
            log("Interrupted.")
            ctx.exit(130)
        except Exception as error:
            if os.environ.get("DJCORE_TRACEBACK"):
                raise
            log("Error: " + " ".join(_error_message(error).splitlines()))
            if isinstance(error, OSError):
                _drop_output()
            ctx.exit(getattr(error, "exit_code", 1))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The entry point of the program. Its settings last for the whole process."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            encoding = None if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        for number in _ENDING_SIGNALS:
            # One that is ignored, as under nohup, stays so.
            if signal.getsignal(number) != signal.SIG_IGN:
                with contextlib.suppress(ValueError):
                    signal.signal(number, _exit_cleanly)
        # Imports and rows make millions of objects and few cycles, so collecting them is slow.
        gc.set_threshold(200_000, 20, 20)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()


def _exit_cleanly(number: int, _: Any) -> None:
    # A closing terminal sends SIGHUP twice, and the second would interrupt the cleaning up.
    signal.signal(getattr(signal, "SIGHUP", number), signal.SIG_IGN)
    sys.exit(128 + number)


def _error_message(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'the output'}: {error.strerror}."
    if isinstance(error, MemoryError) and not isinstance(error, ValueError):
        return f"out of memory. {error}".rstrip()
    if isinstance(error, ValueError | TypeError | ImportError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}. Set DJCORE_TRACEBACK=1 to see where."


def _drop_output() -> None:
    """Python would try the failed write again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    seen = set()

    def show(message: Any, *_: Any, **__: Any) -> None:
        if (text := " ".join(str(message).splitlines())) not in seen:
            seen.add(text)
            log(f"Warning: {text}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield

"""The `l1query` command."""

import io
import os
import sys
import warnings
from typing import Annotated

import typer

from .._core import __version__
from .._errors import SolverError
from . import _demo, _evaluate, _identify, _manage
from ._output import describe, say

# Plain help, because loading rich would take longer than all the rest of `--help`.
app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for _command in (
    _manage.build,
    _identify.identify,
    _evaluate.evaluate,
    _manage.add,
    _manage.remove,
    _manage.info,
    _manage.tune,
    _demo.demo,
):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Recognise faces and objects through shadows, noise and occlusion, by exact nearest-subspace search in l1.

    Images must be cropped and aligned. Each command has its own --help.

    \b
    Examples:
      l1query demo
      l1query build photos/ -o people.l1q
      l1query identify people.l1q visitor.jpg
    """
    if version:
        print(f"l1query {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> None:
    """Run the command, and turn a user's mistake into one line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    # What these warn of either gets an error of its own or does no harm.
    warnings.filterwarnings("ignore", module="PIL")
    warnings.filterwarnings("ignore", message="Glyph .* missing")
    try:
        status = typer.main.get_command(app).main(prog_name="l1query", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        say(f"error: {error.format_message()} See '{context.command_path if context else 'l1query'} --help'.")
        status = 2
    except (ValueError, TypeError, OSError, ImportError, MemoryError, SolverError) as error:
        say(f"error: {describe(error)}")
        status = 1
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)

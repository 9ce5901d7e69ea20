"""The `l1query` command."""

import os
import sys
import warnings
from typing import Annotated, Any

import typer

from .._core import __version__
from .._errors import SolverError
from . import _build, _demo, _evaluate, _identify, _info, _manage, _process
from ._output import describe, discard, say

# Plain help, because loading rich would take longer than all the rest of `--help`.
app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
for _command in (
    _build.build,
    _identify.identify,
    _evaluate.evaluate,
    _manage.add,
    _manage.remove,
    _manage.rename,
    _manage.calibrate,
    _info.info,
    _manage.tune,
    _demo.demo,
):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Recognise faces and objects through shadows, noise and occlusion, by exact nearest-subspace search in l1.

    Images are crops, or whole photographs with --find faces. Each command has its own --help.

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
    _process.prepare()
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    # What these warn of either gets an error of its own or does no harm.
    warnings.filterwarnings("ignore", module="PIL")
    warnings.filterwarnings("ignore", message="Glyph .* missing")
    try:
        status = _run()
        sys.stdout.flush()
    except BrokenPipeError:
        # Whoever was reading has had enough, as `head` does.
        status = 0
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        say(f"error: {error.format_message()} See '{context.command_path if context else 'l1query'} --help'.")
        status = 2
    except (ValueError, TypeError, OSError, ImportError, MemoryError, SolverError) as error:
        say(f"error: {describe(error)}")
        status = 1
    except KeyboardInterrupt:
        status = 130
    try:
        sys.stdout.flush()
    except OSError:
        discard(sys.stdout)
    sys.exit(status)


def _run() -> Any:
    # Windows has no shell to expand arguments, and Typer would expand patterns too. `_options` expands only queries.
    arguments = [os.path.expanduser(word) for word in sys.argv[1:]] if sys.platform == "win32" else None
    try:
        return typer.main.get_command(app).main(arguments, "l1query", standalone_mode=False, windows_expand_args=False)
    except SystemExit as stop:
        # Typer turns a closed pipe into a failure.
        raise (stop.__context__ if isinstance(stop.__context__, BrokenPipeError) else stop) from None

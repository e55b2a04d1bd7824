"""The `monty-sim` command. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys
import warnings
from typing import Annotated

import typer

from monty_sim import __version__
from monty_sim.cli import listing, looking, paper, recognising, running, sweeping
from monty_sim.errors import InputError

app = typer.Typer(
    help="Monty's world and experiments, in fast batches.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(running.run)
app.command()(sweeping.sweep)
app.command()(paper.paper)
app.command()(recognising.recognise)
app.command("list")(listing.list_presets)
app.command()(looking.render)
app.command()(looking.report)
app.command()(looking.fetch)
app.command()(running.import_model)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"monty-sim {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. Bad input ends it with one line and the status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # As on stderr, characters that the encoding lacks are escaped.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(prog_name="monty-sim")
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)

"""The `monty-sim` command. Commands import what they need when they run, so that `--help` is quick."""

import sys
import warnings

import typer

from monty_sim.cli import looking, paper, recognising, running, sweeping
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
app.command("list")(looking.list_presets)
app.command()(looking.render)
app.command()(looking.report)
app.command()(looking.fetch)
app.command()(running.import_model)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(prog_name="monty-sim")
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)

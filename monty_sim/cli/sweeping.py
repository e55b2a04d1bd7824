"""The command that runs a grid."""

import shlex
from typing import Annotated, Any

import typer

from monty_sim.cli import common
from monty_sim.errors import InputError


def sweep(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[PRESET or FILE.yaml]... [key=a,b,c]...")] = None,
    objects: common.Objects = None,
    model: common.Model = None,
    out: common.Out = None,
    threads: common.Threads = None,
    resume: Annotated[bool, typer.Option("--resume", help="Do only what --out lacks.")] = False,
    overwrite: common.Overwrite = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the grid and count its episodes.")] = False,
    baseline: Annotated[list[str] | None, typer.Option(metavar="key=value", help="Default: the first values.")] = None,
    compare: Annotated[list[str] | None, typer.Option(metavar="COLUMN,...", help="Compare these numbers too.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    wait: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for Dask workers.")] = 600,
) -> None:
    """Run every combination of the values, such as `learner.neighbors=3,10 seed=0..9`, and compare them."""
    if resume and out is None:
        raise InputError("--resume needs the --out of the sweep to go on with")
    out = out or common.new_folder("sweep")
    advice = f"Finished episodes are kept. To go on, run the same command with --out {shlex.quote(str(out))} --resume"
    advice += " in place of --overwrite" * overwrite
    common.stop_on_interrupt(f"Stopped. {advice}")
    common.start(threads)
    from monty_sim.config.loading import parse_overrides
    from monty_sim.sweeps import running
    from monty_sim.sweeps.grid import parse_axis

    sources, assignments = common.split_arguments(arguments)
    if len(grid := dict(map(parse_axis, assignments))) < len(assignments):
        raise InputError("a key is given twice; list its values once, as key=a,b")
    options: dict[str, Any] = {"resume": resume, "overwrite": overwrite, "scheduler": scheduler, "wait": wait}
    options |= {"baseline": parse_overrides(baseline or [])} | common.paths(objects, model)
    options["compare"] = list(filter(None, ",".join(compare).split(","))) if compare else None
    if len(grid.get("wandb", ())) == 1:
        options["wandb"] = grid.pop("wandb")[0]
    try:
        with common.progress_bar() as progress:
            results = running.sweep(sources or None, grid, out=out, dry_run=dry_run, progress=progress, **options)
    except OSError as error:
        raise OSError(f"{error}. {advice}") from None
    if results.folder is None:
        print("{settings} settings, {runs} runs, {episodes} episodes".format(**results.summary))
        return
    common.print_totals(results.summary)
    print(f"Variant: {results.summary['variant']}")
    _print_comparison(results.comparison_table, results.summary["comparison"][0]["seeds"])
    print(f"Results are in {results.folder}")
    if results.summary["failed_episodes"] == results.summary["episodes"]:
        raise typer.Exit(1)


def _print_comparison(lines: list[list[str]], seeds: int) -> None:
    if lines:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())
        print(f"95% intervals across {seeds} seeds." if seeds > 1 else "Intervals take several seeds: add seed=0..9.")

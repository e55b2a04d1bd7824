"""The commands that run episodes."""

from typing import Annotated, Any

import typer

from monty_sim.cli import common
from monty_sim.errors import InputError


def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[PRESET or FILE.yaml] [key=value]...")] = None,
    objects: common.Objects = None,
    out: common.Out = None,
    threads: common.Threads = None,
    episode: Annotated[list[int] | None, typer.Option(metavar="N", help="Run only this episode; repeatable.")] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Run an experiment."""
    common.start(threads)
    from monty_sim.config.loading import load_config, parse_overrides
    from monty_sim.experiments.kinds import make_experiment

    sources, assignments = common.split_arguments(arguments)
    if len(sources) > 1:
        raise InputError(f"expected key=value, not {sources[1]!r}")
    config = load_config(*sources, **parse_overrides(assignments) | ({"folders": objects} if objects else {}))
    experiment = make_experiment(config)
    with common.progress_bar() as progress:
        out = out or common.new_folder(config.name)
        results = experiment.run(out, overwrite=overwrite, episodes=episode or None, progress=progress)
    _print_summary(results.summary)
    print(f"Results are in {results.folder}")
    if results.summary["failed_episodes"] == results.summary["episodes"]:
        raise typer.Exit(1)


def _print_summary(summary: dict[str, Any]) -> None:
    print("{episodes} episodes, {failed_episodes} failed; {monty_steps} steps in {seconds:.2f} s".format(**summary))
    if summary["failed_episodes"]:
        print(f"First failure: {summary['first_error']}")

"""The command that regenerates the paper's figures."""

from pathlib import Path
from typing import Annotated

import typer

from monty_sim.cli import common
from monty_sim.errors import InputError

_LINE = "{run:{width}}  {correct_percent:5.1f}% correct ({correct_percent_low:.0f} to {correct_percent_high:.0f})"
_SIZE = " in {episodes} of {planned_episodes} episodes; {objects_in_memory} objects in memory"


def _refuse_users_files(picture: Path) -> None:
    """A figure is ours if our table lies beside it."""
    table = picture.with_suffix(".csv")
    if not (table.is_file() and table.read_bytes().startswith(b"run,objects_in_memory,")):
        for path in filter(Path.exists, (picture, table)):
            raise InputError(f"{path} is not from this command, and would be replaced; choose another --out")


def paper(
    figures: Annotated[list[int] | None, typer.Argument(metavar="[FIGURE]...", help="Default: 3 to 8.")] = None,
    full: Annotated[
        bool, typer.Option("--full", help="All 77 objects and all episodes. Default: ten objects.")
    ] = False,
    episodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="At most this many in a run. Default: 20, unless --full.")
    ] = None,
    objects: common.Objects = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: runs/paper-quick or paper-full.")] = None,
    threads: common.Threads = None,
) -> None:
    """Regenerate the figures of "Thousand-Brains Systems". The same command resumes."""
    common.stop_on_interrupt("Stopped. The same command resumes.")
    common.start(threads)
    from monty_sim.objects.download import default_folders
    from monty_sim.paper.figures import FIGURES, make_figure
    from monty_sim.paper.study import Study
    from monty_sim.pictures.views import save
    from monty_sim.results.folder import locked, refuse_results
    from monty_sim.results.summary import stand_in_notice
    from monty_sim.results.tables import write_table

    for number in set(figures or ()) - FIGURES.keys():
        raise InputError(f"there is no figure {number} here; choose from {min(FIGURES)} to {max(FIGURES)}")
    out = (out or Path("runs", "paper-full" if full else "paper-quick")).expanduser()
    lines: list[dict] = []
    with common.progress_bar() as progress:
        study = Study(out, objects or default_folders(), full, episodes, progress)
        with locked(out):
            refuse_results(out, "choose another --out")
            for number in figures or FIGURES:
                _refuse_users_files(out / f"figure-{number}.png")
            for number in figures or FIGURES:
                picture, runs = make_figure(study, number)
                write_table(out / f"figure-{number}.csv", summaries := [run.summary for run in runs])
                save([picture], out / f"figure-{number}.png", overwrite=True)
                lines += summaries
    for summary in lines:
        failed = f"; {summary['failed_episodes']} failed" * bool(summary["failed_episodes"])
        print((_LINE + _SIZE).format(**summary, width=max(len(each["run"]) for each in lines)) + failed)
    if study.stand_ins:
        print(stand_in_notice(study.stand_ins))
    print(f"The figures are in {out}")

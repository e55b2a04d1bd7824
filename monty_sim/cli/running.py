"""The commands that run episodes."""

import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from monty_sim.cli import common
from monty_sim.errors import InputError

_FIGURES = {
    "learned_objects": "Objects learned: {}",
    "correct_percent": "Accuracy: {:.1f}% correct",
    "found_percent": "Objects found: {:.1f}%",
    "right_answers_percent": "Names that are right, and in the right place: {:.1f}%",
    "unknown_named_percent": "Unknown objects that were given a name: {:.1f}%",
    "mean_true_rotation_error_degrees": (
        "Rotation error of the pose returned: {:.1f} degrees, median {median_true_rotation_error_degrees:.1f}"
    ),
    "over_45_degrees_percent": "Poses over 45 degrees off: {:.1f}%",
    "mean_position_error_metres": "Position error: {:.4f} m, median {median_position_error_metres:.4f}",
    "median_scale_error_percent": "Scale error: median {:.1f}%",
    "mean_matching_steps": "Matching steps: {:.1f}",
    "used_mlh_percent": "Timed out: {:.1f}%",
    "stepwise_correct_percent": "Stepwise: {:.1f}% correct",
    "mean_rotation_error_degrees": (
        "Monty's rotation error: median {median_rotation_error_degrees:.1f} degrees, mean {:.1f} ({measure})"
    ),
    "first_epoch_new_percent": "Found new in the first epoch: {:.1f}%",
    "later_epochs_correct_percent": "Correct in later epochs: {:.1f}%",
    "mean_objects_per_graph": "Objects a graph: {:.2f}",
    "mean_graphs_per_object": "Graphs an object: {:.2f}",
}


def run(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[PRESET, FILE.yaml or DIR] [key=value]...")] = None,
    objects: common.Objects = None,
    model: common.Model = None,
    out: common.Out = None,
    threads: common.Threads = None,
    episode: Annotated[list[int] | None, typer.Option(metavar="N", help="Run only this episode; repeatable.")] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Run an experiment. Given the folder of a run or a sweep, and --episode, run that episode again."""
    common.stop_on_interrupt("Stopped." + " Earlier results are replaced only by a run that finishes." * overwrite)
    common.start(threads)
    from monty_sim.config.loading import load_config, parse_overrides
    from monty_sim.config.presets import PRESETS
    from monty_sim.experiments.kinds import make_experiment

    sources, assignments = common.split_arguments(arguments)
    if len(sources) > 1:
        raise InputError(f"expected key=value, not {sources[1]!r}")
    if sources and sources[0] not in PRESETS and Path(sources[0]).is_dir():
        from monty_sim.reports.stored import StoredRun

        if len(episode or ()) != 1:
            raise InputError(f"{sources[0]} is a folder; give one --episode to run again, or name its config.yaml")
        source, number = StoredRun(Path(sources[0])).source_of((episode or [0])[0])
        config, episode = load_config(source, **parse_overrides(assignments) | common.paths(objects, model)), [number]
    else:
        config = load_config(*sources, **parse_overrides(assignments) | common.paths(objects, model))
    experiment = make_experiment(config)
    with common.progress_bar() as progress:
        out = out or common.new_folder(config.name)
        results = experiment.run(out, overwrite=overwrite, episodes=episode or None, progress=progress)
    _print_summary(results.summary, config.fixes.equal_rotation_error)
    print(f"Results are in {results.folder}")
    if not config.users_classes:  # Those may hold open files, which Python flushes as it collects them.
        gc.freeze()  # After compiling, it would take seconds on its way out to collect numba's objects.
    if results.summary["failed_episodes"] == results.summary["episodes"]:
        raise typer.Exit(1)


def _print_summary(summary: dict[str, Any], scores_one_pose: bool) -> None:
    common.print_totals(summary)
    print(f"Variant: {summary['variant']}")
    measure = "it counts a turned plain bowl as wrong" if scores_one_pose else "the best of several poses counts"
    for key, line in _FIGURES.items():
        if summary.get(key) is not None:
            print(line.format(summary[key], measure=measure, **summary))
    for stage, seconds in summary.get("stage_seconds", {}).items():
        print(f"  {stage:12}{seconds * 1e6 / max(summary['monty_steps'], 1):10.1f} µs a step")


def import_model(
    source: Annotated[Path, typer.Argument(help="Monty's model.pt, or the folder that holds it.")],
    out: common.Out = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Convert Monty's model.pt. It is a pickle: this command alone reads one, and calls nothing that it names."""
    from monty_sim.memory.archive import MODEL_FILE
    from monty_sim.memory.monty_import import read_monty_model
    from monty_sim.memory.store import save_model
    from monty_sim.results.folder import locked
    from monty_sim.results.written import written_in

    memories = read_monty_model(source)
    with locked(out or common.new_folder("imported")) as folder:
        if (folder / MODEL_FILE).exists() and len(written_in(folder)) > 1:
            raise InputError(f"the model in {folder} belongs to the results beside it; choose another --out")
        if (folder / MODEL_FILE).exists() and not overwrite:
            raise InputError(f"{folder} already holds a model; choose another --out, or pass --overwrite")
        save_model(folder, memories)
    print(f"Read the pickle at {source}: {len(memories[0])} graphs, {len(memories)} learning module(s)")
    print(f"Use it with --model {folder}")

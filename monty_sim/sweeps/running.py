"""`sweep`: check everything, do what the folder lacks, and write the tables."""

import importlib.util
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from monty_sim.config.classes import find_class
from monty_sim.config.loading import Source, dump_settings, load_config
from monty_sim.config.presets import DEFAULT
from monty_sim.errors import InputError
from monty_sim.experiments.base import timing_compilation
from monty_sim.functions.contents import Watch
from monty_sim.objects import WorldObject
from monty_sim.planning.setup import Progress
from monty_sim.results.folder import REPLACEMENT, locked, place_to_write, publish, refuse_results
from monty_sim.results.recorder import Results, rows_in
from monty_sim.results.tables import Row, write_table
from monty_sim.results.wandb_log import wandb_log
from monty_sim.results.written import MANIFEST, remove_temporaries
from monty_sim.sweeps.comparison import Comparison, column_names
from monty_sim.sweeps.grid import Grid, plain
from monty_sim.sweeps.journal import Journal, open_journal
from monty_sim.sweeps.manifest import Manifest
from monty_sim.sweeps.outputs import episode_rows, write_episodes
from monty_sim.sweeps.preparation import Preparation
from monty_sim.sweeps.tasks import Queue, perform

_MEANWHILE = "during the sweep; undo that, and resume"


def sweep(
    presets: Source | Sequence[Source] | None = None,
    grid: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    baseline: Mapping[str, Any] | None = None,
    compare: str | Iterable[str] | None = None,
    scheduler: Any = None,
    wait: float = 600,
    library: Mapping[str, WorldObject] | None = None,
    progress: Progress | None = None,
    **overrides: Any,
) -> Results:
    """Run every combination of the `grid`, which maps keys to lists of values, and compare the settings.

    `overrides` hold for every setting. `compare` names numeric columns of the episodes, a hook's own too, whose means
    are compared beside the usual figures. A dry run needs no `out`, and its summary only counts.
    Resuming takes the folder's presets and grid if given neither, and likewise its `baseline` and `compare`.
    """
    if resume and overwrite:
        raise InputError("choose one of --resume and --overwrite")
    if "wandb" in (grid or {}):
        raise InputError("wandb takes one value for the whole sweep, and cannot be a key of its grid")
    points = _grid(presets, grid, overrides, _latest(Path(out).expanduser()) if resume and out is not None else None)
    points.baselines(baseline)
    chosen: dict[str, Any] = {"baseline": dict(baseline)} if baseline else {}
    chosen |= {} if compare is None else {"compare": column_names(compare)}
    preparation = Preparation(points, library, progress)
    preparation.check_columns(chosen.get("compare", ()))
    if dry_run:
        runs = [len(setting.seeds) for setting in points.settings]
        episodes = sum(size * count for size, count in zip(preparation.sizes, runs, strict=True))
        return Results({"settings": len(runs), "runs": sum(runs), "episodes": episodes}, None, list)
    if out is None:
        raise InputError("a sweep needs a folder to write to; give --out")

    with ExitStack() as stack:
        cluster = None if scheduler is None else stack.enter_context(closing(_connect(scheduler, wait)))
        folder = stack.enter_context(locked(out))
        place = _latest(folder) if resume else folder
        manifest, is_new = _checked(place, preparation, resume, overwrite, cluster)
        manifest = replace(manifest, **chosen)
        if is_new:
            files = [Path(each).expanduser() for each in _listed(presets) if isinstance(each, str | os.PathLike)]
            place = place_to_write(folder, [*preparation.inputs, *filter(Path.is_file, files)])
        settings = {name: dump_settings(config) for name, config in points.presets.items()}
        project = next(filter(None, (config.wandb for config in points.presets.values())), False)
        log = stack.enter_context(wandb_log(project, folder.name, {"presets": settings, "grid": plain(points.axes)}))
        remove_temporaries(place)
        manifest.write(place)
        with open_journal(place) as journal:
            timings = _Work(place, manifest, preparation, journal, progress or (lambda *_: None)).finish(cluster)
            summary = write_episodes(place, manifest, journal) | timings
            comparison = Comparison(manifest, episode_rows(manifest, journal))
        results = _published(folder, place, manifest, summary, comparison)
        for row in rows_in(folder / "episodes.csv")() if project else ():
            log.add(row)
        log.conclude(results.summary)
        return results


def _listed(presets: Any) -> Sequence[Source]:
    return presets if presets and isinstance(presets, list | tuple) else [presets or DEFAULT]


def _grid(presets: Any, axes: Mapping[str, Any] | None, overrides: dict[str, Any], resumed: Path | None) -> Grid:
    if resumed and presets is None and not axes:
        stored = Manifest.read(resumed).grid
        return Grid({name: load_config(config, **overrides) for name, config in stored.presets.items()}, stored.axes)
    later = Manifest.read(resumed).later if resumed and (resumed / MANIFEST).exists() else {}
    configs = [load_config(source, **later | overrides) for source in _listed(presets)]
    if len({config.name for config in configs}) < len(configs):
        raise InputError("two presets or files of the sweep have the same name")
    return Grid({config.name: config for config in configs}, axes or {})


def _published(folder: Path, place: Path, manifest: Manifest, summary: Row, comparison: Comparison) -> Results:
    """A column that cannot be compared is an error only once all else is in the folder."""
    summary, is_void = summary | {"comparison": comparison.rows}, summary["failed_episodes"] == summary["episodes"]
    write_table(place / "comparison.csv", comparison.rows)
    replace(manifest, compare=[name for name in manifest.compare if name not in comparison.errors]).write(place)
    publish(folder, place, summary, is_void)
    if comparison.errors and not is_void:
        raise InputError(
            f"cannot compare: {'; '.join(comparison.errors.values())} (all episodes are kept in {folder}, "
            "so resuming with other columns to compare runs nothing again)"
        )
    return Results(summary, folder, rows_in(folder / "episodes.csv"), comparison.table())


def _latest(folder: Path) -> Path:
    """Where the sweep that was started last keeps its files."""
    return folder / REPLACEMENT if (folder / REPLACEMENT / MANIFEST).exists() else folder


def _connect(scheduler: Any, wait: float) -> Any:
    if importlib.util.find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask; install the dask extra")
    from monty_sim.sweeps.cluster import Cluster

    return Cluster(scheduler, wait)


def _checked(
    folder: Path, preparation: Preparation, resume: bool, overwrite: bool, cluster: Any
) -> tuple[Manifest, bool]:
    """The manifest, if the folder can take the sweep; and whether that starts from nothing."""
    earlier = Manifest.read(folder) if resume and (folder / MANIFEST).exists() else None
    if not (earlier or overwrite):
        can_resume = (_latest(folder) / MANIFEST).exists()
        refuse_results(folder, f"choose another --out, or pass {'--resume or ' * can_resume}--overwrite")
    if cluster is not None:
        cluster.check_workers()
    manifest = preparation.manifest()
    if earlier is None:
        return manifest, True
    manifest.check_resumes(earlier, folder)
    return replace(manifest, later=earlier.later, baseline=earlier.baseline, compare=earlier.compare), False


class _Work:
    """The episodes that a sweep's journal lacks."""

    def __init__(
        self, folder: Path, manifest: Manifest, preparation: Preparation, journal: Journal, progress: Progress
    ) -> None:
        self._folder, self._manifest, self._journal, self._progress = folder, manifest, journal, progress
        self._gaps = journal.gaps(manifest.starts[-1])
        self._done = self._resumed = manifest.starts[-1] - sum(map(len, self._gaps))
        self._preparation, self._preparing = preparation, 0.0
        self._code = [each.config.users_functions + each.config.users_classes for each in manifest.grid.settings]
        self._watch = Watch(chain(*self._code), find_class)

    def finish(self, cluster: Any) -> dict[str, float]:
        start, tasks = time.perf_counter(), Queue(self._manifest, self._gaps)
        self._emit(0, [])
        with timing_compilation() as compiling:
            if cluster is None:
                job_of = lru_cache(maxsize=1)(self._job)
                while tasks:
                    task = tasks.take(lambda _: 2**62)
                    self._watch.check(_MEANWHILE, self._code[task.setting])  # Each run loads users' code anew.
                    perform(job_of(task.setting), task, self._folder, self._emit)
            elif tasks:
                first = self._manifest.locate(self._gaps[0].start)[0].index
                with self._preparing_timed():
                    settings = self._manifest.grid.settings[first:]
                    self._preparation.pretrain_elsewhere(settings, self._folder, cluster.pretrain, self._progress)
                jobs = {index: self._job(index) for index in range(first, len(self._manifest.sizes))}
                self._watch.check(_MEANWHILE)
                cluster.run(jobs, tasks, self._folder, self._emit)
        self._journal.commit()
        seconds = max(time.perf_counter() - start - self._preparing - sum(compiling), 0.0)
        return {"seconds": seconds, "compile_seconds": sum(compiling), "resumed_episodes": self._resumed}

    @contextmanager
    def _preparing_timed(self) -> Iterator[None]:
        self._journal.commit()
        start = time.perf_counter()
        with timing_compilation() as compiling:
            yield
        self._preparing += time.perf_counter() - start - sum(compiling)

    def _job(self, index: int) -> Any:
        with self._preparing_timed():
            setting = self._manifest.grid.settings[index]
            return self._preparation.job(setting, self._folder, self._journal, self._progress)

    def _emit(self, first: int, entries: list[str]) -> None:
        self._journal.add(first, entries)
        self._journal.commit(unless_recent=True)
        self._done += len(entries)
        self._progress("sweep", self._done, self._manifest.starts[-1])

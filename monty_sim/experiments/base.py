"""The front that all experiments share: the hooks, the order of things, and the results. A task does the rest."""

import cProfile
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

from numba.core import event

from monty_sim.config.classes import find_class, is_users
from monty_sim.config.effects import idle_keys, warn_of_idle
from monty_sim.config.loading import Source, dump_settings, load_config
from monty_sim.engine.first_run import load_and_compile
from monty_sim.engine.runner import Runner
from monty_sim.engine.step import Step
from monty_sim.engine.task import Task
from monty_sim.errors import InputError
from monty_sim.functions.contents import Watch
from monty_sim.planning.episode import Chosen, Episode, subjects
from monty_sim.planning.frame_sets import holds_frames
from monty_sim.planning.inputs import stand_ins
from monty_sim.planning.setup import Progress, Setup
from monty_sim.results.episode_files import Entry
from monty_sim.results.recorder import Recorder, Results
from monty_sim.results.wandb_log import wandb_log

Report = Callable[[Episode], object]


@contextmanager
def timing_compilation() -> Iterator[list[float]]:
    """The list's sum becomes the seconds spent compiling kernels, or loading them from the cache."""
    seconds = [0.0]
    with event.install_timer("numba:compiler_lock", seconds.append):
        yield seconds


class MontyExperiment:
    """The abstract base. Subclasses override the hooks; docs/ideas.md says when each is called.

    `config` is a preset's name, a YAML file, a dict or a Config. `library` replaces the config's folders.
    If it is a dict of frames, or of lists of them, the episodes look at those.
    """

    default_preset: ClassVar[str]
    _kind: ClassVar[str]  # The config's `experiment`.
    _tasks: ClassVar[Mapping[str, Callable[[Setup, str], Task]]]  # By mode.
    _is_profiled: ClassVar[bool] = False

    def __init__(
        self, config: Source | None = None, /, *, library: Mapping[str, Any] | None = None, **overrides: Any
    ) -> None:
        if not hasattr(self, "_kind"):
            raise TypeError("MontyExperiment is abstract; subclass one of its kinds, such as DataCollectionExperiment")
        self.config = load_config(self.default_preset if config is None else config, **overrides)
        if self.config.experiment == "swapping" and self._kind == "recognition":
            raise InputError(
                f"these settings swap objects without a reset, but {type(self).__name__} resets the learner for each; "
                "use ObjectSwappingExperiment, or set experiment=recognition"
            )
        is_built_in = type(self).__module__.startswith("monty_sim.experiments.")
        if self.config.experiment != self._kind and (is_built_in or not is_users(self.config.experiment)):
            self.config = load_config(self.config, experiment=self._kind)
        has_frames = holds_frames(library) and not (isinstance(library, Chosen) and self.config.frames.are_stored)
        warn_of_idle(self.config, idle_keys(self.config, self._kind, has_frames))
        # The variant could not tell frames in a library, nor what a user's class derives from.
        if "learner.check_every" in self.config.replaced and (has_frames or self._kind != "recognition"):
            self.config = load_config(self.config, **{"learner.check_every": 0})
        self.config, self.objects, library = subjects(self.config, library)
        with timing_compilation() as self._compiling:  # Users' functions.
            self._task = self._tasks[self.config.mode](Setup(self.config, self.objects, library), self.config.mode)
        self._watch = Watch(map(find_class, self.config.users_functions))
        self._task_of = {self.config.mode: self._task}
        self._report: Report = lambda episode: None
        self._numbers: Sequence[int] | None = None
        self._learned = 0  # Episodes, where they build on each other and only chosen ones are reported.

    # The hooks.

    def pre_epoch(self, epoch: int) -> None:
        """Before the epoch's first episode is set up."""

    def post_epoch(self, epoch: int) -> None:
        """After `post_episode` of the epoch's last episode."""

    def pre_episode(self, episode: Episode) -> None:
        """Before positioning. It may replace `episode.world` or, in a run on frames, `.frame` and `.start`."""

    def post_episode(self, episode: Episode) -> None:
        """In the order of the episodes' numbers, failed ones too. It may add to `episode.row`."""

    def pre_step(self, step: Step) -> None:
        """Once for all running episodes, before they move and sense."""

    def post_step(self, step: Step) -> None:
        """Once for all running episodes, after they have sensed and chosen their next actions."""

    # Running.

    def run(
        self,
        out: str | os.PathLike | None = None,
        *,
        overwrite: bool = False,
        episodes: Iterable[int] | None = None,
        progress: Progress | None = None,
    ) -> Results:
        """Run all episodes, or those with the given numbers, and write the results into `out` if it is given."""
        numbers = None if episodes is None else self._checked(episodes)
        task = self._switch_to(self.config.mode)
        setup, total = task.setup, len(task.plan if numbers is None else numbers)
        setup.progress = progress or setup.progress
        settings = dump_settings(self.config) if self.config.wandb else {}
        with Recorder(out, overwrite) as recorder, wandb_log(self.config.wandb, self.config.name, settings) as log:
            with timing_compilation() as before:
                task.check()
                inputs = task.inputs()
                load_and_compile(task)
            task.batch_size(in_lockstep=False)
            recorder.begin(self.config, total, inputs, stand_ins(self.config, self.objects, setup.library))
            recorder.callback(setattr, setup, "folder", None)  # A later `train()` must leave these results alone.

            def report(episode: Episode) -> None:
                recorder.add(entry_of(episode))
                log.add(episode.row)
                setup.progress(self.config.name, recorder.tally.episodes, total)

            setup.progress(self.config.name, 0, total)
            start = time.perf_counter()
            with timing_compilation() as compiling:
                execute(self, numbers, recorder.folder, report)
            timings = {
                "seconds": time.perf_counter() - start - sum(compiling),
                "compile_seconds": sum(self._compiling + before + compiling),
            }
            self._compiling.clear()
            results = recorder.finish(
                {"variant": self.config.variant} | task.conclude() | self._profile_summary() | timings
            )
            log.conclude(results.summary)
            return results

    def train(self) -> None:
        """Run every epoch, updating the models."""
        self._run_epochs("train")

    def evaluate(self) -> None:
        """Run every epoch, and leave the models as they are."""
        self._run_epochs("eval")

    def run_epoch(self, epoch: int) -> None:
        """Run one epoch's episodes together, with its hooks. Overriding this keeps epochs from overlapping."""
        numbers = range(epoch * self._task.plan.per_epoch, (epoch + 1) * self._task.plan.per_epoch)
        if self._numbers is not None:
            numbers = [number for number in self._numbers if number in numbers]  # type: ignore[assignment]
        if not self._overrides("run_episode"):
            self._run(numbers)
        elif numbers:
            self.pre_epoch(epoch)
            for number in self._caught_up(numbers):
                self.run_episode(self._task.plan.episode(number))
            self.post_epoch(epoch)

    def run_episode(self, episode: Episode) -> None:
        """Run one episode alone, with its hooks. Overriding this makes all episodes run one at a time."""
        self._task.load()
        self.pre_episode(episode)
        for _ in self._runner(1).run([episode]):
            self._commit(episode)

    def episode(self, number: int) -> Episode:
        """The episode with this number, not yet run."""
        return self._task.plan.episode(self._checked([number])[0])

    def _switch_to(self, mode: Any) -> Task:
        self._watch.check("since this experiment was made; make a new one")
        if mode not in self._task_of:
            self._task_of[mode] = self._tasks[mode](self._task.setup, mode)
        self._task = self._task_of[mode]
        return self._task

    def _runner(self, episodes: int) -> Runner:
        self._task.setup.keeps_data = self._overrides("post_episode")
        hooks = [getattr(self, hook) if self._overrides(hook) else None for hook in ("pre_step", "post_step")]
        return Runner(self._task, episodes, *hooks)

    def _run_epochs(self, mode: str) -> None:
        if self._switch_to(mode).start_over():
            self._learned = 0
        if self._is_profiled:
            self.stage_seconds, self.profile = Counter[str](), cProfile.Profile()
        with self.profile if self._is_profiled else nullcontext():
            if self._overrides("run_epoch") or self._overrides("run_episode"):
                for epoch in range(self.config.epochs):
                    self.run_epoch(epoch)
            else:
                self._run(range(len(self._task.plan)) if self._numbers is None else self._numbers)
        self._watch.check("during the run, which goes by the values at its start")

    def _profile_summary(self) -> dict[str, Any]:
        if self._is_profiled and self._task.setup.folder is not None:
            self.profile.dump_stats(self._task.setup.folder / "profile.prof")
        return {"stage_seconds": dict(self.stage_seconds)} if self._is_profiled else {}

    def _run(self, numbers: Any) -> None:
        self._task.load()
        for some in ([number] for number in self._caught_up(numbers)) if self._skips_earlier() else [numbers]:
            self._run_together(some)

    def _skips_earlier(self) -> bool:
        task = self._task
        return task.builds_on_earlier and self._numbers is not None and len(self._numbers) < len(task.plan)

    def _caught_up(self, numbers: Iterable[int]) -> Iterator[int]:
        """Where episodes build on each other, those before a chosen one run first, but are not reported."""
        task = self._task
        for number in numbers:
            if self._skips_earlier():
                task.load()
                for episode in self._runner(1).run(task.plan.episodes(range(self._learned, number))):
                    if episode.error is None:
                        task.learn(episode)
                self._learned = number + 1
            yield number

    def _run_together(self, numbers: Any) -> None:
        per_epoch = self._task.plan.per_epoch

        def is_edge(index: int, neighbour: int) -> bool:
            return not 0 <= neighbour < len(numbers) or numbers[index] // per_epoch != numbers[neighbour] // per_epoch

        def planned() -> Iterator[Episode]:
            episodes = self._task.plan.episodes(numbers)
            for index, number in enumerate(numbers):
                if is_edge(index, index - 1):
                    self.pre_epoch(number // per_epoch)
                episode = next(episodes)
                self.pre_episode(episode)
                yield episode

        with closing(self._runner(len(numbers)).run(planned())) as finished:
            for index, episode in enumerate(finished):
                self._commit(episode)
                if is_edge(index, index + 1):
                    self.post_epoch(episode.epoch)

    def _commit(self, episode: Episode) -> None:
        if episode.error is None:
            self._task.learn(episode)
        if self._is_profiled and hasattr(self, "stage_seconds"):
            self.stage_seconds.update(episode.data.get("stage_seconds", {}))
        x, y, z = episode.rotation if self._task.plan.has_targets and not self._task.plan.frames else (None, None, None)
        head = {"episode": episode.number, "epoch": episode.epoch, "object": episode.object}
        head |= {"rotation_x": x, "rotation_y": y, "rotation_z": z, "episode_seed": episode.seed}
        head |= {"status": "ok" if episode.error is None else "failed", "error": episode.error}
        episode.row = head | dict.fromkeys(self._task.columns) | episode.row
        self.post_episode(episode)
        self._report(episode)

    def _checked(self, episodes: Iterable[int]) -> list[int]:
        numbers = sorted({int(number) for number in episodes})
        for number in numbers:
            if not 0 <= number < len(self._task.plan):
                raise InputError(f"there is no episode {number}; this run has 0 to {len(self._task.plan) - 1}")
        return numbers

    def _overrides(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not getattr(MontyExperiment, hook)


def entry_of(episode: Episode) -> Entry:
    return Entry(episode.row, episode.data.get("eval_stats", ()), episode.traceback, episode.data.get("answers", ()))


def task_of(experiment: MontyExperiment) -> Task:
    return experiment._task


def execute(experiment: MontyExperiment, numbers: Sequence[int] | None, folder: Path | None, report: Report) -> None:
    """Run these episodes, or all, with the experiment's hooks. Runs and sweeps keep the results in their own ways."""
    idle = experiment._numbers, experiment._report
    experiment._numbers, experiment._report, experiment._task.setup.folder = numbers, report, folder
    try:
        experiment.train() if experiment.config.mode == "train" else experiment.evaluate()
    finally:
        experiment._numbers, experiment._report = idle

"""What all experiments share: the hooks, the order of things, and the results."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from numba.core import event

from monty_kernels.loop.state import TIMED, Rules
from monty_sim.config.classes import is_users
from monty_sim.config.effects import idle_keys, warn_of_idle
from monty_sim.config.loading import Source, load_config
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.experiments.episode import Chosen, Episode, Plan, build, choose_objects, with_default_folders
from monty_sim.experiments.inputs import input_paths, stand_ins
from monty_sim.experiments.rules import make_rules
from monty_sim.experiments.runner import Runner
from monty_sim.experiments.slots import Workspace
from monty_sim.experiments.step import Step
from monty_sim.model.atlas import Atlas
from monty_sim.model.memory import Memory
from monty_sim.model.minds import Minds
from monty_sim.objects import ObjectLibrary, WorldObject
from monty_sim.results.recorder import Recorder, Results

BATCH_BYTES = 1_500_000_000  # A batch that would need more is made smaller.
EPISODE_BYTES = 8_000_000_000  # An episode that would need more is refused.

Progress = Callable[[str, int, int], object]  # (what, done, total)


@contextmanager
def timing_compilation() -> Iterator[list[float]]:
    """The list's sum becomes the seconds spent compiling kernels, or loading them from the cache."""
    seconds = [0.0]
    with event.install_timer("numba:compiler_lock", seconds.append):
        yield seconds


class MontyExperiment:
    """The abstract base. Subclasses override the hooks; docs/extending.md says when each is called.

    `config` is a preset's name, a YAML file, a dict or a Config. `library` replaces the config's folders.
    """

    default_preset: ClassVar[str]
    _kind: ClassVar[str]  # The config's `experiment`.

    def __init__(
        self, config: Source | None = None, /, *, library: Mapping[str, WorldObject] | None = None, **overrides: Any
    ) -> None:
        if not hasattr(self, "_kind"):
            raise TypeError("MontyExperiment is abstract; subclass one of its kinds, such as DataCollectionExperiment")
        self.config = load_config(self.default_preset if config is None else config, **overrides)
        if self.config.experiment != self._kind and type(self).__module__.startswith("monty_sim."):
            self.config = load_config(self.config, experiment=self._kind)
        warn_of_idle(self.config, idle_keys(self.config, self._kind))
        if library is None:
            self.config = with_default_folders(self.config)
            library = ObjectLibrary(*self.config.folders)
        self.objects = dict(library) if isinstance(library, Chosen) else choose_objects(self.config, library)
        self._library, self._mode = library, self.config.mode
        self._plan = self._make_plan()
        self._rules = self._make_rules()
        self._given: Sequence[Memory] | None = None
        self._folder: Path | None = None
        self._report: Callable[[Episode], object] = lambda episode: None
        self._numbers: Sequence[int] | None = None
        self._progress: Progress = lambda what, done, total: None

    # The hooks.

    def pre_epoch(self, epoch: int) -> None:
        """Before the epoch's first episode is set up."""

    def post_epoch(self, epoch: int) -> None:
        """After `post_episode` of the epoch's last episode."""

    def pre_episode(self, episode: Episode) -> None:
        """Before positioning. It may replace `episode.world`."""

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
        self._progress, total = progress or self._progress, len(self._plan if numbers is None else numbers)
        with Recorder(out, overwrite) as recorder:
            self._set_mode(self.config.mode)
            self._check()
            with timing_compilation() as before:
                self._load()
            self._batch_size()
            inputs = input_paths(self.config, self._pretraining_config(), self.objects)
            recorder.begin(self.config, total, inputs, stand_ins(self.config, self.objects, self._library))
            recorder.callback(setattr, self, "_folder", None)  # A later `train()` must leave these results alone.

            def report(episode: Episode) -> None:
                recorder.add(episode)
                self._progress(self.config.name, recorder.tally.episodes, total)

            self._progress(self.config.name, 0, total)
            start = time.perf_counter()
            with timing_compilation() as compiling:
                self._execute(numbers, recorder.folder, report)
            timings = {
                "seconds": time.perf_counter() - start - sum(compiling),
                "compile_seconds": sum(before + compiling),
            }
            return recorder.finish(self._conclude() | timings)

    def _execute(self, numbers: Sequence[int] | None, folder: Path | None, report: Callable[[Episode], object]) -> None:
        idle = self._numbers, self._report
        self._numbers, self._report, self._folder = numbers, report, folder
        try:
            self.train() if self._mode == "train" else self.evaluate()
        finally:
            self._numbers, self._report = idle

    def train(self) -> None:
        """Run every epoch, updating the models."""
        self._run_epochs("train")

    def evaluate(self) -> None:
        """Run every epoch, and leave the models as they are."""
        self._run_epochs("eval")

    def run_epoch(self, epoch: int) -> None:
        """Run one epoch's episodes together, with its hooks. Overriding this keeps epochs from overlapping."""
        numbers = range(epoch * len(self.objects), (epoch + 1) * len(self.objects))
        if self._numbers is not None:
            numbers = [number for number in self._numbers if number in numbers]  # type: ignore[assignment]
        if not self._overrides("run_episode"):
            self._run(numbers)
        elif numbers:
            self.pre_epoch(epoch)
            for number in numbers:
                self.run_episode(self._plan.episode(number))
            self.post_epoch(epoch)

    def run_episode(self, episode: Episode) -> None:
        """Run one episode alone, with its hooks. Overriding this makes all episodes run one at a time."""
        self._load()
        self.pre_episode(episode)
        for _ in Runner(self, 1).run([episode]):
            self._commit(episode)

    def episode(self, number: int) -> Episode:
        """The episode with this number, not yet run."""
        return self._plan.episode(self._checked([number])[0])

    def _run_epochs(self, mode: str) -> None:
        self._set_mode(mode)
        if self._overrides("run_epoch") or self._overrides("run_episode"):
            for epoch in range(self.config.epochs):
                self.run_epoch(epoch)
        else:
            self._run(range(len(self._plan)) if self._numbers is None else self._numbers)

    def _run(self, numbers: Any) -> None:
        def is_edge(index: int, neighbour: int) -> bool:
            per_epoch = len(self.objects)
            return not 0 <= neighbour < len(numbers) or numbers[index] // per_epoch != numbers[neighbour] // per_epoch

        def planned() -> Iterator[Episode]:
            for index, number in enumerate(numbers):
                if is_edge(index, index - 1):
                    self.pre_epoch(number // len(self.objects))
                episode = self._plan.episode(number)
                self.pre_episode(episode)
                yield episode

        self._load()
        runner = Runner(self, max(1, min(self._batch_size(), len(numbers))))
        for index, episode in enumerate(runner.run(planned())):
            self._commit(episode)
            if is_edge(index, index + 1):
                self.post_epoch(episode.epoch)

    def _commit(self, episode: Episode) -> None:
        if episode.error is None:
            self._learn(episode)
        x, y, z = episode.rotation
        head = {"episode": episode.number, "epoch": episode.epoch, "object": episode.object}
        head |= {"rotation_x": x, "rotation_y": y, "rotation_z": z, "episode_seed": episode.seed}
        head |= {"status": "ok" if episode.error is None else "failed", "error": episode.error}
        episode.row = head | dict.fromkeys(self._columns()) | episode.row
        self.post_episode(episode)
        self._report(episode)

    def _checked(self, episodes: Iterable[int]) -> list[int]:
        numbers = sorted({int(number) for number in episodes})
        for number in numbers:
            if not 0 <= number < len(self._plan):
                raise InputError(f"there is no episode {number}; this run has 0 to {len(self._plan) - 1}")
        return numbers

    def _overrides(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not getattr(MontyExperiment, hook)

    def _batch_size(self) -> int:
        needed = self._episode_bytes()
        if needed > EPISODE_BYTES:
            raise InputError(f"one episode would need {needed / 1e9:.0f} GB; the limit is {EPISODE_BYTES / 1e9:.0f}")
        return max(1, min(self.config.batch_size, BATCH_BYTES // needed))

    # What the kinds of experiment fill in.

    def _set_mode(self, mode: Any) -> None:
        if mode != self._mode:
            self._mode = mode
            self._plan, self._rules = self._make_plan(), self._make_rules()

    def _make_plan(self) -> Plan:
        return Plan(self.config, self.objects, self._mode)

    def _make_rules(self) -> Rules:
        return make_rules(self.config)

    def _check(self) -> None:
        """Refuse what cannot run, as far as that shows without pretraining."""
        if is_users(self.config.policy.name):
            build(self.config.policy)
        self._batch_size()

    def _start_from(self, memories: Sequence[Memory]) -> None:
        """Take these in place of the config's model."""
        self._given = memories

    def _pretraining_config(self) -> Config | None:
        """If a model has to be pretrained: the run that does it."""
        return None

    def _pretraining_key(self) -> str | None:
        """If a model has to be pretrained: a name that it shares with equal ones."""
        return None

    def _load(self) -> None:
        """Load what episodes need, if that has not been done."""
        _ = self._plan.broken

    def _episode_bytes(self) -> int:
        return 20_000

    def _workspace(self, size: int) -> Workspace:
        return Workspace(self._plan.empty_world, self._rules, Minds(size, self._atlas(), self.config.learner))

    def _atlas(self) -> Atlas:
        return Atlas([Memory({})] * len(self.config.agent.patch_ids), self.config.learner)

    def _users_learner(self) -> Any:
        return None

    def _seat(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        """Prepare the slot that an episode has just taken."""
        workspace.progress["is_exploring"][slot] = True

    def _columns(self) -> list[str]:
        """The columns of episodes.csv after the common ones. A failed episode leaves them empty."""
        return ["positioning_steps", "monty_step", "monty_matching_step", "num_steps", "lm_step", "lm_steps_indv_ts"]

    def _in_lockstep(self) -> bool:
        """Whether Python takes part in every step."""
        return self._overrides("pre_step") or self._overrides("post_step") or is_users(self.config.policy.name)

    def _after_step(self, step: Step) -> None:
        """Like `post_step`, for the kinds' own use."""

    def _forget(self, episode: Episode) -> None:
        """Drop what `_after_step` gathered."""

    def _harvest(self, episode: Episode, workspace: Workspace, slot: int) -> None:
        """Take what is wanted from a finished episode's slot, before another takes it."""
        for name, values in workspace.counters(slot).items():  # Of the first module, where they differ.
            episode.row[name] = count if (count := values.item(0)) >= 0 else None
        episode.data["stage_seconds"] = dict(zip(TIMED, workspace.progress["nanoseconds"][slot] / 1e9, strict=True))

    def _learn(self, episode: Episode) -> None:
        """Called in the order of the episodes' numbers."""

    def _conclude(self) -> dict[str, Any]:
        """Save what the run made, and answer additions to its summary."""
        return {}

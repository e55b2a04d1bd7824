"""What users' code is handed while episodes run. Every array has a leading axis over those episodes."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from monty_kernels.kinematics.actions import NOTHING
from monty_sim.engine.workspace import Workspace
from monty_sim.errors import InputError
from monty_sim.frames.frame import Frame
from monty_sim.learner.beliefs import Beliefs, Guess, KeptBeliefs
from monty_sim.memory.memory import Memory
from monty_sim.planning.episode import Episode
from monty_sim.planning.gazes import images_at
from monty_sim.read_only import ReadOnlyDict, ReadOnlyList, read_only
from monty_sim.world.actions import Action, from_rows
from monty_sim.world.arrays import IMAGES, WorldArrays
from monty_sim.world.scene import Scene


class Senses:
    """What sensors and proprioception give: all that a policy or a learner may see.

    `slots` numbers the episodes below `capacity`. An episode keeps its slot, so state can be stored by slot.
    """

    def __init__(self, workspace: Workspace, slots: np.ndarray) -> None:
        self._current: Workspace | None = workspace
        self._has_shown_goals = False
        self.slots = self._handed(slots.copy())
        self.capacity = len(workspace)
        self.sensor_ids, self.agent_ids = workspace.batch.sensor_ids, workspace.batch._agent_ids[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._current = None

    @property
    def _workspace(self) -> Workspace:
        if self._current is None:
            raise InputError("this step is over; to keep what it holds, read that during the step")
        return self._current

    def _handed(self, copy: np.ndarray) -> np.ndarray:
        """A policy or a learner may do as it likes with its copy."""
        return copy

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def percepts(self) -> np.ndarray:
        """(episodes, patches) records, read by field: `percepts["on_object"]`."""
        network = self._workspace.lms.packed.network
        return self._handed(network.named(self._workspace.percepts[self.slots, : len(network.modules)]))

    @property
    def counters(self) -> dict[str, np.ndarray]:
        """`num_steps` and `lm_steps_indv_ts` (-1 until it is set) have a second axis, over the modules."""
        return {name: self._handed(values) for name, values in self._workspace.counters(self.slots).items()}

    @property
    def beliefs(self) -> list[list[Beliefs]]:
        """What each episode's learning modules believe."""
        lms = self._workspace.lms
        return [[KeptBeliefs(lms, slot, index) for index in range(lms.modules.shape[1])] for slot in self.slots]

    @property
    def goals(self) -> np.ndarray:
        """(episodes, modules) records: `has_goal`, `goal_location`, `goal_direction` and `goal_confidence`."""
        fields = ["has_goal", "goal_location", "goal_direction", "goal_confidence"]
        self._has_shown_goals = True
        return self._handed(self._workspace.lms.modules[self.slots][fields])

    @property
    def positions(self) -> np.ndarray:
        """(episodes, 3): each episode's first agent, in the world."""
        return self._handed(self._workspace.batch._arrays.bodies["position"][self.slots])

    @property
    def rotations(self) -> np.ndarray:
        """(episodes, 4): each episode's first agent, in the world."""
        return self._handed(self._workspace.batch._arrays.bodies["rotation"][self.slots])

    @property
    def generators(self) -> list[np.random.Generator]:
        """Each episode's own random generator. Drawing from these keeps results independent of the batch."""
        made, episodes = self._workspace.generators, self._workspace.episodes
        made.update({slot: episodes[slot].random("user") for slot in self.slots.tolist() if slot not in made})
        return [made[slot] for slot in self.slots.tolist()]

    @property
    def frames(self) -> list[Frame]:
        """In a run on frames: each episode's, whole."""
        return [self._on_frames.episodes[slot].frame for slot in self.slots.tolist()]  # type: ignore[misc]

    @property
    def gazes(self) -> np.ndarray:
        """(episodes, 2): in a run on frames, the row and the column that each episode looks at."""
        gazes = self._on_frames.gazes[self.slots]
        return self._handed(np.stack([gazes["row"], gazes["column"]], axis=1))

    @property
    def _on_frames(self) -> Workspace:
        if not self._workspace.on_frames:
            raise InputError("only a run on frames has frames and gazes; this one draws scenes")
        return self._workspace

    def agent_poses(self, agent_id: str) -> tuple[np.ndarray, np.ndarray]:
        """An agent's positions (episodes, 3) and rotations (episodes, 4) in the world."""
        positions, rotations = self._workspace.batch.agent_poses(agent_id)
        return self._handed(positions[self.slots]), self._handed(rotations[self.slots])

    def sensor_poses(self, sensor_id: str) -> tuple[np.ndarray, np.ndarray]:
        """A sensor's positions (episodes, 3) and rotations (episodes, 4) in the world."""
        poses = self._handed(self._worlds(sensor_id).poses())[:, self._index(sensor_id)]
        return poses[:, 7:10], poses[:, 10:]

    def render(self, sensor_id: str, channels: Iterable[str] = ("depth", "rgba")) -> dict[str, np.ndarray]:
        """Raw images, as `Batch.render` gives them."""
        channels = [channels] if isinstance(channels, str) else list(channels)
        if "semantic" in channels and not isinstance(self, Step):
            raise InputError("semantic ids are ground truth, which policies and learners may not see")
        if (workspace := self._workspace).on_frames:
            gazes, sensors = workspace.gazes[self.slots], workspace.batch._arrays.sensors[0]
            return images_at(gazes, workspace.rules.cutting, sensors, self._index(sensor_id), channels)
        return self._worlds(sensor_id).observe(self._index(sensor_id), channels, device=workspace.batch.device)

    def _index(self, sensor_id: str) -> int:
        return self._workspace.batch._worlds[0].sensor_index(sensor_id)

    def _worlds(self, sensor_id: str) -> WorldArrays:
        return WorldArrays(*(array[self.slots] for array in self._workspace.batch._arrays_of(self._index(sensor_id))))


class Step(Senses):
    """What the step hooks see: the senses, and the ground truth too. Its arrays are read-only."""

    def _handed(self, copy: np.ndarray) -> np.ndarray:
        return read_only(copy)

    @property
    def counters(self) -> dict[str, np.ndarray]:
        return ReadOnlyDict(super().counters)

    @property
    def episodes(self) -> list[Episode]:
        return [self._workspace.episodes[slot] for slot in self.slots.tolist()]

    @property
    def actions(self) -> list[list[Action]]:
        """What each episode will do next. With several agents, each action has its `agent_id`."""
        workspace, names = self._workspace, self.agent_ids if len(self.agent_ids) > 1 else [None]
        planned = workspace.actions[self.slots]
        planned["kind"][workspace.motors["waited"][self.slots] > 0] = NOTHING
        return ReadOnlyList(ReadOnlyList(chain(*map(from_rows, rows, names))) for rows in planned)

    @property
    def object_poses(self) -> tuple[np.ndarray, np.ndarray]:
        """Positions (episodes, objects, 3) and rotations (episodes, objects, 4), in the order of each scene."""
        scenes = self._handed(self._workspace.batch._arrays.scenes[self.slots])
        return scenes["position"], scenes["rotation"]

    def set_scene(self, index: int, scene: Scene) -> None:
        """Put the step's episode `index` in another scene, such as its own with the objects moved."""
        self._workspace.set_scene(self.slots[index].item(), scene)

    def render(self, sensor_id: str, channels: Iterable[str] = tuple(IMAGES)) -> dict[str, np.ndarray]:
        return ReadOnlyDict({name: read_only(image) for name, image in super().render(sensor_id, channels).items()})


class Policy:
    """The base of users' motor policies. One instance serves all the episodes of a batch.

    With `follows_goals`, the agent jumps to the learner's goals, and back from one that shows no object, as under the
    built-in policies. `act` is then asked only about the other episodes.
    """

    follows_goals: bool = False

    def reset(self, senses: Senses) -> None:
        """These episodes have just taken their slots, and have sensed nothing yet."""

    def act(self, senses: Senses) -> Any:
        """Return each episode's next actions, in any form that `Batch.step` takes."""
        raise NotImplementedError


class Learner:
    """The base of users' learners. One instance serves all the episodes of a batch, and all their patches."""

    def __init__(self, memories: Sequence[Memory]) -> None:
        self.memories = memories

    def reset(self, senses: Senses) -> None:
        """These episodes have just taken their slots, and have sensed nothing yet."""

    def step(self, senses: Senses) -> Sequence[Guess | None]:
        """Take in the percepts marked `processed`, and return each episode's best guess, if it has one."""
        raise NotImplementedError

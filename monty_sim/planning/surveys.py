"""The episodes of a survey: one scene in each epoch."""

from collections.abc import Iterator, Sequence

import numpy as np

from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.objects import WorldObject
from monty_sim.planning.episode import Episode, Plan
from monty_sim.planning.rooms import lay_out
from monty_sim.planning.staging import random_factors
from monty_sim.world.environment import body_array
from monty_sim.world.scene import Scene


class SurveyPlan(Plan):
    """An episode's `object` lists those in its scene, and `data["unknown"]` those that are left out of memory."""

    has_targets = False

    def __init__(self, config: Config, objects: dict[str, WorldObject], mode: str, by_epoch: bool = False) -> None:
        for key, is_set in {
            "distractors": config.distractors,
            "motion": config.motion.is_moving,
            "positioning": config.positioning,
        }.items():
            if is_set:
                raise InputError(
                    f"{key} concerns one target, which a survey lacks; survey.count sets how many it shows"
                )
        super().__init__(config, objects, mode, by_epoch)
        if self.frames:
            raise InputError("a survey needs a simulated scene; `recognise` searches a camera's frame")
        if config.survey.unknown > (different := min(config.survey.count, len(objects))):
            raise InputError(
                f"survey.unknown is {config.survey.unknown}, but a scene has {different} different objects"
            )
        self.per_epoch, self.procedures = 1, []

    def episodes(self, numbers: Sequence[int]) -> Iterator[Episode]:
        return map(self._scene, numbers)

    def _scene(self, number: int) -> Episode:
        """No object comes twice until all have come."""
        episode, config = (
            Episode(number, number, f"{self.config.seed}-{self.mode}-{number}", "", (0, 0, 0)),
            self.config,
        )
        random = episode.random("scene")
        names = [self.names[i] for i in np.resize(random.permutation(len(self.names)), config.survey.count)]
        unknown = random.choice(list(dict.fromkeys(names)), config.survey.unknown, replace=False).tolist()
        episode.object, episode.data["unknown"] = " ".join(names), unknown
        episode.row |= {"object_count": len(names), "unknown_objects": sum(name in unknown for name in names)}
        episode.error = next((self.broken[name] for name in names if name in self.broken), None)
        if episode.error is None:
            home = np.array(config.positions[number % len(config.positions)])
            sizes = config.scale * random_factors(config.resize, episode.random("resize"), len(names))
            things = list(zip(map(self.objects.__getitem__, names), sizes.tolist(), strict=True))
            placements, start = lay_out(things, config, home, random)
            scene, bodies = Scene(placements, self.light), body_array(start).repeat(len(self.empty_world.agent_ids))
            episode.world = self.empty_world._changed(
                scene=scene, _start_scene=scene, _bodies=bodies, _start_bodies=bodies, primary_target=placements[0]
            )
        return episode

"""Gymnasium environments: `monty_sim.gym:MontySim-v0` and `monty_sim.gym:MontyRecognition-v0`.

docs/gymnasium.md states the tasks, the spaces, seeding and autoreset.
"""

import gymnasium

from monty_sim.gym.envs import TaskEnv, TaskVectorEnv
from monty_sim.gym.looking import Looking
from monty_sim.gym.recognising import Recognising

__all__ = ["MontyRecognitionEnv", "MontyRecognitionVectorEnv", "MontySimEnv", "MontySimVectorEnv"]


class MontySimEnv(TaskEnv):
    """`MontySim-v0`: turn a sensor so as to look at as much of an object as possible."""

    _task_class = Looking


class MontySimVectorEnv(TaskVectorEnv):
    """Many of `MontySim-v0`, which step in one batch."""

    _task_class = Looking


class MontyRecognitionEnv(TaskEnv):
    """`MontyRecognition-v0`: move a sensor so that the learner recognises the object soon."""

    _task_class = Recognising


class MontyRecognitionVectorEnv(TaskVectorEnv):
    """Many of `MontyRecognition-v0`, which step in one batch."""

    _task_class = Recognising


for _name, _steps in (("MontySim", 100), ("MontyRecognition", 500)):
    gymnasium.register(
        f"{_name}-v0",
        entry_point=f"{__name__}:{_name}Env",
        vector_entry_point=f"{__name__}:{_name}VectorEnv",
        max_episode_steps=_steps,
    )

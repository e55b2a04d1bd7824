"""Gymnasium environments: `monty_sim.gym:MontySim-v0` and `monty_sim.gym:MontyRecognition-v0`.

docs/extending.md states the tasks, the spaces, seeding and autoreset.
"""

import gymnasium

from monty_sim.gym.fronts import Single, Vector
from monty_sim.gym.game import MOVES, Observation
from monty_sim.gym.looking import CLEARANCE, DEGREES, REACH, SIDE, Looking
from monty_sim.gym.recognising import Recognising

__all__ = ["MontyRecognitionEnv", "MontyRecognitionVectorEnv", "MontySimEnv", "MontySimVectorEnv"]
__all__ += ["CLEARANCE", "DEGREES", "MOVES", "REACH", "SIDE", "Observation"]


class MontySimEnv(Single):
    _game = Looking


class MontySimVectorEnv(Vector):
    _game = Looking


class MontyRecognitionEnv(Single):
    _game = Recognising


class MontyRecognitionVectorEnv(Vector):
    _game = Recognising


for _name, _steps in (("MontySim", 100), ("MontyRecognition", 500)):
    gymnasium.register(
        f"{_name}-v0",
        entry_point=f"{__name__}:{_name}Env",
        vector_entry_point=f"{__name__}:{_name}VectorEnv",
        max_episode_steps=_steps,
    )

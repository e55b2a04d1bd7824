"""Settings as the records that the loop's kernels read."""

from typing import Any

import numpy as np

from monty_kernels.loop.state import LIMITS, Rules
from monty_kernels.policy import state as policies
from monty_sim.config.classes import is_users
from monty_sim.config.schema import Config
from monty_sim.errors import unknown

POLICIES = {"random_walk": policies.RANDOM_WALK, "spiral": policies.SPIRAL}


def one_record(dtype: np.dtype, *sections: Any, **values: Any) -> np.ndarray:
    """An array of one record. Each field comes from `values`, or else from the first section that has it."""
    array = np.zeros(1, dtype)
    for name in dtype.names or ():
        array[name] = values[name] if name in values else next(getattr(s, name) for s in sections if hasattr(s, name))
    return array


def make_rules(config: Config, max_total_steps: int) -> Rules:
    name = config.policy.name
    if not is_users(name) and name not in POLICIES:
        raise unknown("policy", name, POLICIES)
    if name == "spiral":
        max_total_steps = min(max_total_steps, config.policy.spiral_steps)
    return Rules(
        policy=one_record(policies.POLICY_RULES, config.policy, kind=POLICIES.get(str(name), 0)),
        limits=one_record(LIMITS, max_total_steps=max_total_steps),
    )

"""What the GPU can run."""

import re

from monty_kernels.cuda.source import sources
from monty_kernels.loop.parts import UPDATE, VOTE
from monty_sim.config.schema import Config
from monty_sim.config.sections import LearnerSettings
from monty_sim.errors import InputError
from monty_sim.functions.marks import ROLES


def unsupported() -> set[str]:
    """The learner's settings that updates or votes read on the CPU, and that their CUDA twins do not read.

    So a new setting is refused until it has been ported.
    """
    ported = re.findall(r"\.(\w+)", re.sub(r"//.*", "", "".join(sources().values())))
    return (UPDATE.reads() | VOTE.reads()).difference(ported) & LearnerSettings.model_fields.keys()


def check_learners(config: Config) -> None:
    usual, refused = LearnerSettings(), unsupported()
    for module in config.each_module:
        for key, value in module.learner:
            if key in refused and value != getattr(usual, key):
                what = f"your own {key} function" if key in ROLES else f"learner.{key}={value}"
                raise InputError(
                    f"device=cuda cannot run {what}; use device=cpu, or leave learner.{key} at its default"
                )

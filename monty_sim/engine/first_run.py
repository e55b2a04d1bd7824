"""Compiling all that a run will need before it starts, on several cores, where the cache has none of it."""

from typing import Any

import numpy as np

from monty_kernels.jit.compile import is_uncompiled
from monty_kernels.jit.helpers import Helpers
from monty_kernels.jit.simd import QUAD
from monty_kernels.loop.parts import chosen_parts
from monty_kernels.loop.step import advance
from monty_kernels.match.index import list_candidates
from monty_kernels.position.good_view import position
from monty_sim import threads
from monty_sim.engine.task import Task
from monty_sim.engine.workspace import Workspace
from monty_sim.learner.state import LearningModules
from monty_sim.positioning import CompiledProcedures, are_compiled

MOST_HELPERS = 3  # More would only wait for the loop.


def load_and_compile(task: Task) -> None:
    """`task.load()`, with other processes compiling beside it."""
    if threads.thread_count() == 1 or not is_uncompiled(advance):
        task.load()
        return
    plan = task.plan
    workspace = Workspace(plan.empty_world, task.rules, LearningModules(1, Task.packed(task)))
    calls: list[tuple[Any, tuple]] = []
    if plan.procedures and are_compiled(plan.procedures):
        procedures = CompiledProcedures(plan.procedures, plan.empty_world, plan.most_positioning_steps)
        calls.append((position, procedures.arguments(workspace.running(), workspace.batch, workspace.outcomes)))
    if workspace.rules.limits["matches"][0]:
        calls.append((list_candidates, (np.zeros((1, QUAD), np.float32), 1.0, 1, np.zeros((1, 1, 1), np.int32))))
    parts = [part.name for part in chosen_parts(workspace.rules)]
    with Helpers(min(threads.thread_count() - 1, MOST_HELPERS), calls, parts) as helpers:
        Task.load(task)  # The objects come first, so that a bad one is refused at once.
        workspace.compile_loop()
        task.load()
        helpers.join_in()

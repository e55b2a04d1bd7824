"""A window that follows an episode: what the agent sees, and the evidence for each object."""

from functools import cached_property
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from monty_sim.charts import draw_evidence
from monty_sim.engine.step import Step
from monty_sim.storage import atomic


class LivePlot:
    def __init__(self) -> None:
        self._history: list[dict[str, np.float64]] = []

    @cached_property
    def figure(self) -> Figure:
        """The window opens when it is first drawn."""
        return pyplot.subplots(1, 3, figsize=(11, 3.6), width_ratios=(1, 1, 2), layout="constrained")[0]

    def show(self, step: Step) -> None:
        """Draw the first episode of the step, if its first module has just matched a percept."""
        if step.counters["monty_step"][0] == 1:
            self._history = []
        if not step.percepts["processed"][0, 0]:
            return
        self._history.append(step.beliefs[0][0].evidence)
        for axes, sensor in zip(self.figure.axes, ("view_finder", step.sensor_ids[0]), strict=False):
            axes.clear()
            axes.imshow(step.render(sensor, ["rgba"])["rgba"][0])
            axes.set(title=sensor, xticks=[], yticks=[])
        chart = self.figure.axes[2]
        chart.clear()
        draw_evidence(chart, self._history, step.episodes[0].object)
        chart.set_title(f"Episode {step.episodes[0].number}: {step.episodes[0].object}", parse_math=False)
        if self.figure.canvas.required_interactive_framework:
            pyplot.pause(0.001)

    def save(self, path: Path) -> None:
        with atomic(path) as temporary:
            self.figure.savefig(temporary)

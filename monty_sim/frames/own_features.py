"""Users' features in a frame: sensing them, and comparing them with those of a posed graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from monty_kernels.frames.patches import FACING
from monty_kernels.frames.sensing import sense_at
from monty_kernels.kinematics.body import SENSOR
from monty_kernels.sense.fits import Pixels
from monty_kernels.sense.percept import PERCEPT
from monty_sim.config.loading import load_config
from monty_sim.features import CURVATURES, HSV
from monty_sim.frames.frame import Frame, frame_layout
from monty_sim.functions.compiling import take_fault
from monty_sim.learner.compatibility import check_model
from monty_sim.learner.network import Network
from monty_sim.learner.rules import pixel_tables, sensing_rules
from monty_sim.memory.graph import Graph
from monty_sim.memory.memory import Memory
from monty_sim.world.environment import body_array, sensor_row
from monty_sim.world.values import Camera, Pose

RADIUS = 0.012  # Metres from a patch's centre to its side; down to half of this on a small object.
PATCH = Camera((16, 16))
BEYOND = 1e5  # The depth of what is off the object.
PERCEPTS = 128


class OwnFeatures:
    """The functions of the further features that a memory was learned with. One thread may use it at a time."""

    def __init__(self, memory: Memory, functions: Sequence[Any]) -> None:
        self._network = network = Network(load_config("data_collection", sensing={"features": functions}))
        check_model(network, [memory])
        self.table, rules = network.modules[0].table, sensing_rules(network, network.modules[0])
        rules["reach"], rules["is_cut_out"] = BEYOND, True
        sensors, pixels = np.array([sensor_row(Pose(), PATCH)], SENSOR), Pixels(*np.array(pixel_tables(PATCH)))
        self._module = body_array(Pose(rotation=FACING)), sensors, pixels, rules

    def sense(self, frame: Frame, mask: np.ndarray) -> np.ndarray:
        """Valid PERCEPT records from within a mask."""
        depth = frame.depth * mask
        area = np.square(depth / frame.intrinsics[0, 0]).sum(dtype=float)
        radius, places = float(np.clip(np.sqrt(area) / 5, RADIUS / 2, RADIUS)), np.argwhere(depth)
        places = np.random.default_rng(0).choice(places, min(len(places), PERCEPTS), replace=False)
        layout = frame_layout(frame, depth)
        percepts, faults = np.zeros(len(places), PERCEPT), np.zeros((1, 3), np.int64)
        sense_at(layout.records, np.ascontiguousarray(places), radius, self._module, percepts, faults[0])
        if fault := take_fault(faults):
            raise fault
        return percepts[percepts["valid"] & (percepts["object_coverage"] > 0.15)]

    def misfit(self, graph: Graph, candidate: np.void, percepts: np.ndarray, scale: float) -> float:
        """From 0 to 1: the features' gaps from those of the nearest nodes, each by its share of all the weight."""
        if not len(percepts):
            return 0.0
        named, total = self._network.named(percepts), 0.0
        in_graph = (named["location"] @ candidate["rotation"].T + candidate["eye"]) / scale + graph.origin
        nodes = KDTree(graph.location).query(in_graph)[1]
        for row in self.table:
            gaps = np.abs(named[row.name] - graph.features[row.name][nodes]).reshape(-1, row.width)
            gaps = np.where(np.equal(row.kind, "circular"), np.minimum(gaps, 1 - gaps), gaps)
            total += np.minimum(gaps / row.tolerance, 1).mean(axis=0) @ row.weight
        return total / (sum(HSV.weight + CURVATURES.weight) + sum(sum(row.weight) for row in self.table))

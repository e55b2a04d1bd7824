"""Write one of our models as Monty's model.pt, so that both can evaluate the same graphs. Needs Monty's Python.

python benchmarks/monty/export_model.py DIR model.pt
"""

import sys
from pathlib import Path

import numpy as np
import torch
from tbp.monty.frameworks.models.object_model import GraphObjectModel
from torch_geometric.data import Data

FEATURES = ("pose_vectors", "pose_fully_defined", "hsv", "principal_curvatures_log")
OF_MESSAGES = ("pose_vectors", "pose_fully_defined", "object_id")
SHORTER = 1 - 2**-22  # Monty takes the arcsine of a goal's normal, which rounding to float32 may have lengthened.


def monty_graph(name, graph, features=FEATURES):
    """The graph as Monty's pretraining stores it, less the edges, which evidence matching does not read."""
    count = len(graph.location)
    columns = {"node_ids": np.arange(count), "on_object": np.ones(count)}
    columns |= {key: graph.features[key] if key in graph.features else getattr(graph, key) for key in features}
    columns["pose_vectors"] = graph.pose_vectors * SHORTER
    blocks = [torch.tensor(np.reshape(column, (count, -1)), dtype=torch.float) for column in columns.values()]
    edges = np.cumsum([0] + [block.shape[1] for block in blocks]).tolist()
    data = Data(
        x=torch.hstack(blocks),
        pos=torch.tensor(graph.location, dtype=torch.float),
        norm=torch.tensor(graph.pose_vectors[:, 0], dtype=torch.float),
        feature_mapping={feature: edges[index : index + 2] for index, feature in enumerate(columns)},
    )
    model = GraphObjectModel(name)
    model.set_graph(data)
    return model


def channels_of(name, graph, sensor):
    children = {f"learning_module_{key}": monty_graph(name, each, OF_MESSAGES) for key, each in graph.inputs.items()}
    return {sensor: monty_graph(name, graph)} | children


def module_state(memory, channel):
    targets = {name: set(memory.targets[name]) for name in memory}
    return {
        "graph_memory": {name: channels_of(name, graph, channel) for name, graph in memory.items()},
        "graph_id_to_target": targets,
        "target_to_graph_id": {
            target: {name for name in memory if target in targets[name]} for target in set().union(*targets.values())
        },
    }


def export_model(folder, path):
    """Sensors get the names that Monty's benchmarks use: patch, or patch_0, patch_1 and so on."""
    from monty_sim.memory.store import load_model

    memories = load_model(folder)
    channels = ["patch"] if len(memories) == 1 else [f"patch_{index}" for index in range(len(memories))]
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"lm_dict": dict(enumerate(map(module_state, memories, channels)))}, path)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    export_model(*map(Path, sys.argv[1:]))

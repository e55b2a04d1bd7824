"""Record what Monty senses in the frames of a folder in its image layout, and where its saccades lead.

Run it with Monty's Python: record_image_percepts.py FOLDER tests/data/image_percepts.npz
"""

import sys

import numpy as np
from tbp.monty.frameworks.environments.two_d_data import SaccadeOnImageEnvironment
from tbp.monty.frameworks.models.sensor_modules import ObservationProcessor

FEATURES = ["pose_vectors", "pose_fully_defined", "on_object", "object_coverage", "hsv", "principal_curvatures"]
STRIDE = 23  # Pixels between the grid's points.
MOVES = ["look_up", "look_down", "turn_left", "turn_right"]


def percepts(world, version):
    world.switch_to_object(0, version)
    processor, ((top, bottom), (left, right)) = ObservationProcessor(FEATURES, "patch"), world.move_area
    for row in range(top, bottom + 1, STRIDE):
        for column in range(left, right + 1, STRIDE):
            world.current_loc = [row, column]
            percept = processor.process(world.step([])[0]["agent_id_0"]["patch"])
            shape, other = percept.morphological_features, percept.non_morphological_features
            is_valid = bool(percept.process_features_in_lm)
            yield {
                "version": version,
                "pixel": (row, column),
                "on_object": bool(shape["on_object"]),
                "valid": is_valid,
                "location": percept.location,
                "object_coverage": other["object_coverage"],
                "pose_fully_defined": is_valid and bool(shape["pose_fully_defined"]),
                "pose_vectors": shape["pose_vectors"].value if is_valid else np.zeros((3, 3)),
                "principal_curvatures": other["principal_curvatures"] if is_valid else np.zeros(2),
                "hsv": other["hsv"] if is_valid else np.zeros(3),
            }


def saccades(world):
    """Moves of every size, which also run into the edges."""
    world.switch_to_object(0, 0)
    rng = np.random.default_rng(0)
    moves, degrees, pixels = rng.integers(4, size=120), rng.choice([0, 0.4, -0.4, 1.9, -7.5, 20, 400], 120), []
    for move, amount in zip(moves, degrees):  # noqa: B905
        world.step([type("Action", (), {"name": MOVES[move], "rotation_degrees": amount})])
        pixels.append(world.current_loc)
    return {"saccade_moves": moves, "saccade_degrees": degrees, "saccade_pixels": pixels}


if __name__ == "__main__":
    world = SaccadeOnImageEnvironment(data_path=sys.argv[1])
    found = [percept for version in (0, 1) for percept in percepts(world, version)]
    arrays = {key: np.array([percept[key] for percept in found]) for key in found[0]}
    small = {key: array.astype(np.float32) if array.dtype == float else array for key, array in arrays.items()}
    np.savez_compressed(sys.argv[2], **small, **saccades(world))

"""Skinned glTF meshes, which their joints place. The transform of the mesh's own node has no effect on them."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from monty_sim.objects.formats.gltf_data import Document, Json, fractions
from monty_sim.objects.formats.parts import Part
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.normals import unit


def joint_matrices(document: Document, skin: Json, to_scene: Callable[[int], np.ndarray]) -> np.ndarray:
    """For each joint, the matrix from the mesh as it is stored to the scene. `to_scene` returns a node's matrix."""
    matrices = np.array([to_scene(joint) for joint in skin["joints"]])
    if "inverseBindMatrices" not in skin:
        return matrices
    inverses = document.array(skin["inverseBindMatrices"])[: len(matrices)]
    inverses = checks.floats("inverseBindMatrices", inverses, (len(matrices), 16))
    return matrices @ inverses.reshape(-1, 4, 4).mT


def skinned(document: Document, part: Part, attributes: Json, joints: np.ndarray) -> Part:
    """Each vertex moves by the weighted mean of its joints' matrices. One with no weight stays where it is."""
    count = len(part.vertices)
    blend = np.zeros((count, 4, 4))
    for number in itertools.takewhile(lambda each: f"JOINTS_{each}" in attributes, itertools.count()):
        joint_name, weight_name = f"JOINTS_{number}", f"WEIGHTS_{number}"
        weights = checks.floats(weight_name, fractions(document.array(attributes[weight_name])), (count, 4))
        chosen = document.array(attributes[joint_name]) * (weights != 0)
        chosen = checks.indices(joint_name, chosen, (count, 4), len(joints), "joints")
        for weight, joint in zip(weights.T, chosen.T, strict=True):
            blend += weight[:, None, None] * joints[joint]
    blend[blend[:, 3, 3] == 0] = np.eye(4)
    blend = blend / blend[:, 3:, 3:]  # That corner holds the sum of the weights.
    linear = blend[:, :3, :3]
    return replace(
        part,
        vertices=np.einsum("vij,vj->vi", linear, part.vertices) + blend[:, :3, 3],
        normals=None if part.normals is None else unit(np.einsum("vi,vij->vj", part.normals, np.linalg.pinv(linear))),
        faces=part.faces if np.linalg.det(linear).sum() > 0 else part.faces[:, ::-1],
    )

"""Judging a survey's answers against the scene. An answer is right as in a frame: by its name, and by ADD-S."""

import weakref
from collections.abc import Container, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.frames.accuracy import FOUND_WITHIN
from monty_sim.frames.pose_errors import TrueShape, transform
from monty_sim.objects import Mesh
from monty_sim.planning.rooms import SCENERY
from monty_sim.results.tables import Row
from monty_sim.survey.surveyor import LIMITS, Answer
from monty_sim.world.scene import Placement, Scene

COLUMNS = ("objects", "unknown_objects", "found", "names_given", "unknown_answers", "unknown_named", "missed")

_shapes: weakref.WeakKeyDictionary[Mesh, dict[tuple[float, ...], TrueShape]] = weakref.WeakKeyDictionary()


def _shape(at: Placement) -> TrueShape:
    mesh, rest = at.object.at_scale(at.scale)
    if rest not in (known := _shapes.setdefault(mesh, {})):
        known[rest] = TrueShape(mesh.vertices * rest)
    return known[rest]


def _pose(at: Placement) -> np.ndarray:
    return transform(Rotation.from_quat(at.rotation, scalar_first=True).as_matrix(), at.position)


def _owner(place: np.ndarray, placed: Sequence[Placement], poses: np.ndarray, radii: np.ndarray) -> int:
    """The object whose surface a place lies on."""
    beyond = np.linalg.norm(poses[:, :3, 3] - place, axis=1) - radii
    near = np.flatnonzero(beyond <= max(beyond.min(), 0) + FOUND_WITHIN).tolist()
    return min(near, key=lambda i: _shape(placed[i]).distance_to((place - poses[i, :3, 3]) @ poses[i, :3, :3]))


def _described(answer: Answer) -> Row:
    turn = None if answer.rotation is None else Rotation.from_matrix(answer.rotation).as_quat(True, scalar_first=True)
    row: Row = {"object": answer.object}
    for name, axes, values in (
        ("position", "xyz", answer.position),
        ("rotation", "wxyz", turn),
        ("place", "xyz", answer.place),
    ):
        row |= {f"{name}_{axis}": None if values is None else round(float(values[i]), 6) for i, axis in enumerate(axes)}
    measures = {"evidence": answer.evidence} | dict.fromkeys(LIMITS) | dict(answer.misfit or {})
    return row | {name: None if value is None else round(float(value), 4) for name, value in measures.items()}


def judged(answers: Sequence[Answer], scene: Scene, known: Container[str]) -> tuple[Row, list[Row]]:
    """An episode's `COLUMNS`, and a row for each answer. Only the first that is right for an object counts as right."""
    placed, rows, found, misnamed = [at for at in scene if at.semantic_id != SCENERY], [], set[int](), set[int]()
    poses = np.reshape(list(map(_pose, placed)), (-1, 4, 4))
    radii = np.array([_shape(at).radius for at in placed])
    for number, answer in enumerate(answers):
        owner, error = _owner(answer.place, placed, poses, radii) if placed else -1, None
        name = placed[owner].object.name if placed else None
        if name is not None and answer.object == name:
            error = _shape(placed[owner]).add_s(poses[owner], transform(answer.rotation, answer.position))
        if is_right := error is not None and error < FOUND_WITHIN and owner not in found:
            found.add(owner)
        if answer.object is not None and name is not None and name not in known:
            misnamed.add(owner)
        is_right = is_right if answer.object is not None else name not in known
        verdict = {"true_object": name, "add_s": error and round(error, 6), "is_right": is_right}
        rows.append({"answer": number} | _described(answer) | verdict)
    names = [at.object.name for at in placed]
    missed = [name for index, name in enumerate(names) if name in known and index not in found]
    given, unknown = sum(each.object is not None for each in answers), sum(name not in known for name in names)
    counts = len(placed), unknown, len(found), given, len(answers) - given, len(misnamed), " ".join(missed) or None
    return dict(zip(COLUMNS, counts, strict=True)), rows

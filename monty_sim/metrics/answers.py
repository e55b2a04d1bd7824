"""Judging a survey's answers against the scene. An answer is right as in a frame: by its name, and by ADD-S."""

import weakref
from collections.abc import Container, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.frames.accuracy import FOUND_WITHIN
from monty_sim.frames.pose_errors import TrueShape, moved, transform
from monty_sim.objects import Mesh
from monty_sim.planning.rooms import SCENERY
from monty_sim.results.summary import SURVEY_COUNTS
from monty_sim.results.tables import Row
from monty_sim.survey.surveyor import LIMITS, Answer
from monty_sim.world.scene import Placement, Scene

COLUMNS = (*SURVEY_COUNTS, "unknown_answers", "missed")

_shapes: weakref.WeakKeyDictionary[Mesh, dict[tuple[float, ...], TrueShape]] = weakref.WeakKeyDictionary()


def _shape(at: Placement) -> TrueShape:
    mesh, rest = at.object.at_scale(at.scale)
    if rest not in (known := _shapes.setdefault(mesh, {})):
        known[rest] = TrueShape(mesh.vertices * rest)
    return known[rest]


class _TrueScene:
    """The objects of a scene. Only those whose bounding balls come near an answer are compared with it."""

    def __init__(self, scene: Scene) -> None:
        placed = [at for at in scene if at.semantic_id != SCENERY]
        self.names, self._shapes = [at.object.name for at in placed], list(map(_shape, placed))
        turns = [Rotation.from_quat(at.rotation, scalar_first=True).as_matrix() for at in placed]
        self._poses = transform(np.reshape(turns, (-1, 3, 3)), np.reshape([at.position for at in placed], (-1, 3)))
        self._radii = np.array([shape.radius for shape in self._shapes])

    def _near(self, place: np.ndarray) -> list[int]:
        beyond = np.linalg.norm(self._poses[:, :3, 3] - place, axis=1) - self._radii
        return np.flatnonzero(beyond <= FOUND_WITHIN).tolist()

    def under(self, place: np.ndarray) -> int | None:
        """The object whose surface a place lies on."""
        local = {i: (place - self._poses[i, :3, 3]) @ self._poses[i, :3, :3] for i in self._near(place)}
        return min(local, key=lambda i: self._shapes[i].distance_to(local[i]), default=None)

    def errors(self, answer: Answer) -> dict[int, float]:
        """ADD-S against each object that has the answer's name, and lies near it."""
        if answer.position is None or answer.object not in self.names:
            return {}
        found, middle = (
            transform(answer.rotation, answer.position),
            self._shapes[self.names.index(answer.object)].middle,
        )
        near = sorted({*self._near(moved(middle[None], found)[0]), *self._near(answer.place)})
        return {i: self._shapes[i].add_s(self._poses[i], found) for i in near if self.names[i] == answer.object}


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
    truth, rows, found, misnamed = _TrueScene(scene), [], set[int | None](), set[int | None]()
    for number, answer in enumerate(answers):
        errors = truth.errors(answer)
        hits = [index for index, error in errors.items() if error < FOUND_WITHIN and index not in found]
        meant = min(hits, key=errors.__getitem__) if hits else truth.under(answer.place)
        name = None if meant is None else truth.names[meant]
        is_unknown, error = name is not None and name not in known, errors.get(-1 if meant is None else meant)
        found.update([meant] * bool(hits))
        misnamed.update([meant] * (is_unknown and answer.object is not None))
        is_right = is_unknown if answer.object is None else bool(hits)
        verdict = {"true_object": name, "add_s": error and round(error, 6), "is_right": is_right}
        rows.append({"answer": number} | _described(answer) | verdict)
    missed = [name for index, name in enumerate(truth.names) if name in known and index not in found]
    given, unknown = sum(each.object is not None for each in answers), sum(name not in known for name in truth.names)
    counts = len(truth.names), unknown, len(found), given, len(misnamed), len(answers) - given, " ".join(missed) or None
    return dict(zip(COLUMNS, counts, strict=True)), rows

"""Judging a survey's answers against the scene. An answer is right as in a frame: by its name, and by ADD-S."""

import weakref
from collections.abc import Container, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from monty_sim.frames.pose_errors import FOUND_WITHIN, TrueShape, moved, transform
from monty_sim.objects import Mesh
from monty_sim.planning.rooms import SCENERY
from monty_sim.results.summary import SURVEY_COUNTS
from monty_sim.results.tables import Row
from monty_sim.survey.surveyor import LIMITS, Answer
from monty_sim.world.scene import Scene

COLUMNS = (*SURVEY_COUNTS, "unknown_answers", "missed")

_shapes: weakref.WeakKeyDictionary[Mesh, TrueShape] = weakref.WeakKeyDictionary()


def _shape(mesh: Mesh) -> TrueShape:
    if mesh not in _shapes:
        _shapes[mesh] = TrueShape(mesh.vertices)
    return _shapes[mesh]


class _TrueScene:
    """The objects of a scene, which were learned at one scale. Only those near an answer are compared with it."""

    def __init__(self, scene: Scene, learned_at: float) -> None:
        placed = [at for at in scene if at.semantic_id != SCENERY]
        meshes = [at.object.at_scale(at.scale) for at in placed]
        self.names, self._shapes = [at.object.name for at in placed], [_shape(mesh) for mesh, _ in meshes]
        self.scales = [at.scale[0] / learned_at for at in placed]
        self._sizes = np.reshape([rest for _, rest in meshes], (-1, 3))  # Over their meshes'.
        self._turns = [Rotation.from_quat(at.rotation, scalar_first=True).as_matrix() for at in placed]
        self._positions = np.reshape([at.position for at in placed], (-1, 3))
        self._radii = np.array([shape.radius for shape in self._shapes]) * self._sizes.max(axis=1, initial=0)

    def _near(self, place: np.ndarray) -> list[int]:
        return np.flatnonzero(np.linalg.norm(self._positions - place, axis=1) <= self._radii + FOUND_WITHIN).tolist()

    def under(self, place: np.ndarray) -> int | None:
        """The object whose surface a place lies on."""

        def distance(i: int) -> float:
            local = (place - self._positions[i]) @ self._turns[i] / self._sizes[i]
            return self._shapes[i].distance_to(local) * self._sizes[i].max()

        return min(self._near(place), key=distance, default=None)

    def errors(self, answer: Answer) -> dict[int, float]:
        """ADD-S against each object that has the answer's name, and lies near it."""
        if answer.position is None or answer.object not in self.names:
            return {}
        first, found = self.names.index(answer.object), transform(answer.rotation, answer.position)
        size = self._sizes[first, 0] * answer.scale / self.scales[first]
        near = {*self._near(moved(size * self._shapes[first].middle[None], found)[0]), *self._near(answer.place)}
        true = {i: transform(self._turns[i] * self._sizes[i], self._positions[i]) for i in sorted(near)}
        return {i: self._shapes[i].add_s(true[i], found, size) for i in true if self.names[i] == answer.object}


def _described(answer: Answer) -> Row:
    turn = None if answer.rotation is None else Rotation.from_matrix(answer.rotation).as_quat(True, scalar_first=True)
    row: Row = {"object": answer.object}
    for name, axes, values in (
        ("position", "xyz", answer.position),
        ("rotation", "wxyz", turn),
        ("place", "xyz", answer.place),
    ):
        row |= {f"{name}_{axis}": None if values is None else round(float(values[i]), 6) for i, axis in enumerate(axes)}
    measures = (
        {"scale": answer.scale if answer.object else None, "evidence": answer.evidence}
        | dict.fromkeys(LIMITS)
        | dict(answer.misfit or {})
    )
    return row | {name: None if value is None else round(float(value), 4) for name, value in measures.items()}


def judged(
    answers: Sequence[Answer], scene: Scene, known: Container[str], learned_at: float = 1.0
) -> tuple[Row, list[Row]]:
    """An episode's `COLUMNS`, and a row for each answer. Only the first that is right for an object counts as right."""
    truth, rows, found, misnamed = _TrueScene(scene, learned_at), [], set[int | None](), set[int | None]()
    for number, answer in enumerate(answers):
        errors = truth.errors(answer)
        hits = [index for index, error in errors.items() if error < FOUND_WITHIN and index not in found]
        meant = min(hits, key=errors.__getitem__) if hits else truth.under(answer.place)
        name = None if meant is None else truth.names[meant]
        is_unknown, error = name is not None and name not in known, errors.get(-1 if meant is None else meant)
        found.update([meant] * bool(hits))
        misnamed.update([meant] * (is_unknown and answer.object is not None))
        is_right = is_unknown if answer.object is None else bool(hits)
        true_scale = None if meant is None else round(truth.scales[meant], 4)
        verdict = {
            "true_object": name,
            "true_scale": true_scale,
            "add_s": error and round(error, 6),
            "is_right": is_right,
        }
        rows.append({"answer": number} | _described(answer) | verdict)
    missed = [name for index, name in enumerate(truth.names) if name in known and index not in found]
    given, unknown = sum(each.object is not None for each in answers), sum(name not in known for name in truth.names)
    counts = len(truth.names), unknown, len(found), given, len(misnamed), len(answers) - given, " ".join(missed) or None
    return dict(zip(COLUMNS, counts, strict=True)), rows

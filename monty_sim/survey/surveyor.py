"""Choosing what to attend to, what to believe, and when a survey is over."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from monty_sim.memory.graph import Graph
from monty_sim.survey.focusing import ball_round
from monty_sim.survey.scene_map import SceneMap

# The most of each part of a misfit with which a name is accepted.
LIMITS = {"absent": 0.12, "unexplained": 0.35, "chroma": 0.85, "brightness": 1.0, "height": 0.35}
NODE_REACH, NODE_HEIGHT, INHIBITED = 3.0, 0.75, 5.0  # In spacings. The first two bound the points that a node explains.
MOST_SUNK = 0.05  # The share of an object's nodes that may lie under the floor.
MOST_PIECES = 4  # Of one clump, that are tried.


@dataclass(frozen=True, eq=False)
class Answer:
    """What the learner made of some points. `place` is one of them, near their middle.

    `rotation` (3×3) and `position` take the object's own frame to the world. With no `object`, they are None.
    `misfit` says, from 0 to 1, how badly that pose agrees with the views from all sides: by what of it is `absent`,
    by what it leaves `unexplained`, and in `chroma`, `brightness` and `height`. It is None where no pose agreed.
    """

    object: str | None
    place: np.ndarray
    rotation: np.ndarray | None = None
    position: np.ndarray | None = None
    evidence: float | None = None
    misfit: Mapping[str, float] | None = None


class Surveyor:
    """Leads one survey of what is `seen`, with the graphs in `memory`. Subclasses may replace any of its methods.

    `limits` replace the most of each part of an answer's misfit that `accepts` allows.
    """

    def __init__(self, seen: SceneMap, memory: Mapping[str, Graph], limits: Mapping[str, float] | None = None) -> None:
        self.seen, self.memory, self.limits = seen, memory, LIMITS | dict(limits or {})
        self.is_inhibited = np.zeros(len(seen.points), bool)
        self._is_by_a_name = np.zeros(len(seen.points), bool)

    def survey(self) -> Generator[np.ndarray, Answer, list[Answer]]:
        """Yield the indices of the points to attend to next, and be sent the learner's answer; then return all answers.

        It takes one clump at a time. Once an object in it has been named, what is left over waits its turn again.
        """
        seen, answers = self.seen, list[Answer]()
        waiting = seen.clumps(np.arange(len(seen.points)))
        while waiting:
            clump = waiting.pop(self.choose(waiting, answers))
            if self.is_inhibited[clump].any():
                waiting += seen.clumps(clump[~self.is_inhibited[clump]])
                continue
            refused, pieces = [], seen.pieces(clump)
            for piece in [clump, *pieces[:MOST_PIECES]] if len(pieces) > 1 else [clump]:
                answer = yield piece
                if self.accepts(answer):
                    answers.append(answer)
                    self.inhibit(answer, pieces)
                    self.is_inhibited[piece] |= self.is_inhibited[piece].mean() < 0.5
                    waiting.append(clump)
                    break
                refused.append(answer)
            else:
                if self._is_by_a_name[clump].mean() < 0.5:  # Or else it is a part that the graph lacks.
                    answers.append(replace(refused[0], object=None, rotation=None, position=None))
        return answers

    def choose(self, clumps: list[np.ndarray], answers: list[Answer]) -> int:
        """Return which of the waiting clumps is next: the largest at first, and then the nearest to the last answer."""
        if not answers:
            return int(np.argmax(list(map(len, clumps))))
        corners = self.seen.points[[clump[0] for clump in clumps]]
        return int(np.linalg.norm(corners - answers[-1].place, axis=1).argmin())

    def accepts(self, answer: Answer) -> bool:
        """Return whether an answer's name and pose are to be believed."""
        if answer.misfit is None or any(answer.misfit[part] > most for part, most in self.limits.items()):
            return False
        if (floor := self.seen.floor) is None:
            return True
        heights = self._nodes(answer)[0] @ floor[:3] + floor[3]
        return bool((heights < -2 * self.seen.spacing).mean() <= MOST_SUNK)

    def inhibit(self, answer: Answer, pieces: list[np.ndarray]) -> None:
        """Set `is_inhibited` for the points that an accepted answer explains, and the pieces that it mostly does."""
        (nodes, normals), spacing = self._nodes(answer), self.seen.spacing
        centre, radius = ball_round(nodes)
        near = self.seen.near(centre, radius + INHIBITED * spacing)
        distances, nearest = KDTree(nodes, balanced_tree=False).query(self.seen.points[near])
        heights = np.abs(np.vecdot(self.seen.points[near] - nodes[nearest], normals[nearest]))
        self.is_inhibited[near] |= (distances < NODE_REACH * spacing) & (heights < NODE_HEIGHT * spacing)
        self._is_by_a_name[near] |= distances < INHIBITED * spacing
        for piece in pieces:
            self.is_inhibited[piece] |= self.is_inhibited[piece].mean() > 0.8

    def _nodes(self, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
        """The places and normals of its graph's nodes, in the world."""
        assert answer.object is not None and answer.rotation is not None
        graph, turn = self.memory[answer.object], answer.rotation.T
        return (graph.location - graph.origin) @ turn + answer.position, graph.pose_vectors[:, 0] @ turn

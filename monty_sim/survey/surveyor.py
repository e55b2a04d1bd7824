"""Choosing what to attend to, what to believe, and when a survey is over."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from monty_sim.errors import unknown
from monty_sim.memory.graph import Graph
from monty_sim.survey.focusing import ball_round
from monty_sim.survey.scene_map import LINK, SceneMap
from monty_sim.world.values import number

# The most of each part of a misfit with which a name is accepted.
LIMITS = {"absent": 0.12, "unexplained": 0.35, "chroma": 0.85, "brightness": 1.0, "height": 0.35}
OF_SHAPE, ROUGH = ("unexplained", "height"), 0.5  # Roughness adds to these limits. So many spacings count half.
NODE_REACH, NODE_HEIGHT, BESIDE = 3.0, 0.75, 5.0  # In spacings. The first two bound the points that a node explains.
MOST_SUNK = 0.05  # The share of an object's nodes that may lie under the floor.
MOST_UNMAPPED, FACING = 0.12, 0.8  # The share that the map may lack, of those that face its camera by this cosine.
LEAST_SHOWN, MOST_TOUCHING, NEARLY_ALL = 0.4, 0.2, 0.8  # Shares.
MOST_PIECES = 4  # Of one clump, that are tried.


@dataclass(frozen=True, eq=False)
class Answer:
    """What the learner made of some points. `place` is one of them, near their middle.

    `rotation` (3×3) and `position` take the object's own frame, times `scale`, to the world, or are None.
    `misfit` says, from 0 to 1, how badly that pose agrees with the views from all sides: by what of it is `absent`,
    by what it leaves `unexplained`, and in `chroma`, `brightness` and `height`. It is None where no pose agreed.
    """

    object: str | None
    place: np.ndarray
    rotation: np.ndarray | None = None
    position: np.ndarray | None = None
    evidence: float | None = None
    misfit: Mapping[str, float] | None = None
    scale: float = 1.0


class Surveyor:
    """Leads one survey of what is `seen`, with the graphs in `memory`. Subclasses may replace any of its methods.

    `limits` replace the most of each part of an answer's misfit that `accepts` allows. Those for `unexplained` and
    `height` are up to twice as much for a graph that is rough.
    """

    def __init__(self, seen: SceneMap, memory: Mapping[str, Graph], limits: Mapping[str, float] | None = None) -> None:
        self.seen, self.memory, self.limits = seen, memory, dict(LIMITS)
        for part, most in dict(limits or {}).items():
            if part not in LIMITS:
                raise unknown("part of a misfit", part, LIMITS)
            self.limits[part] = number(f"limits.{part}", most)
        self.is_inhibited = np.zeros(len(seen.points), bool)
        self._widths: dict[str | None, float] = {
            name: 2 * ball_round(each.location)[1] for name, each in memory.items()
        }
        self._roughnesses: dict[str | None, float] = {}
        self._trees: dict[str, KDTree] = {}  # Of each graph's nodes.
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
            answer = yield from self._identify(clump)
            if answer.object is not None:
                waiting.append(clump)
                answers += [answer] * (not any(self._are_one(answer, other) for other in answers))
            elif self._is_by_a_name[clump].mean() < 0.5:  # Or else it is a part that a named object's graph lacks.
                answers.append(answer)
        return answers

    def _identify(self, clump: np.ndarray) -> Generator[np.ndarray, Answer, Answer]:
        """Try the whole clump, and then its pieces. Return the first accepted answer, or else one with no name."""
        refused = []
        for piece in self._whole_and_pieces(clump):
            answer = yield piece
            if not self.accepts(answer) and len(part := self._standing_apart(answer, piece)):
                refused.append(answer)
                answer = yield (piece := part)
            if self.accepts(answer):
                self.inhibit(answer)
                self.is_inhibited[piece] |= self.is_inhibited[piece].mean() < 0.5  # So that it never comes back whole.
                return answer
            refused.append(answer)
        return replace(refused[0], object=None, rotation=None, position=None)

    def _whole_and_pieces(self, clump: np.ndarray) -> Iterator[np.ndarray]:
        yield clump
        if len(pieces := self.seen.pieces(clump)) > 1:
            yield from pieces[:MOST_PIECES]

    def choose(self, clumps: list[np.ndarray], answers: list[Answer]) -> int:
        """Return which of the waiting clumps is next: the largest at first, and then the nearest to the last answer."""
        if not answers:
            return int(np.argmax(list(map(len, clumps))))
        corners = self.seen.points[[clump[0] for clump in clumps]]
        return int(np.linalg.norm(corners - answers[-1].place, axis=1).argmin())

    def accepts(self, answer: Answer) -> bool:
        """Return whether an answer's name and pose are to be believed."""
        if answer.misfit is None:
            return False
        for part, most in self.limits.items():
            if answer.misfit[part] > most * (self._roughness(answer) if part in OF_SHAPE else 1):
                return False
        (nodes, normals), seen = self._nodes(answer), self.seen
        heights = np.ones(len(nodes)) if seen.floor is None else nodes @ seen.floor[:3] + seen.floor[3]
        in_view = nodes[((normals @ seen.directions.T).max(axis=1) > FACING) & (heights > 0)][::4]
        unmapped = len(in_view) - seen.has_point_near(in_view, NODE_REACH * seen.spacing).sum()
        return bool((heights < -2 * seen.spacing).mean() <= MOST_SUNK and unmapped <= MOST_UNMAPPED * len(in_view))

    def inhibit(self, answer: Answer) -> None:
        """Set `is_inhibited` for the points that an accepted answer explains."""
        centre, radius = ball_round(self._nodes(answer)[0])
        near = self.seen.near(centre, radius + BESIDE * self.seen.spacing)
        is_explained, distances = self._explains(answer, near)
        self.is_inhibited[near] |= is_explained
        self._is_by_a_name[near] |= distances < BESIDE * self.seen.spacing

    def _explains(self, answer: Answer, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each of these points lies on the answer's surface, and its distance from the nearest node."""
        (nodes, normals), points, spacing = self._nodes(answer), self.seen.points[chosen], self.seen.spacing
        distances, nearest = self._nearest_nodes(answer, points)
        heights = np.abs(np.vecdot(points - nodes[nearest], normals[nearest]))
        highest = NODE_HEIGHT * spacing * self._roughness(answer) ** 2
        return (distances < NODE_REACH * spacing) & (heights < highest), distances

    def _standing_apart(self, answer: Answer, piece: np.ndarray) -> np.ndarray:
        """The points that a refused answer explains, if they make most of its object and barely touch the others."""
        if answer.misfit is None or answer.misfit["absent"] > self.limits["absent"]:
            return piece[:0]
        is_explained, link = self._explains(answer, piece)[0], LINK * self.seen.spacing
        if not 0 < is_explained.mean() < NEARLY_ALL:
            return piece[:0]
        tree, others = KDTree(self.seen.points[piece[is_explained]]), self.seen.points[piece[~is_explained]]
        shown = (tree.query(self._nodes(answer)[0], distance_upper_bound=link)[0] < link).mean()
        touching = (tree.query(others, distance_upper_bound=link)[0] < link).sum() / is_explained.sum()
        return piece[is_explained] if shown > LEAST_SHOWN and touching < MOST_TOUCHING else piece[:0]

    def _are_one(self, answer: Answer, other: Answer) -> bool:
        """Whether two answers put the same object in the same place, as when its graph lacks a side."""
        if (
            answer.object != other.object
            or np.linalg.norm(answer.place - other.place) > answer.scale * self._widths[answer.object]
        ):
            return False
        distances = self._nearest_nodes(other, self._nodes(answer)[0])[0]
        return bool(np.median(distances) < LINK * self.seen.spacing)

    def _roughness(self, answer: Answer) -> float:
        """Of its graph, from 1 to 2. Where nodes lie off each other's planes, as on a chain, so does the surface."""
        if answer.object not in self._roughnesses:
            nodes, normals = self._nodes(answer)
            nearest = self._nearest_nodes(answer, nodes[::4], min(2, len(nodes)))[1]
            squares = (np.vecdot(nodes[::4] - nodes[nearest], normals[nearest]) / (ROUGH * self.seen.spacing)) ** 2
            self._roughnesses[answer.object] = 1 + float(np.mean(squares / (squares + 1)))
        return self._roughnesses[answer.object]

    def _nearest_nodes(self, answer: Answer, places: np.ndarray, rank: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """For each place in the world, the distance and the index of the answer's node of this rank in nearness."""
        assert answer.object is not None
        graph = self.memory[answer.object]
        if answer.object not in self._trees:
            self._trees[answer.object] = KDTree(graph.location - graph.origin, balanced_tree=False)
        local = (places - answer.position) @ answer.rotation / answer.scale
        distances, indices = self._trees[answer.object].query(local, [rank])
        return answer.scale * distances[:, 0], indices[:, 0]

    def _nodes(self, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
        """The places and normals of its graph's nodes, in the world."""
        assert answer.object is not None and answer.rotation is not None
        graph, turn = self.memory[answer.object], answer.rotation.T
        return answer.scale * (graph.location - graph.origin) @ turn + answer.position, graph.pose_vectors[:, 0] @ turn

"""Proposing many poses for a region of a frame, scoring them, and choosing the finalists for `polishing.py`."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from monty_kernels.frames import judging
from monty_kernels.frames.voting import vote
from monty_kernels.match.verifying import PIXEL_LOOK
from monty_sim.frames import evidence
from monty_sim.frames.candidates import centres_of, distinct, joined, ranked
from monty_sim.frames.cloud import Cells, spread
from monty_sim.frames.shapes import Shapes

PARTNERS, POOL = 64, 3000  # Points in a patch, and those of a region that they are drawn from.
ELSEWHERE = 0.15  # How much less likely a point of another segment is to be drawn.
PEAKS = 2  # Poses that each patch proposes for each object.
LOOSE = 0.015  # Of the frame's width: by how much a mask may be too wide at no cost.
RIVALS = 3  # Objects that are polished for one place; three times as many if users' features may tell them apart.
BY_MISFIT = 10.0  # Log odds that are lost where those features have all the weight and nothing matches.
BETTER = 0.5  # Log odds by which a pose must beat an earlier finalist, for its object to be polished there again.
BY_SIZE = 1.0  # Log odds that are lost for each unit of a scale's logarithm, so that a learned size is preferred.
IN_PLACE = np.zeros(0)  # No shifts of the image.


class Matcher:
    """One memory, and the region of one frame in which to look. `is_mask` says that it is meant for one object."""

    def __init__(self, shapes: Shapes, cells: Cells, region: np.ndarray, is_mask: bool) -> None:
        self.region, self.is_mask, self.random = region, is_mask, np.random.default_rng(0)
        self.shapes, self.cells, self.skins, self.cloud = shapes, cells, shapes.skins, cells.cloud
        looks = np.array([int(cells.is_grey) if each.is_coloured else 2 for each in shapes.each])
        self._tried = np.zeros(0, judging.CANDIDATE)  # The finalists so far.
        self.rivals = RIVALS * (3 if shapes.features.table else 1)
        self.has_chroma, self.kinds = looks == 0, looks + [0 if each.is_dense else 3 for each in shapes.each]

    def measures(self, candidates: np.ndarray, stage: str) -> dict[str, np.ndarray]:
        found, skins = evidence.of_pixels(candidates), candidates["skin"]
        if stage in evidence.RANKING:
            found |= evidence.of_silhouette(candidates)
        if stage in evidence.UNTRACED + evidence.RANKING:
            found["unexplained"] = candidates["unexplained"]
        if stage in evidence.UNTRACED:
            return found
        radii, mask = self.skins["radius"][skins], self.region if self.is_mask else None
        found["in_the_noise"] = candidates["noise"] / radii
        # The more candidates there are, the more fit by chance.
        found["among"] = np.full(len(skins), np.log(len(self.shapes.memory)))
        found |= evidence.of_support(candidates, self.shapes.outlines[skins], radii, self.cells.supports)
        found |= evidence.of_mask(candidates, mask, LOOSE * self.cloud.camera.width)
        return found | evidence.of_outline(candidates)

    def scored(self, candidates: np.ndarray, stage: str) -> np.ndarray:
        found = self.measures(candidates, stage)
        candidates["score"] = self.shapes.weights[stage].log_odds(found, self.kinds[candidates["skin"]])
        candidates["score"] -= BY_SIZE * np.abs(np.log(self.shapes.scales[candidates["skin"]]))
        return ranked(candidates)

    def _patches(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Round evenly spread cells of the region. Near points and those of the same segment are drawn more often."""
        cells, points = np.flatnonzero(self.region), self.cloud.points.reshape(-1, 6)
        cells = self.random.choice(cells, min(len(cells), POOL, 40 * count), replace=False, shuffle=False)
        pool, segments = points[cells], self.cloud.segments.flat[cells]
        is_sound = self.cloud.segment_sizes[segments] * (segments > 0) >= 12
        sound = np.flatnonzero(is_sound | (is_sound.sum() < count))
        places = pool[sound, :3] / np.sqrt(pool[sound, 2:3])  # What is far is less worth a look.
        firsts = sound[spread(places, 3 * count)]
        firsts = firsts[self.random.permutation(len(firsts))[:count]]
        squares = np.square(pool[:, :3]).sum(axis=1)
        distances = np.sqrt(np.abs(squares[firsts, None] + squares - 2 * pool[firsts, :3] @ pool[:, :3].T))
        widest = self.shapes.sizes.max()
        chances = np.where(segments[firsts, None] == segments, 1, ELSEWHERE) / (distances + widest / 10) ** 1.5
        turns = self.random.exponential(size=chances.shape) / chances + 1e6 * (distances > widest)
        turns[np.arange(len(firsts)), firsts] = -1
        drawn = np.argpartition(turns, min(PARTNERS, len(pool)) - 1)[:, :PARTNERS]
        drawn = np.take_along_axis(drawn, np.take_along_axis(turns, drawn, axis=1).argsort(), axis=1)
        return pool[drawn], self.cloud.pixels.reshape(len(points), -1)[cells[firsts], PIXEL_LOOK : PIXEL_LOOK + 2]

    def propose(self, count: int) -> np.ndarray:
        """Poses from `count` patches, roughly fitted and ranked."""
        patches, chromas = self._patches(count)
        chosen = self.shapes.proposing
        found = np.zeros((len(chosen), len(patches), PEAKS), judging.CANDIDATE)
        colours = np.empty((len(chosen), len(patches), 3))
        colours[..., :2], colours[..., 2] = chromas, self.has_chroma[chosen, None]
        vote(self.skins[chosen], self.shapes.pairs[chosen], patches, colours, found)
        found["skin"] = chosen[:, None, None]
        found = found.ravel()
        judging.fit(found, self.skins, patches, 32, np.array([0.2, 0.1, 0.04]))
        judging.explain(found, self.skins, patches, 32)
        judging.weigh(found, self.skins, self.cloud, 256, IN_PLACE)
        return distinct(self.scored(found, "proposed"), self.skins, 0.3)

    def gathered(self, candidates: np.ndarray, count: int, radii: float) -> np.ndarray:
        """Give each a patch of its own, of the region's cells near it."""
        patches = np.empty((len(candidates), count, 6), np.float32)
        judging.gather(candidates, self.skins, self.cloud, self.region, radii, patches)
        return patches

    def fit(self, candidates: np.ndarray, count: int, reaches: list[float]) -> None:
        """Move each, in place, on to `count` of the cells near it."""
        judging.fit(candidates, self.skins, self.gathered(candidates, count, reaches[0]), count, np.array(reaches))

    def refined(self, candidates: np.ndarray) -> np.ndarray:
        self.fit(candidates, 64, [0.15, 0.1, 0.05, 0.02])
        judging.weigh(candidates, self.skins, self.cloud, 1024, IN_PLACE)
        judging.trace(candidates, self.skins, self.cloud, self.region, 1)
        return distinct(self.scored(candidates, "refined"), self.skins, 0.2)

    def beside(self, known: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
        """From now on, leave out the cells that other objects explain. Return the doubtful candidates, judged again."""
        self.cloud.known[:], self.region = known, self.cells.foreground & ~ndimage.binary_dilation(known)
        judging.trace(doubtful, self.skins, self.cloud, self.region, 2)
        return self.verified(doubtful)

    def verified(self, candidates: np.ndarray) -> np.ndarray:
        """Rank by the final score, less any misfit of users' features."""
        candidates = self.scored(candidates, "final")
        features, graphs = self.shapes.features, list(self.shapes.memory.values())
        for index, candidate in enumerate(candidates if features.table else ()):
            (region,) = self.claimed(candidates[index : index + 1])
            percepts = features.sense(self.cells.frame, self.cells.pixels(region))
            graph, scale = graphs[self.shapes.objects[candidate["skin"]]], self.shapes.scales[candidate["skin"]]
            candidate["score"] -= BY_MISFIT * features.misfit(graph, candidate, percepts, scale)
        return ranked(candidates)

    def finalists(self, candidates: np.ndarray, count: int) -> np.ndarray:
        """The best pose of each of the few best objects at each place, unless an earlier finalist was much as good."""
        pool = joined(self._tried, candidates)
        order = np.argsort(-pool["score"] - BETTER * (np.arange(len(pool)) < len(self._tried)), kind="stable")
        pool, is_new = pool.take(order), order >= len(self._tried)
        centres, radii = centres_of(pool, self.skins), self.skins["radius"][pool["skin"]]
        objects = self.shapes.objects[pool["skin"]]
        is_near = cdist(centres, centres) < 0.5 * np.minimum(radii[:, None], radii)
        is_open, crowds, chosen = np.ones(len(pool), bool), np.zeros(len(pool), int), list[int]()
        while len(chosen) < count and is_open.any():
            index = int(is_open.argmax())
            chosen += [index] * int(is_new[index])
            crowds += is_near[index]
            is_open &= (crowds < self.rivals) & ~(is_near[index] & (objects == objects[index]))
        self._tried = joined(self._tried, finalists := pool.take(chosen))
        return finalists

    def claimed(self, candidates: np.ndarray) -> np.ndarray:
        """A region for each."""
        regions = np.zeros((len(candidates), *self.cells.depth.shape), bool)
        judging.claim(candidates, self.skins, self.cloud, regions)
        return regions

"""From a region of a frame to the poses that explain it best. Many are proposed, and a few judged with care."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from monty_kernels.frames import judging
from monty_kernels.frames.voting import vote
from monty_kernels.match.verifying import PIXEL_LOOK
from monty_sim.frames import evidence
from monty_sim.frames.candidates import centres_of, distinct, first_of_each, joined, moved, ranked
from monty_sim.frames.cloud import Cells, spread
from monty_sim.frames.own_features import OwnFeatures
from monty_sim.frames.shapes import shape_of
from monty_sim.memory.memory import Memory

PARTNERS, POOL = 64, 3000  # Points in a patch, and those of a region that they are drawn from.
ELSEWHERE = 0.15  # How much less likely a point of another segment is to be drawn.
PEAKS = 2  # Poses that each patch proposes for each object.
LOOSE = 0.015  # Of the frame's width: by how much a mask may be too wide at no cost.
RIVALS = 3  # Objects that are polished for one place; three times as many if users' features may tell them apart.
BY_MISFIT = 10.0  # Log odds that are lost where those features have all the weight and nothing matches.
BETTER = 0.5  # Log odds by which a pose must beat an earlier finalist, for its object to be polished there again.
TURNED, SHAKEN = 8, 12  # Variants of each that are fitted.
AROUND = 256  # Points near a finalist.
IN_PLACE = np.zeros(0)  # No shifts of the image.


class SearchEffort(NamedTuple):
    """With which variants of a pose are compared."""

    explained: int  # Of the points around them.
    compared: int  # Of their skin's points.
    shifts: tuple[float, ...]  # These two are as `weigh` and `trace` take them.
    traced: int
    kept: int


ROUGH, CLOSE = SearchEffort(128, 384, (), 0, 10 * TURNED), SearchEffort(AROUND, 1024, (), 0, 3 * TURNED)
STUDY, SCRUTINY = SearchEffort(AROUND, 1536, (0.7,), 1, 2), SearchEffort(AROUND, 4096, (0.7, 0.5, 0.3), 2, 1)


class Shapes:
    """A memory, ready for frames."""

    def __init__(self, memory: Memory, features: Sequence[Any] = ()) -> None:
        self.memory, self.features = memory, OwnFeatures(memory, features)
        self.each, self.weights = [shape_of(graph) for graph in memory.values()], evidence.load_weights()
        self.skins = np.hstack([shape.skin.records for shape in self.each], dtype=self.each[0].skin.records.dtype)
        self.pairs = np.hstack([shape.pairs.records for shape in self.each], dtype=self.each[0].pairs.records.dtype)
        self.outlines = np.array([shape.outline for shape in self.each])
        self.sizes = 2 * self.skins["radius"]


class Matcher:
    """One memory, and the region of one frame in which to look. `is_mask` says that it is meant for one object."""

    def __init__(self, shapes: Shapes, cells: Cells, region: np.ndarray, is_mask: bool) -> None:
        self.region, self.is_mask, self._random = region, is_mask, np.random.default_rng(0)
        self.shapes, self.cells, self._skins, self._cloud = shapes, cells, shapes.skins, cells.cloud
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
        radii, mask = self._skins["radius"][skins], self.region if self.is_mask else None
        found["in_the_noise"] = candidates["noise"] / radii
        found["among"] = np.full(len(skins), np.log(len(self._skins)))  # The more there are, the more fit by chance.
        found |= evidence.of_support(candidates, self.shapes.outlines[skins], radii, self.cells.supports)
        found |= evidence.of_mask(candidates, mask, LOOSE * self._cloud.camera.width)
        return found | evidence.of_outline(candidates)

    def scored(self, candidates: np.ndarray, stage: str) -> np.ndarray:
        found = self.measures(candidates, stage)
        candidates["score"] = self.shapes.weights[stage].log_odds(found, self.kinds[candidates["skin"]])
        return ranked(candidates)

    def _patches(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Round evenly spread cells of the region. Near points and those of the same segment are drawn more often."""
        cells, points = np.flatnonzero(self.region), self._cloud.points.reshape(-1, 6)
        cells = self._random.choice(cells, min(len(cells), POOL, 40 * count), replace=False, shuffle=False)
        pool, segments = points[cells], self._cloud.segments.flat[cells]
        is_sound = self._cloud.segment_sizes[segments] * (segments > 0) >= 12
        sound = np.flatnonzero(is_sound | (is_sound.sum() < count))
        places = pool[sound, :3] / np.sqrt(pool[sound, 2:3])  # What is far is less worth a look.
        firsts = sound[spread(places, 3 * count)]
        firsts = firsts[self._random.permutation(len(firsts))[:count]]
        squares = np.square(pool[:, :3]).sum(axis=1)
        distances = np.sqrt(np.abs(squares[firsts, None] + squares - 2 * pool[firsts, :3] @ pool[:, :3].T))
        widest = self.shapes.sizes.max()
        chances = np.where(segments[firsts, None] == segments, 1, ELSEWHERE) / (distances + widest / 10) ** 1.5
        turns = self._random.exponential(size=chances.shape) / chances + 1e6 * (distances > widest)
        turns[np.arange(len(firsts)), firsts] = -1
        drawn = np.argpartition(turns, min(PARTNERS, len(pool)) - 1)[:, :PARTNERS]
        drawn = np.take_along_axis(drawn, np.take_along_axis(turns, drawn, axis=1).argsort(), axis=1)
        return pool[drawn], self._cloud.pixels.reshape(len(points), -1)[cells[firsts], PIXEL_LOOK : PIXEL_LOOK + 2]

    def propose(self, count: int) -> np.ndarray:
        """Poses from `count` patches, roughly fitted and ranked."""
        patches, chromas = self._patches(count)
        found = np.zeros((len(self._skins), len(patches), PEAKS), judging.CANDIDATE)
        colours = np.empty((len(self._skins), len(patches), 3))
        colours[..., :2], colours[..., 2] = chromas, self.has_chroma[:, None]
        vote(self._skins, self.shapes.pairs, patches, colours, found)
        found = found.ravel()
        judging.fit(found, self._skins, patches, 32, np.array([0.2, 0.1, 0.04]))
        judging.explain(found, self._skins, patches, 32)
        judging.weigh(found, self._skins, self._cloud, 256, IN_PLACE)
        return distinct(self.scored(found, "proposed"), self._skins, 0.3)

    def _gathered(self, candidates: np.ndarray, count: int, radii: float) -> np.ndarray:
        """Give each a patch of its own, of the region's cells near it."""
        patches = np.empty((len(candidates), count, 6), np.float32)
        judging.gather(candidates, self._skins, self._cloud, self.region, radii, patches)
        return patches

    def _fit(self, candidates: np.ndarray, count: int, reaches: list[float]) -> None:
        judging.fit(candidates, self._skins, self._gathered(candidates, count, reaches[0]), count, np.array(reaches))

    def refined(self, candidates: np.ndarray) -> np.ndarray:
        self._fit(candidates, 64, [0.15, 0.1, 0.05, 0.02])
        judging.weigh(candidates, self._skins, self._cloud, 1024, IN_PLACE)
        judging.trace(candidates, self._skins, self._cloud, self.region, 1)
        return distinct(self.scored(candidates, "refined"), self._skins, 0.2)

    def _best(
        self, variants: np.ndarray, around: np.ndarray, care: SearchEffort, of_each: str = "finalist"
    ) -> np.ndarray:
        """The best few variants of each finalist. `around` has a patch of all that lies near each, such as a handle."""
        variants["patch"] = variants["finalist"]
        judging.explain(variants, self._skins, around, care.explained)
        judging.weigh(variants, self._skins, self._cloud, care.compared, np.array(care.shifts, float))
        if care.traced:
            judging.trace(variants, self._skins, self._cloud, self.region, care.traced)
        return first_of_each(self.scored(variants, "pose" if care.traced else "turned"), of_each, care.kept)

    def _turned(self, candidates: np.ndarray) -> np.ndarray:
        symmetries = [self.shapes.each[skin].symmetries for skin in candidates["skin"]]
        turns = joined(*symmetries)
        return moved(candidates.repeat(list(map(len, symmetries))), turns["rotation"], turns["eye"])

    def _shaken(self, candidates: np.ndarray, size: float) -> np.ndarray:
        """Depth leaves a pose free to slide or spin where the surface is flat or round. Outline and print do not."""
        patches, variants = self._gathered(candidates, 64, 0.05), candidates.repeat(SHAKEN)
        variants["parent"] = variants["patch"]
        centres, radii = (self._skins[field][variants["skin"]] for field in ("centre", "radius"))
        steps = self._random.normal(0, size, (2, len(variants), 3)) * (np.arange(len(variants)) % SHAKEN > 0)[:, None]
        turns = Rotation.from_rotvec(steps[0]).as_matrix()
        shifts = centres - np.einsum("nij,nj->ni", turns, centres) + 0.5 * steps[1] * radii[:, None]
        variants = moved(variants, turns, shifts)
        judging.fit(variants, self._skins, patches, 64, np.array([size, 0.02]))
        return variants

    def polished(self, finalists: np.ndarray) -> np.ndarray:
        """The best pose that is like each finalist's or like it turned round, with the log odds that it is right."""
        if not len(finalists):
            return finalists
        finalists["finalist"], around = np.arange(len(finalists)), self._gathered(finalists, AROUND, 0.5)
        turned = self._best(self._best(self._turned(finalists), around, ROUGH), around, CLOSE)
        variants = joined(finalists, first_of_each(distinct(turned, self._skins, 0.4), "finalist", TURNED))
        self._fit(variants, 64, [0.1, 0.05, 0.02])
        variants = self._best(variants, around, STUDY)
        for size in (0.12, 0.05):
            variants = self._best(self._shaken(variants, size), around, CLOSE._replace(kept=1), "parent")
        self._fit(variants, 256, [0.02])
        return self._verified(self._best(variants, around, SCRUTINY))

    def beside(self, known: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
        """From now on, leave out the cells that other objects explain. Return the doubtful candidates, judged again."""
        self._cloud.known[:], self.region = known, self.cells.foreground & ~ndimage.binary_dilation(known)
        judging.trace(doubtful, self._skins, self._cloud, self.region, 2)
        return self._verified(doubtful)

    def _verified(self, candidates: np.ndarray) -> np.ndarray:
        candidates = self.scored(candidates, "final")
        features, graphs = self.shapes.features, list(self.shapes.memory.values())
        for index, candidate in enumerate(candidates if features.table else ()):
            percepts = features.sense(
                self.cells.frame, self.cells.pixels(self.claimed(candidates[index : index + 1])[0])
            )
            candidate["score"] -= BY_MISFIT * features.misfit(graphs[candidate["skin"]], candidate, percepts)
        return ranked(candidates)

    def finalists(self, candidates: np.ndarray, count: int) -> np.ndarray:
        """The best pose of each of the few best objects at each place, unless an earlier finalist was much as good."""
        pool = joined(self._tried, candidates)
        order = np.argsort(-pool["score"] - BETTER * (np.arange(len(pool)) < len(self._tried)), kind="stable")
        pool, is_new = pool.take(order), order >= len(self._tried)
        centres, radii = centres_of(pool, self._skins), self._skins["radius"][pool["skin"]]
        is_near = cdist(centres, centres) < 0.5 * np.minimum(radii[:, None], radii)
        is_open, crowds, chosen = np.ones(len(pool), bool), np.zeros(len(pool), int), list[int]()
        while len(chosen) < count and is_open.any():
            index = int(is_open.argmax())
            chosen += [index] * int(is_new[index])
            crowds += is_near[index]
            is_open &= (crowds < self.rivals) & ~(is_near[index] & (pool["skin"] == pool["skin"][index]))
        self._tried = joined(self._tried, finalists := pool.take(chosen))
        return finalists

    def claimed(self, candidates: np.ndarray) -> np.ndarray:
        """A region for each."""
        regions = np.zeros((len(candidates), *self.cells.depth.shape), bool)
        judging.claim(candidates, self._skins, self._cloud, regions)
        return regions

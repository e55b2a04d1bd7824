"""Finding objects without masks: a segment proposes a pose, and the pose then claims the points that lie on it."""

from collections import deque
from typing import NamedTuple, TypeGuard

import numpy as np

from monty_kernels.frames.fitting import lie_on
from monty_sim.frames.candidates import best_of_each, scores
from monty_sim.frames.matching import ROUNDS, TOLERANCE, Matcher, Sample
from monty_sim.frames.segments import Cloud, foreground
from monty_sim.frames.shapes import points_of
from monty_sim.frames.view import View, grown

CREASES = (0.3, 0.12, 0.03)  # A segment that fits nothing is cut again, at the next gentler crease,
MORE = (0.05, 0.08, 0.11)  # and its parts then need yet more evidence than a given mask does.
MOST_TRIES = 60
RIVALS = 4  # Objects whose poses may add neighbouring segments to the one that proposed them.
PLAUSIBLE = 0.43  # The evidence that they need for that.
SUNK = 0.012  # Metres that an object may seem to reach below its support.
FLAT = 0.011  # What rises no more than this above its support is part of it.
LEAST_AREA, AMPLE_AREA = 0.0005, 0.003  # Square metres. A small patch fits many things, so it needs more evidence,
PER_HALVING = 0.035  # by this much.
FEW, PER_DOUBLING = 20, 0.025  # Among more objects than these, some will fit any clutter, so more evidence is needed.
RUNNING_ON = 0.3  # Evidence that it needs more of, if the surface runs on smoothly all round it.


class Find(NamedTuple):
    candidate: np.ndarray  # One CANDIDATE.
    cells: np.ndarray  # Of the cloud.


class Search:
    """*Cells* are masks over its cloud; those that stand on a plane are *free* until a find claims them."""

    def __init__(self, matcher: Matcher, view: View) -> None:
        self._matcher, self._view, self.cloud = matcher, view, Cloud(view.frame)
        self._free, self._supports = foreground(self.cloud, matcher.sizes.max())
        self._standing_cells = self._free
        self._labels = [self.cloud.pieces(self._free, crease) for crease in CREASES[:2]]
        locations, normals = self.cloud.points.reshape(-1, 3), self.cloud.normals.reshape(-1, 3)
        self._points = points_of(locations, normals, np.zeros_like(normals)).reshape(*self._free.shape, -1)

    def _claim(self, candidate: np.ndarray) -> np.ndarray:
        """The free cells that lie on a candidate's surface."""
        closeness, claimed = np.empty(self._free.sum()), np.zeros_like(self._free)
        lie_on(candidate, self._matcher.shapes, self._points[self._free], 1.3 * TOLERANCE, closeness)
        claimed[self._free] = closeness > 0.3
        return claimed

    def _segments_in(self, claimed: np.ndarray) -> np.ndarray:
        """The whole of each segment that is mostly claimed."""
        taken = np.zeros_like(claimed)
        for labels in (each * self._free for each in self._labels):
            is_taken = np.bincount(labels.ravel(), claimed.ravel()) > 0.7 * np.bincount(labels.ravel())
            taken |= is_taken[labels] & (labels > 0)
        return taken

    def _standing(self, candidates: np.ndarray, plane: np.ndarray) -> np.ndarray:
        """Those that do not reach below the plane."""
        is_above = np.ones(len(candidates), bool)
        for index, each in enumerate(candidates if plane.any() else ()):
            nodes = self._matcher.nodes[each["graph"]] @ each["rotation"].T + each["position"]
            heights = nodes @ plane[:3] + plane[3]
            is_above[index] = heights.min() > -min(SUNK, np.ptp(heights) / 4)
        return candidates[is_above]

    def _identify(self, cells: np.ndarray) -> Find | None:
        supports, matcher, view = self._supports[cells], self._matcher, self._view
        plane = supports[np.abs(supports - np.median(supports, axis=0)).sum(axis=1).argmin()]
        if plane.any() and np.quantile(self.cloud.points[cells] @ plane[:3] + plane[3], 0.9) < FLAT:
            return None
        allowed = grown(self.cloud.pixels(self._free), 2 * self.cloud.stride)
        found = self._standing(matcher.match(view, self.cloud.pixels(cells), allowed), plane)
        rivals = best_of_each(found)[:RIVALS]
        for index in np.flatnonzero(scores(rivals) > max(scores(rivals).max(initial=0) - 0.15, PLAUSIBLE)):
            cells = cells | self._segments_in(self._claim(rivals[index : index + 1]))
        if len(found) and len(percepts := matcher.sense(view, self.cloud.pixels(cells))):
            finalists = np.hstack([rivals, found], dtype=found.dtype)
            found = self._standing(matcher.narrowed(finalists, Sample(view, percepts, allowed), ROUNDS[-1:]), plane)
        if not len(found):
            return None
        claimed = self._claim(found[:1])
        return Find(found[:1], claimed | self._segments_in(claimed))

    def _is_sure(self, find: Find | None, needed: float) -> TypeGuard[Find]:
        if find is None or (area := np.square(self.cloud.pitch[find.cells]).sum()) < LEAST_AREA:
            return False
        needed += PER_HALVING * max(np.log2(AMPLE_AREA / area), 0)
        needed += RUNNING_ON * self.cloud.continuing(find.cells, self._standing_cells)
        return bool(scores(find.candidate)[0] >= needed)

    def _joined(self, find: Find, finds: list[Find], needed: float) -> Find:
        """A small object may fit one face of a large one. If one object explains a neighbour too, it takes both."""
        for other in [other for other in finds if self.cloud.touch(find.cells, other.cells)]:
            free, self._free = self._free, self._free | grown(other.cells, 1) & self._standing_cells
            both, parts = self._identify(find.cells | other.cells), (find, other)
            enough = max(needed, min(scores(each.candidate)[0] for each in parts) - 0.12)
            if self._is_sure(both, enough) and all(both.cells[each.cells].mean() > 0.75 for each in parts):
                finds[:], find = [each for each in finds if each is not other], both
            else:
                self._free = free
        return find

    def run(self, least: float) -> list[Find]:
        """The largest segments go first."""
        least += PER_DOUBLING * max(np.log2(len(self._matcher.shapes) / FEW), 0)
        finds, area, labels = list[Find](), self.cloud.pitch**2, self._labels[0]
        failed: list[np.ndarray] = []  # Whole segments; only what is still free of them counts.
        waiting = deque((labels == label, 0) for label in range(1, min(labels.max(), MOST_TRIES) + 1))
        for _ in range(MOST_TRIES):
            while waiting and area[waiting[0][0] & self._free].sum() < max(LEAST_AREA, 0.1 * area[waiting[0][0]].sum()):
                waiting.popleft()
            if not waiting:
                break
            cells, level = waiting.popleft()
            find = self._identify(cells & self._free)
            if find and self._is_sure(find, least + MORE[level]):
                find = self._joined(find, finds, least + MORE[0])
                finds.append(find)
                self._free = self._free & ~grown(find.cells, 1)
                for rest in (each & self._free for each in failed if find.cells[each].mean() > 0.15):
                    waiting.appendleft((rest, 1))  # It may have failed because it ran into this object.
            elif find and level == 0 and 0.35 < find.cells[cells].mean() < 0.85:  # It may have run into a neighbour.
                waiting.appendleft((find.cells, 1))
            failed += [cells] * (level == 0)
            if level + 1 < len(CREASES):
                parts = self.cloud.pieces(cells & self._free, CREASES[level + 1])
                waiting.extend((parts == label, level + 1) for label in range(1, min(parts.max(), 3) + 1))
        return finds

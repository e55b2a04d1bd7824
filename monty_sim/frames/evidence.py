"""From what the kernels measure of a candidate to the log odds that it is right."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from monty_kernels.frames.judging import OUTLINES, PLAIN
from monty_kernels.match.surfaces import BRIGHTNESS, DETAIL, LOOKS
from monty_kernels.match.verifying import Tally
from monty_sim.frames.planes import Supports

Measures = dict[str, np.ndarray]  # By name, with a value for each candidate.

WEIGHTS_FILE = Path(__file__).with_name("weights.csv")
# What can be compared: a learned skin or only a graph's nodes, and in colour, in grey or by shape alone.
KINDS = ("skin colour", "skin grey", "skin shape", "nodes colour", "nodes grey", "nodes shape")
STAGES = "proposed", "refined", "turned", "pose", "final"  # Each has its own weights.
RANKING = "turned", "pose"  # These rank the poses of one object. The rest say whether a candidate is right.
UNTRACED = "proposed", "turned"  # These do without the outline.
PATTERNS = {"chroma": [0, 1], "brightness": [BRIGHTNESS], "detail": [DETAIL], "relief": [LOOKS, LOOKS + 1]}  # Moments.


def of_pixels(candidates: np.ndarray) -> Measures:
    """Shares of the skin's points; how the mean colours differ; and for each of the PATTERNS, how it correlates, how
    strong the skin's is, how much of that the image fails to show, and by how much the image's is stronger or weaker.
    """
    tally = Tally(*candidates["tally"].T)
    absent, shown, sunk, hidden, unread, height, tilt, chroma, matched = tally[:9]
    facing, count = absent + shown + sunk + hidden + unread + 1, shown + 1
    stored, seen, stored_squares, seen_squares, products = candidates["moments"].T
    own, theirs, shared = stored_squares - stored**2, seen_squares - seen**2, products - stored * seen
    saturation = np.hypot(*stored[:2])
    along = (stored[0] * seen[0] + stored[1] * seen[1]) / (saturation + 1e-9)
    found = {
        "bias": np.ones(len(candidates)),
        "absent": absent / (absent + count),
        "absent_thick": tally.absent_thick / (tally.absent_thick + count),
        "chroma_absent": tally.absent_unlike / (tally.absent_unlike + count),
        "chroma_lost": np.maximum(absent + unread - matched, 0) / facing,
        "tilt": (tilt + 1) / count,
        "sunk": sunk / (sunk + count),
        "hidden": hidden / facing,
        "unread": unread / facing,
        "unseen": (1 - shown / facing) ** 3,
        "height": (height + 1) / count,
        "chroma": (chroma + 1) / count,
        "chroma_if_light": (chroma + 1) / count * (stored[BRIGHTNESS] + 2).clip(0),
        "tint": np.abs(stored[0] * seen[1] - stored[1] * seen[0]) / (saturation + 0.1),
        "tint_stronger": (along - saturation).clip(0),
        "tint_weaker": (saturation - along).clip(0),
        "chroma_shared": np.minimum(saturation, along).clip(0),
        "exposure": np.abs(stored - seen)[BRIGHTNESS],
    }
    for name, parts in PATTERNS.items():
        a, b, plain = own[parts].sum(axis=0), theirs[parts].sum(axis=0), sum(PLAIN[part] for part in parts)
        found[f"{name}_correlation"] = (
            shared[parts].sum(axis=0) / np.sqrt((a + plain) * (b + plain)) * shown / (shown + 10)
        )
        found[f"{name}_stored"], ratio = a / (a + plain), np.log((b + 4 * plain) / (a + 4 * plain))
        found[f"{name}_shortfall"] = found[f"{name}_stored"] ** 2 * (1 - 2 * found[f"{name}_correlation"]).clip(0)
        found[f"{name}_surplus"], found[f"{name}_lack"] = ratio.clip(0) / 2, (-ratio).clip(0) / 2
    return found


def of_silhouette(candidates: np.ndarray) -> Measures:
    """These only choose among poses, since a mask may cover just part of its object."""
    absent, shown, sunk, hidden, unread, _, _, _, matched, masked, strayed, _, _ = candidates["tally"].T
    facing = absent + shown + sunk + hidden + unread + 1
    return {
        "chroma_without_depth": matched / facing,
        "mask_without_depth": masked / facing,
        "strayed": strayed / facing,
    }


def of_outline(candidates: np.ndarray) -> Measures:
    outline = candidates["outline"].T / (candidates["outline"].sum(axis=1) + 1)
    found = {f"outline_{name}": share for name, share in zip(OUTLINES, outline, strict=True)}
    size = np.sqrt(candidates["area"]) / candidates["noise"]
    return found | {
        "size": np.log(size + 1),
        "flatness": candidates["flatness"] ** 4,
        "segments": candidates["segments"],
    }


def of_support(candidates: np.ndarray, outlines: np.ndarray, radii: np.ndarray, supports: Supports) -> Measures:
    """How far each reaches through a table or a wall that it shows before. `outlines` is (candidates, points, 3)."""
    if not len(supports.places):
        return {"through": np.zeros(len(candidates))}
    distances = cdist(candidates["middle"], supports.places)
    planes = supports.planes[distances.argmin(axis=1)]
    normals = np.einsum("nij,nj->ni", candidates["rotation"], planes[:, :3])
    below = -np.einsum("npi,ni->np", outlines - candidates["eye"][:, None], normals).min(axis=1) - planes[:, 3]
    is_before = np.vecdot(candidates["middle"], planes[:, :3]) > -planes[:, 3]
    counts = is_before & (distances.min(axis=1) < 0.1 + 2 * radii)
    return {"through": ((below - candidates["noise"]) / radii * counts).clip(0, 1)}


def of_mask(candidates: np.ndarray, mask: np.ndarray | None, margin: float) -> Measures:
    """The object that is meant either fills the mask, or lies within it and reaches to the sides of its box.

    The mask may be too wide by `margin` cells.
    """
    if mask is None:
        return dict.fromkeys(("masked", "unfilled", "astray"), np.zeros(len(candidates)))
    ((rows, columns),) = ndimage.find_objects(mask.view(np.uint8))
    box = np.array([rows.start, columns.start, rows.stop, columns.stop])
    boxes = candidates["box"] + margin * np.array([-1, -1, 1, 1])
    common = (np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])).clip(0).prod(axis=1)
    filled, inside = (candidates["cells_in_region"] / np.maximum(each, 1) for each in (mask.sum(), candidates["cells"]))
    belonging = np.maximum(filled, inside * common / (box[2:] - box[:2]).prod()).clip(0, 1)
    return {"masked": np.ones(len(candidates)), "unfilled": (1 - filled).clip(0), "astray": (1 - belonging) ** 2}


class Weights(NamedTuple):
    """Of one stage. A term is a measure, clipped to a range; so a measure with several terms has a bent line."""

    measures: list[str]
    ranges: np.ndarray  # (2, terms)
    slopes: np.ndarray  # (terms, KINDS)

    def terms(self, found: Measures) -> np.ndarray:
        return np.array([found[name] for name in self.measures]).T.clip(*self.ranges)

    def log_odds(self, found: Measures, kinds: np.ndarray) -> np.ndarray:
        return (self.terms(found) @ self.slopes)[np.arange(len(kinds)), kinds]


def load_weights() -> dict[str, Weights]:
    """By stage. `benchmarks/fit_weights.py` writes them, with a row for each term: its measure, range and slopes."""
    with WEIGHTS_FILE.open(encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    numbers, weights = np.array([row[2:] for row in rows], float), {}
    for stage in STAGES:
        own = [index for index, row in enumerate(rows) if row[0] == stage]
        weights[stage] = Weights([rows[index][1] for index in own], numbers[own, :2].T, numbers[own, 2:])
    return weights

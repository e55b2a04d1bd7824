"""Wavefront OBJ geometry. Read here because trimesh misreads negative indices across several blocks."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.formats.materials import fill_missing_colors
from monty_sim.objects.formats.parts import Part
from monty_sim.objects.formats.text import decode, join_continued, parse_numbers, plain_nans
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.polygons import triangulate
from monty_sim.objects.geometry.topology import unique_rows

KEYWORDS = "v|vt|vn|f|usemtl|mtllib|p|l|curv|surf"
# Consecutive lines with one keyword, which are handled together for speed.
RUN = re.compile(rf"(\n *({KEYWORDS}) ).*(?:\1.*){{0,4096}}")
NOT_DRAWN = {"p": "points", "l": "lines", "curv": "curves", "surf": "free-form surfaces"}
INDEXED = ("vertex", "texture coordinate", "normal")  # What the numbers in a corner such as 1/2/3 refer to.


@dataclass(frozen=True)
class Obj:
    """An OBJ file's triangles, with one vertex for each combination of position, uv and normal."""

    whole: Part  # Its normals are zero where the file gives none.
    libraries: list[str]  # What follows each `mtllib`.
    materials: list[tuple[str, bool]]  # Each one's name ("" for none), and whether its faces have uv.
    face_materials: np.ndarray
    left_out: list[str]  # What the file holds or names that cannot be drawn.


def _gather_lines(content: bytes) -> tuple[dict[str, str], Counter[str], np.ndarray, list[str]]:
    """Return each keyword's lines and their number, the context of each face, and the materials' names.

    A face's context is how many v, vt and vn lines precede it, and its material.
    """
    runs: dict[str, list[str]] = {keyword: [] for keyword in KEYWORDS.split("|")}
    counts: Counter[str] = Counter()
    names = {"": 0}
    material = 0
    context = []  # For each run of faces, with the run's length at the end.
    for run in RUN.finditer(join_continued("\n" + decode(plain_nans(content)).replace("\t", " "), KEYWORDS)):
        keyword, lines = run[2], run[0].replace(run[1], "\n")
        length = lines.count("\n")
        if keyword == "f":
            context.append((counts["v"], counts["vt"], counts["vn"], material, length))
        elif keyword == "usemtl":
            material = names.setdefault(without_comment(lines.rpartition("\n")[2]), len(names))
        runs[keyword].append(lines)
        counts[keyword] += length
    if not counts["v"] or not counts["f"]:
        raise InputError(f"the mesh is empty: it has {counts['v']} vertices and {counts['f']} faces")
    per_run = np.array(context)
    texts = {keyword: "".join(lines) for keyword, lines in runs.items()}
    return texts, counts, per_run[:, :4].repeat(per_run[:, 4], axis=0), list(names)


def parse_obj(content: bytes) -> Obj:
    """Return the triangles in an OBJ file's bytes."""
    checks.check_triangle_count(content.count(b"\nf "))
    lines, counts, per_face, names = _gather_lines(content)
    v, vt, vn, f = (re.sub("#.*", "", lines[keyword]) for keyword in ("v", "vt", "vn", "f"))
    positions, colors = _positions_and_colors(v)
    uv, normals = _table("vt", vt, 1, 2), _table("vn", vn, 3, 3)
    normals[~np.isfinite(normals).all(axis=1)] = 0  # Exporters write NaN for normals that they lack.
    corners, sizes = _corners(f)
    per_corner = per_face.repeat(sizes, axis=0)
    left_out = [name for keyword, name in NOT_DRAWN.items() if counts[keyword]]
    if (dangling := (corners[:, 2] > len(normals)) | (corners[:, 2] < -per_corner[:, 2])).any():
        corners[dangling, 2] = 0
        left_out.append("normals that its faces name but it lacks (they are computed)")
    corners = _resolve(corners, per_corner[:, :3], (len(positions), len(uv), len(normals)))
    triangles = triangulate(positions[corners[:, 0]], sizes)

    distinct, vertex_of_corner = unique_rows(corners)
    position_index, uv_index, normal_index = corners[distinct].T
    whole = Part(
        vertices=positions[position_index],
        faces=vertex_of_corner[triangles],
        # The index -1, for none, picks an added row of zeros.
        normals=np.vstack([normals, [0, 0, 0]])[normal_index],
        uv=np.vstack([uv, [0, 0]])[uv_index],
        colors=None if colors is None else colors[position_index],
    )
    has_uv = (corners[triangles, 1] >= 0).all(axis=1)
    kinds, face_materials = np.unique(2 * per_corner[triangles[:, 0], 3] + has_uv, return_inverse=True)
    return Obj(
        whole=whole,
        libraries=[without_comment(line) for line in lines["mtllib"].split("\n")[1:]],
        materials=[(names[kind // 2], bool(kind % 2)) for kind in kinds],
        face_materials=face_materials,
        left_out=left_out,
    )


def without_comment(text: str) -> str:
    """Names such as "Material #2" are common, so only a # that stands alone starts a comment after one."""
    return re.split(r"\s#(?:\s|$)", text, maxsplit=1)[0].strip()


def _starts(text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the lines, the words and the numbers start. Slashes part the numbers within a word."""
    chars = np.frombuffer(text.encode("ascii", "replace"), np.uint8)
    gap = chars <= ord(" ")
    divider = gap | (chars == ord("/"))
    return (
        np.flatnonzero(chars == ord("\n")),
        np.flatnonzero(gap[:-1] & ~gap[1:]),
        np.flatnonzero(divider[:-1] & ~divider[1:]),
    )


def _count_within(groups: np.ndarray, items: np.ndarray) -> np.ndarray:
    """How many items each group holds, given where both start."""
    return np.diff(np.searchsorted(items, groups), append=len(items))


def _numbers(keyword: str, text: str, dtype: type, count: int) -> np.ndarray:
    numbers = parse_numbers(text, dtype)
    if numbers is not None and len(numbers) == count:
        return numbers
    raise InputError(f"one of the '{keyword}' lines holds something that is not a number")


def _rows(numbers: np.ndarray, lengths: np.ndarray, width: int, fill: int) -> np.ndarray:
    """Ragged rows, cut or filled to one width."""
    index = (np.cumsum(lengths) - lengths)[:, None] + np.arange(width)
    return np.where(np.arange(width) < lengths[:, None], numbers.take(index, mode="clip"), fill)


def _table(keyword: str, text: str, least: int, width: int, fill: int = 0) -> np.ndarray:
    """The first `width` numbers of each line, with `fill` for those that it lacks."""
    lines, words, _ = _starts(text)
    lengths = _count_within(lines, words)
    if (lengths < least).any():
        raise InputError(f"'{keyword}' line number {lengths.argmin() + 1} has too few numbers")
    return _rows(_numbers(keyword, text, np.float64, len(words)), lengths, width, fill)


def _positions_and_colors(text: str) -> tuple[np.ndarray, np.ndarray | None]:
    table = _table("v", text, 3, 6, fill=-1)
    positions, given = table[:, :3], table[:, 3:]
    if not (finite := np.isfinite(positions).all(axis=1)).all():
        raise InputError(f"vertex {finite.argmin() + 1} holds NaN or infinity")
    colored = ~((given < 0) & np.isfinite(given)).any(axis=1)
    if (filled := fill_missing_colors(given[colored])) is None:
        return positions, None
    colors = np.ones_like(positions)
    colors[colored] = np.minimum(filled / (255 if filled.max() >= 2 else 1), 1)
    return positions, colors


def _corners(text: str) -> tuple[np.ndarray, np.ndarray]:
    """The three indices of every corner as written (0 for none), and each polygon's number of corners."""
    text = text.replace("//", "/0/")
    lines, words, numbers = _starts(text)
    sizes = _count_within(lines, words)
    if sizes.min() < 3:
        raise InputError(f"face {sizes.argmin() + 1} has fewer than three corners")
    checks.check_triangle_count(int((sizes - 2).sum()))
    if not len(numbers):
        raise InputError("one of the 'f' lines holds something that is not a number")
    indices = _numbers("f", text.replace("/", " "), np.int64, len(numbers))
    return _rows(indices, _count_within(words, numbers), 3, 0), sizes


def _resolve(written: np.ndarray, preceding: np.ndarray, totals: tuple[int, int, int]) -> np.ndarray:
    """Indices from 0, with -1 for none. A negative one counts back from the line that it stands on."""
    resolved = np.where(written < 0, preceding + written, written - 1)
    wrong = (resolved >= totals) | (resolved < 0)
    wrong[:, 1:] &= written[:, 1:] != 0
    if wrong.any():
        corner, kind = np.argwhere(wrong)[0]
        raise InputError(
            f"a face has the {INDEXED[kind]} index {written[corner, kind]}, "
            f"which is out of range: the file has {totals[kind]}"
        )
    return resolved

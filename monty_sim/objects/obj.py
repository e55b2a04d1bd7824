"""Wavefront OBJ geometry. trimesh misreads negative indices in files with several blocks, so this reads them."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects import checks
from monty_sim.objects.polygons import triangulate
from monty_sim.objects.topology import number_rows

INDEXED = ("vertex", "texture coordinate", "normal")  # What the numbers in a corner such as 1/2/3 refer to.


@dataclass(frozen=True)
class Obj:
    """An OBJ file's triangles, with one vertex for each combination of position, uv and normal."""

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray  # Zero where the file gives none.
    uv: np.ndarray
    colors: np.ndarray | None
    libraries: list[str]  # What follows each `mtllib`.
    materials: list[tuple[str, bool]]  # Each one's name ("" for none), and whether its faces have uv.
    face_materials: np.ndarray


def decode(content: bytes) -> str:
    """A file's text, with plain line ends and no byte order mark. Bytes that are not UTF-8 survive in paths."""
    if content[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = content.decode("utf-16", "replace")
    else:
        text = content.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_obj(content: bytes) -> Obj:
    checks.check_triangle_count(content.count(b"\nf "))
    lines: dict[str, list[str]] = defaultdict(list)  # By keyword, what follows it.
    v, vt, vn, f = (lines[keyword] for keyword in ("v", "vt", "vn", "f"))
    names = {"": 0}
    material = 0
    context = []  # Per polygon: how many v, vt and vn precede it, and its material.
    for line in re.sub(r"\\ *\n", " ", decode(content).replace("\t", " ")).split("\n"):
        keyword, _, rest = line.lstrip().partition(" ")
        if keyword == "f":
            context.append((len(v), len(vt), len(vn), material))
        elif keyword == "usemtl":
            material = names.setdefault(without_comment(rest), len(names))
        lines[keyword].append(rest)
    if not v or not f:
        raise InputError(f"the mesh is empty: it has {len(v)} vertices and {len(f)} faces")

    positions, colors = _positions_and_colors(v)
    uv, normals = _table("vt", vt, 1, 2), _table("vn", vn, 3, 3)
    corners, sizes = _corners(f)
    per_corner = np.repeat(context, sizes, axis=0)
    corners = _resolve(corners, per_corner[:, :3], (len(v), len(vt), len(vn)))
    triangles = triangulate(positions[corners[:, 0]], sizes)

    vertex_of_corner = number_rows(corners)
    chosen = np.empty((vertex_of_corner.max() + 1, 3), np.int64)
    chosen[vertex_of_corner] = corners
    has_uv = (corners[triangles, 1] >= 0).all(axis=1)
    kinds, face_materials = np.unique(2 * per_corner[triangles[:, 0], 3] + has_uv, return_inverse=True)
    name_of = list(names)
    return Obj(
        vertices=positions[chosen[:, 0]],
        faces=vertex_of_corner[triangles],
        # The index -1, for none, picks an added row of zeros. Exporters write NaN for normals that they lack.
        normals=np.vstack([np.where(np.isfinite(normals).all(axis=1)[:, None], normals, 0), [0, 0, 0]])[
            chosen[:, 2]
        ],
        uv=np.vstack([uv, [0, 0]])[chosen[:, 1]],
        colors=None if colors is None else colors[chosen[:, 0]],
        libraries=[without_comment(line) for line in lines["mtllib"]],
        materials=[(name_of[kind // 2], bool(kind % 2)) for kind in kinds],
        face_materials=face_materials,
    )


def without_comment(text: str) -> str:
    """Names such as "Material #2" are common, so only a # that stands alone starts a comment after one."""
    return re.split(r"\s#(?:\s|$)", text, maxsplit=1)[0].strip()


def _table(keyword: str, lines: list[str], least: int, width: int, fill: float = 0) -> np.ndarray:
    """The first `width` numbers of each line, with `fill` for those that it lacks."""
    rows = [line.partition("#")[0].split()[:width] for line in lines]
    lengths = np.array([len(row) for row in rows], int)
    if (lengths < least).any():
        raise InputError(f"too few numbers in '{keyword} {lines[lengths.argmin()].strip()[:60]}'")
    table = np.full((len(rows), width), fill, np.float64)
    try:
        table[np.arange(width) < lengths[:, None]] = [float(word) for row in rows for word in row]
    except ValueError as error:
        raise InputError(f"a '{keyword}' line is malformed: {str(error)[:100]}") from None
    return table


def _positions_and_colors(lines: list[str]) -> tuple[np.ndarray, np.ndarray | None]:
    table = _table("v", lines, 3, 6, fill=-1)
    if not (finite := np.isfinite(table).all(axis=1)).all():
        raise InputError(f"vertex {finite.argmin() + 1} holds NaN or infinity")
    positions, colors = table[:, :3], table[:, 3:]
    colored = (colors >= 0).all(axis=1)
    if not colored.any():
        return positions, None
    full = 255 if colors[colored].max() >= 2 else 1
    return positions, np.where(colored[:, None], np.minimum(colors / full, 1), 1)


def _corners(lines: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The three indices of every corner as written (0 for none), and each polygon's number of corners."""
    polygons = [line.partition("#")[0].split() for line in lines]
    sizes = np.array([len(polygon) for polygon in polygons])
    if sizes.min() < 3:
        raise InputError(f"face {sizes.argmin() + 1} has fewer than three corners")
    checks.check_triangle_count(int((sizes - 2).sum()))
    distinct: dict[str, int] = {}  # Most corners recur six times, and are parsed once.
    which = [distinct.setdefault(word, len(distinct)) for polygon in polygons for word in polygon]
    try:
        numbers = np.array([int(n or 0) for word in distinct for n in f"{word}//".split("/")[:3]], np.int64)
    except (ValueError, OverflowError) as error:
        raise InputError(f"an 'f' line is malformed: {str(error)[:100]}") from None
    return numbers.reshape(-1, 3)[which], sizes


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

"""The pieces that a file describes, each with one material, and how they are joined into the arguments of a `Mesh`."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.formats.materials import PLAIN, FileMaterial, as_repeating
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.material import GREY, Material
from monty_sim.objects.geometry.normals import unit

WHITE = (1.0, 1.0, 1.0)
UNPAINTED = (1.0, 0.75)  # The greys that exporters give to every vertex of a mesh that nobody painted.


@dataclass(frozen=True)
class Part:
    """Triangles with one material, as a file gives them. An array that the file lacks is None."""

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray | None = None
    uv: np.ndarray | None = None  # v up
    colors: np.ndarray | None = None  # sRGB, from 0 to 1
    material: FileMaterial = PLAIN

    def select(self, vertices: np.ndarray, faces: np.ndarray) -> "Part":
        """A part with these of its vertices, and faces that index the selection."""
        arrays = (None if array is None else array[vertices] for array in (self.normals, self.uv, self.colors))
        normals, uv, colors = arrays
        return Part(self.vertices[vertices], faces, normals, uv, colors, self.material)

    def transformed(self, matrix: np.ndarray) -> "Part":
        """Return the part moved by a 4×4 matrix. Its faces keep their outer side, even if that mirrors them."""
        linear = matrix[:3, :3]
        return replace(
            self,
            vertices=self.vertices @ linear.T + matrix[:3, 3],
            normals=None if self.normals is None else unit(self.normals @ np.linalg.pinv(linear)),
            faces=self.faces if np.linalg.det(linear) > 0 else self.faces[:, ::-1],
        )


def is_painted(colors: np.ndarray | None) -> bool:
    return colors is not None and all(np.abs(colors - grey).max() > 0.005 for grey in UNPAINTED)


def split_by_material(
    whole: Part, materials: list[FileMaterial], face_materials: np.ndarray, path: Path, sources: Sources
) -> list[Part]:
    """The parts of an OBJ or PLY file. A texture shows alone; else painted vertices do; else the material's colour.

    Exporters write all three whether or not they were in use, so their product would be too dark.
    """
    parts, order = [], np.argsort(face_materials, kind="stable")
    indices, starts = np.unique(face_materials[order], return_index=True)
    for index, chosen in zip(indices, np.split(order, starts[1:]), strict=True):
        used, faces = np.unique(whole.faces[chosen].ravel(), return_inverse=True)
        part, material = whole.select(used, faces.reshape(-1, 3)), materials[index]
        if material.texture is not None and is_painted(part.colors):
            sources.leave_out(path, ["vertex colours where it has a texture"])
        if material.texture is not None or (material.color is not None and not is_painted(part.colors)):
            part = replace(part, colors=None, material=material)
        parts.append(part)
    return parts


def concatenate(parts: list[Part]) -> dict[str, Any]:
    """Return the parts' arrays end to end, by name, with defaults for those that a part lacks."""

    def attribute(name: str, default: tuple[float, ...]) -> np.ndarray:
        given = ((getattr(part, name), len(part.vertices)) for part in parts)
        return np.concatenate([np.tile(default, (count, 1)) if array is None else array for array, count in given])

    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    return {
        "vertices": np.concatenate([part.vertices for part in parts]),
        "faces": np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
        "normals": attribute("normals", (0, 0, 0)),
        "uv": attribute("uv", (0, 0)),
        "colors": attribute("colors", WHITE),
    }


def join(parts: list[Part]) -> dict[str, Any]:
    """Return the arguments of a `Mesh`, with a `Material` for each of the file's."""
    if not parts:
        raise InputError("the mesh has no triangles; points and lines cannot be drawn")
    groups: dict[tuple[FileMaterial, bool], list[Part]] = defaultdict(list)
    for part in parts:
        groups[part.material, part.colors is None].append(part)
    merged, drawable = [], []
    for (material, is_bare), group in groups.items():
        arrays, texture = concatenate(group), material.texture
        arrays["normals"] = np.nan_to_num(arrays["normals"], posinf=0, neginf=0)
        if texture is not None:
            checks.floats("texture coordinates", arrays["uv"], (None, 2))
            texture, arrays["uv"], is_exact = as_repeating(texture, material, arrays["uv"])
            if not is_exact:
                raise InputError("a clamped or mirrored texture is sampled too far beyond its edge; make it repeat")
        else:  # They are never read, so NaN does no harm.
            arrays["uv"] = np.nan_to_num(arrays["uv"], posinf=0, neginf=0)
        drawable.append(Material(material.color or (GREY if is_bare and texture is None else WHITE), texture))
        merged.append(Part(**arrays))
    face_materials = np.arange(len(merged)).repeat([len(part.faces) for part in merged])
    return concatenate(merged) | {"materials": drawable, "face_materials": face_materials}

"""Triangle meshes in the one form that the renderer reads."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from monty_sim.errors import InputError
from monty_sim.objects.formats.from_trimesh import mesh_arguments
from monty_sim.objects.geometry import checks
from monty_sim.objects.geometry.material import GREY, Material
from monty_sim.objects.geometry.repair import repair

ARRAYS = ("vertices", "faces", "normals", "uv", "colors", "face_materials")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Mesh:
    """A checked triangle mesh. Every array is private, read-only and C-contiguous.

    The albedo is vertex colour x material colour x texture, or 50% grey where none of them is given.
    The constructor turns faces outwards, gives sheets a back, and computes missing or zero normals.
    The given vertices and faces keep their indices; any copies that this takes follow them.
    """

    vertices: np.ndarray  # (V, 3) float32, metres
    faces: np.ndarray  # (F, 3) int32, counter-clockwise seen from outside
    normals: np.ndarray  # (V, 3) float32, unit length
    uv: np.ndarray  # (V, 2) float32, v up, wrapping
    colors: np.ndarray  # (V, 3) float32, 0 to 1
    materials: tuple[Material, ...]  # at least one
    face_materials: np.ndarray  # (F,) int32, indices into `materials`

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        normals: ArrayLike | None = None,
        uv: ArrayLike | None = None,
        colors: ArrayLike | None = None,
        materials: Iterable[Material] | None = None,
        face_materials: ArrayLike | None = None,
    ) -> None:
        self._store(vertices, faces, normals, uv, colors, materials, face_materials)
        faces, normals, vertex_source, face_source = repair(self.vertices, self.faces, self.normals)
        vertices, uv, colors = (array[vertex_source] for array in (self.vertices, self.uv, self.colors))
        self._store(vertices, faces, normals, uv, colors, self.materials, self.face_materials[face_source])

    @classmethod
    def from_trimesh(cls, source: Any) -> "Mesh":
        """Return one mesh from a `trimesh.Trimesh` or a whole `trimesh.Scene`, with its colours and textures."""
        return cls(**mesh_arguments(source))

    @classmethod
    def prepared(cls, digest: str | None = None, **fields: Any) -> "Mesh":
        """Return a mesh from arrays with outward faces and unit normals. It is checked, but not repaired."""
        mesh = cls.__new__(cls)
        mesh._store(**fields)
        if np.abs(np.linalg.norm(mesh.normals, axis=1) - 1).max() > 1e-4:
            raise InputError("the normals of a prepared mesh must have unit length")
        if digest is not None:
            vars(mesh)["digest"] = digest
        return mesh

    def _changed(self, digest: str | None = None, **fields: Any) -> "Mesh":
        """Return a `prepared` mesh that differs from this one in the given fields."""
        return Mesh.prepared(digest, **{name: getattr(self, name) for name in (*ARRAYS, "materials")} | fields)

    def _store(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        normals: ArrayLike | None = None,
        uv: ArrayLike | None = None,
        colors: ArrayLike | None = None,
        materials: Iterable[Material] | None = None,
        face_materials: ArrayLike | None = None,
    ) -> None:
        """Check every field, fill in the defaults, and keep copies."""
        faces = checks.numbers("faces", faces, (None, 3))
        checks.check_triangle_count(len(faces))
        vertices = checks.floats("vertices", vertices, (None, 3))
        count = len(vertices)
        if materials is None:
            materials = [Material(GREY) if colors is None else Material()]
        materials = tuple(materials) if isinstance(materials, Iterable) else ()
        if not materials or not all(isinstance(material, Material) for material in materials):
            raise InputError("materials must be a sequence of at least one Material")
        if face_materials is None:
            face_materials = np.zeros(len(faces), np.int32)
        vars(self).update(
            vertices=vertices,
            faces=checks.indices("faces", faces, (None, 3), count, "vertices"),
            normals=checks.floats("normals", np.zeros((count, 3)) if normals is None else normals, (count, 3)),
            uv=checks.floats("uv", np.zeros((count, 2)) if uv is None else uv, (count, 2)),
            colors=checks.colors("colors", np.ones((count, 3)) if colors is None else colors, (count, 3)),
            materials=materials,
            face_materials=checks.indices("face_materials", face_materials, (len(faces),), len(materials), "materials"),
        )

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest corner of the box round the faces, (2, 3) float64."""
        is_used = np.bincount(self.faces.ravel(), minlength=len(self.vertices)) > 0
        axes = [axis[is_used] for axis in self.vertices.T]  # Far faster than reducing along the first dimension.
        return checks.read_only_copy(np.transpose([(axis.min(), axis.max()) for axis in axes]), np.float64)

    @cached_property
    def digest(self) -> str:
        """A hash of everything that can be seen, textures included."""
        arrays = [getattr(self, name) for name in ARRAYS]
        for material in self.materials:
            arrays += [
                np.array(material.color),
                np.empty(0) if material.texture is None else material.texture,
            ]
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(repr(array.shape).encode())
            digest.update(array.data)
        return digest.hexdigest()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unpickled arrays are writable, and may be views of a transport's buffers.
        self._store(materials=state["materials"], **{name: state[name] for name in ARRAYS})
        if "digest" in state:
            vars(self)["digest"] = state["digest"]

    def __repr__(self) -> str:
        return f"<Mesh of {len(self.vertices)} vertices and {len(self.faces)} triangles>"

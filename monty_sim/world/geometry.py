"""A mesh laid out as the renderer reads it."""

import weakref
from collections.abc import Iterable

import numpy as np

from monty_kernels.jit.compile import aligned_zeros
from monty_kernels.jit.simd import LANES
from monty_kernels.render.cluster import bound_runs, sort_into_blocks
from monty_kernels.render.scene import MATERIAL, MESH
from monty_sim import threads
from monty_sim.objects import Mesh
from monty_sim.records import Layout

SHARED_FACES = 100_000  # Laying out a larger mesh takes too much memory for every thread to do so at once.

_layouts: weakref.WeakKeyDictionary[Mesh, Layout] = weakref.WeakKeyDictionary()
_by_address: weakref.WeakValueDictionary[int, Layout] = weakref.WeakValueDictionary()


def mesh_address(mesh: Mesh) -> int:
    """The address of the mesh's MESH record, good for as long as the mesh lives."""
    layout = _layouts.get(mesh) or _layouts.setdefault(mesh, _lay_out(mesh))
    return layout.records.ctypes.data


def lay_out_all(meshes: Iterable[Mesh]) -> None:
    """Ahead of `mesh_address`. The first is done on this thread, which compiles, and the other small ones on all."""
    small = []
    for index, mesh in enumerate(each for each in dict.fromkeys(meshes) if each not in _layouts):
        if index and len(mesh.faces) <= SHARED_FACES:
            small.append(mesh)
        else:
            mesh_address(mesh)
    threads.spread(lambda share: [mesh_address(small[i]) for i in share], np.arange(len(small)), least=1, most=1)


def layout_at(address: int) -> Layout:
    return _by_address[address]


def _bounds(corners: np.ndarray, run: int) -> np.ndarray:
    nodes = aligned_zeros((-(-len(corners) // (run * LANES)), 8, LANES))
    nodes[:, 3] = -1  # The radius of padding.
    bound_runs(corners, run, nodes)
    return nodes


def _likeness(corners: np.ndarray) -> np.ndarray:
    """(6, faces): where each lies and which way it faces, so that the two sides of a thin wall get separate blocks."""
    a, b, c = corners.transpose(1, 2, 0)
    normals = np.cross(b - a, c - a, axis=0)
    areas = np.linalg.norm(normals, axis=0) + 1e-30
    return np.ascontiguousarray(np.vstack([(a + b + c) / 3, normals / areas * (3 * np.sqrt(np.median(areas)))]))


def _materials(mesh: Mesh) -> Layout:
    records, textures = np.zeros(len(mesh.materials), MATERIAL), {}
    for row, material in enumerate(mesh.materials):
        records["color"][row] = material.color
        if material.texture is not None:
            records["height"][row], records["width"][row] = material.texture.shape[:2]
            textures[row, "texture"] = material.texture
    return Layout(records, textures)


def _lay_out(mesh: Mesh) -> Layout:
    corners = mesh.vertices[mesh.faces]
    block_count = -(-len(corners) // LANES)
    order = np.zeros(block_count * LANES, np.int32)
    order[: len(corners)] = np.arange(len(corners))
    sort_into_blocks(_likeness(corners), order[: len(corners)])

    lanes = corners[order]
    lanes[len(corners) :] = lanes[len(corners) - 1, 0]  # Padding has no area.
    blocks = aligned_zeros((block_count, 9, LANES))
    blocks[:] = lanes.reshape(block_count, LANES, 9).transpose(0, 2, 1)

    arrays = {name: getattr(mesh, name) for name in ("faces", "face_materials", "normals", "uv", "colors")}
    arrays |= {"blocks": blocks, "order": order, "materials": _materials(mesh)}
    arrays |= {"block_bounds": _bounds(lanes, LANES), "group_bounds": _bounds(lanes, LANES * LANES)}
    counts = {"face_count": len(corners), "vertex_count": len(mesh.vertices), "material_count": len(mesh.materials)}
    whole = {"radius": np.linalg.norm(np.abs(mesh.bounds).max(axis=0)), "has_colors": (mesh.colors != 1).any()}
    layout = Layout.of_one(MESH, arrays, block_count=block_count, **whole, **counts)
    _by_address[layout.records.ctypes.data] = layout
    return layout

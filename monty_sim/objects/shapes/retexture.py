"""One object's shape with another's colours."""

import numpy as np

from monty_sim.objects.mesh import Material, Mesh


def _texture(mesh: Mesh) -> Material | None:
    """The textured material that covers the most faces."""
    order = np.argsort(-np.bincount(mesh.face_materials, minlength=len(mesh.materials)))
    return next((mesh.materials[index] for index in order if mesh.materials[index].texture is not None), None)


def vertex_colors(mesh: Mesh) -> np.ndarray:
    """The albedo at each vertex."""
    colors = mesh.colors.copy()
    for index, material in enumerate(mesh.materials):
        used = np.unique(mesh.faces[mesh.face_materials == index])
        colors[used] = material._tinted(mesh.colors[used], mesh.uv[used])
    return colors


def _in_unit_box(mesh: Mesh) -> np.ndarray:
    return (mesh.vertices - mesh.bounds[0]) / np.maximum(np.ptp(mesh.bounds, axis=0), 1e-12)


def retextured(shape: Mesh, donor: Mesh) -> Mesh:
    """Where both have a texture, the image is swapped. Otherwise the donor is stretched over the shape's bounding
    box, and each vertex takes the colour of the nearest of the donor's.
    """
    from scipy.spatial import KDTree

    material, colors = _texture(donor), None
    if material is None or _texture(shape) is None:
        material, colors = Material(), vertex_colors(donor)[KDTree(_in_unit_box(donor)).query(_in_unit_box(shape))[1]]
    return shape._changed(colors=colors, materials=[material], face_materials=None)

"""The things that stand in the world: meshes, primitives, built-in objects and folders of scans."""

from monty_sim.objects.library import ObjectLibrary
from monty_sim.objects.mesh import Material, Mesh
from monty_sim.objects.shapes.built_in import BUILT_IN
from monty_sim.objects.world_object import WorldObject

__all__ = ["BUILT_IN", "Material", "Mesh", "ObjectLibrary", "WorldObject"]

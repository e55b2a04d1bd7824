"""The things that stand in the world: meshes, primitives, built-in objects and folders of scans."""

from monty_sim.objects.mesh import Material, Mesh

__all__ = ["Material", "Mesh"]

"""Readers of mesh files. Each answers the arguments of a `Mesh`, and warns of what cannot be shown."""

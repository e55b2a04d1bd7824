"""Readers of mesh files. Each returns the arguments of a `Mesh`, and warns of what cannot be shown."""

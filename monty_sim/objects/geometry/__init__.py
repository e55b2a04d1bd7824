"""What a mesh is built from: checked arrays, materials, normals, and the repair of its faces."""

"""Folders of scans: which objects they hold, how each is placed, and the cache of prepared meshes."""

"""Prepared meshes on disk.

An object's entry is an .npz of its arrays and a JSON header. It counts only while this package's source and
the content of every file that was read are unchanged. Textures lie beside it as .npy files, for mapping.
Damage shows in a checksum: the archive has its own, and the header holds those of the textures.
"""

import hashlib
import json
import os
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from monty_kernels.jit.cache import source_hash
from monty_sim.errors import InputError
from monty_sim.objects.formats.sources import Sources
from monty_sim.objects.mesh import ARRAYS, Material, Mesh
from monty_sim.storage import atomic, cache_root

Reader = Callable[[Path, Sources], Mesh]


def load_cached(path: Path, reader: Reader) -> Mesh:
    """What `reader` makes of `path`, from the cache where possible."""
    key = hashlib.sha256(source_hash(Path(__file__).parents[1]).encode() + os.fsencode(path)).hexdigest()
    entry = cache_root() / "meshes" / f"{key[:32]}.npz"
    mesh, messages = _load(entry) or _prepare(entry, path, reader)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return mesh


def _prepare(entry: Path, path: Path, reader: Reader) -> tuple[Mesh, list[str]]:
    sources = Sources()
    try:
        mesh = reader(path, sources)
    except InputError as error:
        raise InputError(f"cannot load {path}: {error}") from None
    with suppress(OSError):  # An unwritable cache only costs time and memory.
        _save(entry, mesh, sources)
    # Reading it back moves the textures out of memory.
    return _load(entry) or (mesh, sources.warnings)


def _checksum(path: Path) -> int:
    """Read in pieces, so that a mapped texture still takes no memory until it is drawn."""
    checksum = 0
    with path.open("rb") as file:
        while piece := file.read(2**18):
            checksum = zlib.crc32(piece, checksum)
    return checksum


def _save(entry: Path, mesh: Mesh, sources: Sources) -> None:
    materials, checksums = [], {}
    for material in mesh.materials:
        name = None
        if material.texture is not None:
            name = f"{hashlib.sha256(material.texture.data).hexdigest()[:32]}-{len(material.texture)}.npy"
            with atomic(entry.with_name(name)) as temporary:
                np.save(temporary, material.texture)
                checksums[name] = _checksum(temporary)
        materials.append((material.color, name))
    header = {
        "files": sources.digests,
        "warnings": sources.warnings,
        "digest": mesh.digest,
        "materials": materials,
        "checksums": checksums,
    }
    with atomic(entry) as temporary:
        np.savez(temporary, header=json.dumps(header).encode(), **{name: getattr(mesh, name) for name in ARRAYS})


def _load(entry: Path) -> tuple[Mesh, list[str]] | None:
    """The entry's mesh and warnings, or None if it is absent, out of date or damaged."""
    # Damage shows as any of a dozen errors from zipfile, json and numpy; the cure is always to read afresh.
    with suppress(Exception), entry.open("rb") as file, np.load(file) as arrays:
        header = json.loads(arrays["header"].item())
        now = Sources()
        for path in header["files"]:
            now.read(Path(path))
        names = header["checksums"]
        if now.digests == header["files"] and all(_checksum(entry.with_name(name)) == names[name] for name in names):
            textures = {name: np.load(entry.with_name(name), mmap_mode="r") for name in names}
            materials = [Material(color, textures.get(name)) for color, name in header["materials"]]
            fields = {name: arrays[name] for name in ARRAYS}
            return Mesh.prepared(header["digest"], materials=materials, **fields), header["warnings"]
    return None

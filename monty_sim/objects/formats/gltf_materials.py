"""The materials of a glTF file. Factors and vertex colours are linear there, and textures are sRGB."""

from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from monty_sim.errors import InputError
from monty_sim.objects.formats.gltf_data import Document, Json
from monty_sim.objects.formats.images import texture_of
from monty_sim.objects.formats.materials import FileMaterial, Wrap, to_linear, to_srgb
from monty_sim.objects.geometry import checks

WRAPS: dict[int, Wrap] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
NEAREST = 9728
TRIMESH_GREY = 0.4  # The factor that trimesh writes beside a texture when it was given no colour.
OTHER_TEXTURES = ("normalTexture", "occlusionTexture", "metallicRoughnessTexture", "specularGlossinessTexture")


class MaterialSpec(NamedTuple):
    """What a material asks of the primitives that use it."""

    factor: np.ndarray  # Linear RGB.
    plain: FileMaterial  # The factor alone.
    textured: FileMaterial | None  # The texture times the factor.
    uv_name: str  # The attribute that holds its coordinates.
    uv_matrix: np.ndarray  # (2, 3): from (u, v, 1) as stored, to coordinates with v up.


class Materials:
    """A document's materials, each read once. Those that show the same texture alike share it."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._shared: dict[tuple, FileMaterial] = {}
        self.read = cache(self._read)

    def _read(self, index: int) -> MaterialSpec:
        factor, info = self._base_color(self._document.item("materials", index))
        plain = FileMaterial(tuple(to_srgb(factor)))
        if info is None:
            return MaterialSpec(factor, plain, None, "", np.eye(2, 3))
        transform = info.get("extensions", {}).get("KHR_texture_transform", {})
        (x, y), (width, height) = transform.get("offset", (0, 0)), transform.get("scale", (1, 1))
        cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
        matrix = np.array([[cos * width, sin * height, x], [sin * width, -cos * height, 1 - y]])
        uv_name = f"TEXCOORD_{transform.get('texCoord', info.get('texCoord', 0))}"
        return MaterialSpec(factor, plain, self._textured(info["index"], factor), uv_name, matrix)

    def _base_color(self, material: Json) -> tuple[np.ndarray, Json | None]:
        """The factor and the texture that give the material its colour. The rest is noted as left out."""
        model, prefix = material.get("pbrMetallicRoughness", {}), "baseColor"
        if (glossy := material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness")) is not None:
            model, prefix = glossy, "diffuse"
        factor, info = model.get(f"{prefix}Factor", (1, 1, 1))[:3], model.get(f"{prefix}Texture")
        left_out = self._document.left_out
        left_out += [name for name in OTHER_TEXTURES if name in material or name in model]
        if (mode := material.get("alphaMode", "OPAQUE")) != "OPAQUE":
            left_out.append(f"transparency (alphaMode {mode})")
        if any(emitted := material.get("emissiveFactor", ())):
            if any(factor):
                left_out.append("emitted light (emissiveFactor)")
            else:  # A scan that is meant to look the same in any light.
                factor, info = emitted, material.get("emissiveTexture")
        is_from_trimesh = "trimesh" in self._document.tree.get("asset", {}).get("generator", "")
        if info is not None and is_from_trimesh and np.allclose(factor, TRIMESH_GREY):
            factor = (1, 1, 1)
        return checks.floats(f"a {prefix}Factor", factor, (3,)).astype(float).clip(0, 1), info

    def _textured(self, index: int, factor: np.ndarray) -> FileMaterial:
        texture = self._document.item("textures", index)
        source = texture.get("extensions", {}).get("EXT_texture_webp", texture).get("source")
        sampler = self._document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
        wrap = WRAPS[sampler.get("wrapS", 10497)], WRAPS[sampler.get("wrapT", 10497)]
        is_sharp = sampler.get("magFilter") == NEAREST
        if (key := (source, wrap, is_sharp, *factor)) not in self._shared:
            self._shared[key] = FileMaterial(None, _tinted(self._image(source), factor), wrap, is_sharp)
        return self._shared[key]

    def _image(self, source: int | None) -> np.ndarray:
        document = self._document
        if source is None or (image := document.item("images", source)).get("mimeType", "").endswith(("ktx2", "basis")):
            raise InputError("a texture has no image, or one that is compressed as Basis or KTX2, which cannot be read")
        uri = image.get("uri", "data:")
        name = f"images[{source}]" if uri.startswith("data:") else unquote(uri)
        content = bytes(document.view(image["bufferView"])) if "bufferView" in image else document.resource(uri)
        if content is None:
            raise InputError(f"it names the texture {name}, which is missing; supply it, or export the mesh without it")
        return texture_of(f"the texture {name}", content)


def _tinted(pixels: np.ndarray, factor: np.ndarray) -> np.ndarray:
    if (factor == 1).all():
        return pixels
    tables = np.rint(255 * to_srgb(factor[:, None] * to_linear(np.arange(256) / 255))).astype(np.uint8)
    return np.stack([table[pixels[..., channel]] for channel, table in enumerate(tables)], axis=-1)

"""The CUDA program as one text. Its structs and constants are written from Python's, so the two cannot drift apart."""

from pathlib import Path

import numpy as np

from monty_kernels.cuda import host, views
from monty_kernels.jit import simd
from monty_kernels.match import features, hypotheses, pairs, sampling, state, voting
from monty_kernels.render import raster, scene

FILES = "block.cu", "shade.cu", "render.cu", "tables.cu", "score.cu", "update.cu", "vote.cu"
THREADS = {"render": 256, "update": 128, "mirror": 256, "vote": 128, "tally": 128}  # In each kernel's blocks.
OPTIONS = "--std=c++17", "--fmad=false"

_STRUCTS = {
    scene: "MESH MATERIAL",
    views: "VIEW RENDERING",
    state: "GRAPH BELIEF",
    host: "PROBE REQUEST REMOTE MATCHING",
}
_CONSTANTS = {
    simd: "LANES QUAD",
    scene: "NEAR NODE BLOCK",
    raster: "LEAST_AREA ROUNDING MOST_SLACK",
    views: "SIDE",
    state: "FEATURES SCORE_ALL ABOVE_NUMBER ABOVE_SHARE ABOVE_MEAN MOST_MODULES",
    features: "SENSED PERIOD SLOPE WEIGHT",
    hypotheses: "WINDOW PLACE ROTATION EVIDENCE FIRST_EVIDENCE BORN TEST HISTORY SCALE ROWS",
    host: "GAINS MORE",
    pairs: "WORST",
    sampling: "DEFINED_VARIANTS UNDEFINED_VARIANTS",
    voting: "NEAREST_VOTES",
}
_TYPES = {"f4": "float", "f8": "double", "i4": "int", "i8": "long long", "b1": "bool"}
_TYPES |= {"u1": "unsigned char", "u8": "unsigned long long"}


def _struct(name: str, dtype: np.dtype) -> str:
    fields = []
    for field in dtype.names or ():
        shape = "".join(f"[{size}]" for size in dtype[field].shape)
        fields.append(f"{_TYPES[dtype[field].base.str[1:]]} {field}{shape};")
    return f'struct {name} {{ {" ".join(fields)} }};\nstatic_assert(sizeof({name}) == {dtype.itemsize}, "");'


def sources() -> dict[str, str]:
    return {name: (Path(__file__).parent / name).read_text(encoding="utf-8") for name in FILES}


def program(matching_rules: np.dtype) -> str:
    lines = [f"constexpr int MOST_THREADS = {max(THREADS.values())};"]
    for module, names in _CONSTANTS.items():
        values = {name: getattr(module, name) for name in names.split()}
        lines += [f"constexpr {type(value).__name__} {name} = {value};" for name, value in values.items()]
    lines.append(_struct("MATCHING_RULES", matching_rules))
    lines += [_struct(name, getattr(module, name)) for module, names in _STRUCTS.items() for name in names.split()]
    lines += [f'#line 1 "{name}"\n{text}' for name, text in sources().items()]
    return "\n".join(lines)

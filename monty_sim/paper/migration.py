"""Reading rows/<run>.json, in which earlier releases kept a run's episodes under a digest of its inputs."""

import hashlib
import json
from pathlib import Path

from monty_sim.config.loading import dump_settings
from monty_sim.config.released import RELEASED
from monty_sim.config.schema import Config
from monty_sim.errors import InputError
from monty_sim.results.tables import Row


def earlier_rows(path: Path, config: Config, mesh_digests: list[str]) -> dict[int, Row]:
    """The file's rows by number, if there is such a file. It must be of these settings and meshes."""
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        stored_key, rows = stored["key"], {row["episode"]: row for row in stored["rows"]}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged; delete it to run its episodes again") from None
    now: Row = dump_settings(config) | {"version": 1, "experiment": "recognition", "folders": None}
    now |= {name: {key: now[name][key] for key in keys} for name, keys in RELEASED.items() if name}
    then = {key: now[key] for key in RELEASED[""]}
    if stored_key != hashlib.sha256(json.dumps([then, mesh_digests]).encode()).hexdigest():
        raise InputError(f"{path} was made with other objects or settings; choose another --out")
    return rows

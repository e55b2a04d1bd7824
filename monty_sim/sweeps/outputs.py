"""A sweep's tables, written from its journal."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monty_sim.results.episode_files import Entry, EpisodeFiles
from monty_sim.results.summary import RunTally
from monty_sim.results.tables import Row
from monty_sim.sweeps.journal import Journal
from monty_sim.sweeps.manifest import Manifest


def _labelled(manifest: Manifest, journal: Journal) -> Iterator[Entry]:
    columns = [setting.columns for setting in manifest.grid.settings]
    for number, entry in journal.entries():
        setting, seed, own_number = manifest.locate(number)
        yield entry.labelled({"episode": number, **columns[setting.index], "seed": seed, "run_episode": own_number})


def episode_rows(manifest: Manifest, journal: Journal) -> Iterator[Row]:
    return (entry.row for entry in _labelled(manifest, journal))


def write_episodes(folder: Path, manifest: Manifest, journal: Journal) -> dict[str, Any]:
    """Write the tables of episodes, and return their summary."""
    tally = RunTally()
    with EpisodeFiles(folder, is_atomic=True) as files:
        for entry in _labelled(manifest, journal):
            tally.add(entry.row)
            files.add(entry, manifest.locate(entry.row["episode"])[0].config.mode)
    return tally.summary() | {"variant": manifest.grid.variants, "stand_ins": manifest.stand_ins}

"""A sweep's tables, written from its journal."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monty_sim.results.summary import RunTally
from monty_sim.results.tables import Row, write_table
from monty_sim.storage import atomic
from monty_sim.sweeps.journal import Entry, Journal
from monty_sim.sweeps.manifest import Manifest


def _labelled(manifest: Manifest, journal: Journal) -> Iterator[tuple[Row, Entry]]:
    columns = [setting.columns for setting in manifest.grid.settings]
    for number, entry in journal.entries():
        setting, seed, own_number = manifest.locate(number)
        yield {"episode": number, **columns[setting.index], "seed": seed, "run_episode": own_number}, entry


def episode_rows(manifest: Manifest, journal: Journal) -> Iterator[Row]:
    return (labels | entry.row | labels for labels, entry in _labelled(manifest, journal))


def write_episodes(folder: Path, manifest: Manifest, journal: Journal) -> dict[str, Any]:
    """Write the tables of episodes, and return their summary."""
    tally = RunTally()

    def tallied() -> Iterator[Row]:
        for row in episode_rows(manifest, journal):
            tally.add(row)
            yield row

    def monty_rows(*modes: str) -> Iterator[Row]:
        if any(setting.config.mode in modes for setting in manifest.grid.settings):
            for labels, entry in _labelled(manifest, journal):
                if manifest.locate(labels["episode"])[0].config.mode in modes:
                    yield from (row | labels for row in entry.eval_stats)

    write_table(folder / "episodes.csv", tallied())
    write_table(folder / "eval_stats.csv", monty_rows("train", "eval"))
    write_table(folder / "train_stats.csv", monty_rows("train"))
    if tally.failed and any(entry.traceback for _, entry in journal.entries()):
        with atomic(folder / "tracebacks.txt") as temporary, temporary.open("w", encoding="utf-8") as file:
            file.writelines(f"Episode {n}\n{entry.traceback}\n" for n, entry in journal.entries() if entry.traceback)
    return tally.summary() | {"variant": manifest.grid.variants, "stand_ins": manifest.stand_ins}

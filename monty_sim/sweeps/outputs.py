"""A sweep's tables, written from its journal."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from monty_sim.results.summary import RunTally
from monty_sim.results.tables import Row, Table
from monty_sim.storage import atomic
from monty_sim.sweeps.comparison import compare
from monty_sim.sweeps.journal import Entry, Journal
from monty_sim.sweeps.manifest import Manifest


def _labelled(manifest: Manifest, journal: Journal) -> Iterator[tuple[Row, Entry]]:
    columns = [setting.columns for setting in manifest.grid.settings]
    for number, entry in journal.entries():
        setting, seed, own_number = manifest.locate(number)
        yield {"episode": number, **columns[setting.index], "seed": seed, "run_episode": own_number}, entry


def episode_rows(manifest: Manifest, journal: Journal) -> Iterator[Row]:
    return (labels | entry.row | labels for labels, entry in _labelled(manifest, journal))


def _write_table(path: Path, rows: Iterable[Row]) -> None:
    if (first := next(rest := iter(rows), None)) is not None:
        with atomic(path) as temporary, closing(Table(temporary)) as table:
            table.add(first)
            for row in rest:
                table.add(row)


def write_outputs(folder: Path, manifest: Manifest, journal: Journal, timings: dict[str, float]) -> dict[str, Any]:
    """Write the tables, and return the summary."""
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

    _write_table(folder / "episodes.csv", tallied())
    _write_table(folder / "eval_stats.csv", monty_rows("train", "eval"))
    _write_table(folder / "train_stats.csv", monty_rows("train"))
    _write_table(folder / "comparison.csv", comparison := list(compare(manifest, episode_rows(manifest, journal))))
    if tally.failed and any(entry.traceback for _, entry in journal.entries()):
        with atomic(folder / "tracebacks.txt") as temporary, temporary.open("w", encoding="utf-8") as file:
            file.writelines(f"Episode {n}\n{entry.traceback}\n" for n, entry in journal.entries() if entry.traceback)
    summary = tally.summary() | {"variant": manifest.grid.variants} | timings
    return summary | {"stand_ins": manifest.stand_ins, "comparison": comparison}

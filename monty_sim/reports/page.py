"""Filling page.html. Jinja escapes everything that is put in."""

import base64
import html
import io
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from monty_sim import charts
from monty_sim.errors import InputError
from monty_sim.pictures.episodes import Replay, path_pictures
from monty_sim.pictures.hypotheses import hypotheses_picture
from monty_sim.planning.setup import Progress
from monty_sim.reports.replay import replay
from monty_sim.reports.stored import StoredRun
from monty_sim.results.recorder import Results
from monty_sim.results.summary import CORRECT, RunTally, is_survey
from monty_sim.results.tables import Row
from monty_sim.storage import write_text
from monty_sim.sweeps.comparison import FIGURES, SURVEY_FIGURES, Comparison

MOST_LISTED = 200  # Failed or wrong episodes.
MOST_PLOTTED = 60  # Settings.
REPLAYED = 3  # Episodes of each run, unless some are chosen.
SIDE = 192  # Pixels of a view.
SCENE_SIDE = 640
MARK = '<meta name="generator" content="monty-sim">'

RunSource = Results | str | os.PathLike


@dataclass(frozen=True)
class Report:
    """A page that `report` wrote: its `path`, and its `html`. A notebook shows it inline."""

    path: Path
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        """The frame keeps the page's styles and script apart from the notebook's, and the base its links within it."""
        page = html.escape(self.html.replace("<head>", '<head><base href="about:srcdoc">', 1))
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width: 100%; height: 700px"></iframe>'


def _uri(image: Image.Image, kind: str = "png") -> str:
    image.save(buffer := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _prediction(row: Row) -> str:
    """The confusion matrix's column for an episode."""
    if row["primary_performance"] in CORRECT:
        return row["object"]
    is_confused = str(row["primary_performance"]).startswith("confused")
    return row["most_likely_object"] if is_confused else f"({row['primary_performance'] or 'failed'})"


def _has_mistakes(row: Row) -> bool:
    if is_survey(row):
        return bool(row["missed"]) or row["names_given"] != row["found"]
    return row.get("primary_performance", "correct") not in CORRECT


def _tables(run: StoredRun) -> dict[str, Any]:
    """One pass over the rows, which a sweep may have millions of."""
    total, by_object, confusion = RunTally(), defaultdict[str, RunTally](RunTally), Counter[tuple[str, str]]()
    trouble, troubles, first = list[Row](), 0, None
    for row in run.rows():
        total.add(row)
        first = first or (row if row["status"] == "ok" else None)
        if not is_survey(row):
            by_object[row["object"]].add(row)
        if "primary_performance" in row and not is_survey(row):
            confusion[row["object"], _prediction(row)] += 1
        if row["status"] != "ok" or _has_mistakes(row):
            troubles += 1
            trouble += [row] * (troubles <= MOST_LISTED)
    answers = list(by_object) + sorted({answer for _, answer in confusion} - set(by_object))
    objects = {name: tally.summary() for name, tally in by_object.items()}
    tables = {"summary": total.summary(), "objects": objects, "answers": answers, "confusion": confusion}
    return tables | {"trouble": trouble, "troubles": troubles, "first": first}


def _comparison(run: StoredRun) -> dict[str, Any]:
    if run.manifest is None:
        return {}
    comparison, labels, plots = Comparison(run.manifest, run.rows()), run.manifest.grid.labels, []
    for ending, note in {"": "", "_difference": ",\nless the baseline's"}.items():
        if rows := comparison.having(ending)[:MOST_PLOTTED]:
            titles = {key + ending: title + note for key, title in comparison.titles.items()}
            plots.append(_uri(charts.intervals_picture(rows, [labels[row["setting"]] for row in rows], titles)))
    errors = [f"Cannot compare: {error}" for error in comparison.errors.values()]
    return {"plots": plots, "comparison": comparison.table(), "seeds": comparison.rows[0]["seeds"], "errors": errors}


def _shown(found: Replay) -> dict[str, Any]:
    strip = np.vstack([np.hstack(frame.views) for frame in found.frames])
    answers = found.episode.data.get("answers")
    path = np.hstack(path_pictures(found, SIDE + 64 if answers is None else SCENE_SIDE))
    has_hypotheses = any(each.total for frame in found.frames for each in frame.hypotheses)
    panels = np.vstack([hypotheses_picture(each.hypotheses, SIDE) for each in found.frames])
    return {
        "number": found.number,
        "row": found.episode.row,
        "module": found.module,
        "answers": answers,
        "steps": [frame.step for frame in found.frames],
        "views": _uri(Image.fromarray(strip), "jpeg"),
        "hypotheses": _uri(Image.fromarray(panels).quantize(64)) if has_hypotheses else None,
        "path": _uri(Image.fromarray(path)),
        "evidence": any(found.evidence) and _uri(charts.evidence_picture(found.evidence, found.episode.object)),
    }


def _replays(
    run: StoredRun, tables: dict[str, Any], chosen: Sequence[int], progress: Progress | None
) -> dict[str, Any]:
    """The tables are still of use where an episode cannot be run again."""
    wrong = [row for row in tables["trouble"] if row["status"] == "ok"][:REPLAYED]
    replays, reasons = [], defaultdict[str, list[str]](list)
    for row in [run.row(number) for number in chosen] or wrong or filter(None, [tables["first"]]):
        try:
            replays.append(_shown(replay(run, row["episode"], SIDE, progress, row)))
        except InputError as error:
            reasons[str(error)].append(str(row["episode"]))
    left_out = [f"No replay of episode {' or '.join(numbers)}: {reason}." for reason, numbers in reasons.items()]
    return {"replays": replays, "left_out": left_out}


def _section(run: StoredRun, episodes: Sequence[int], progress: Progress | None) -> dict[str, Any]:
    section: Row = {"name": run.name, "variant": run.variant} | _tables(run) | _comparison(run)
    section["notices"] = run.notices(section["summary"]) + section.pop("errors", [])
    section |= _replays(run, section, episodes, progress)
    for notice in section["notices"] + section["left_out"]:
        warnings.warn(f"{run.folder}: {notice}", stacklevel=1)
    return section


def _folder(source: RunSource) -> Path:
    folder = source.folder if isinstance(source, Results) else source
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"a report needs the folder of a run or a sweep, not {folder!r:.40}; give that its `out`")
    return Path(folder).expanduser()


def report(
    runs: RunSource | Sequence[RunSource],
    *,
    out: str | os.PathLike | None = None,
    episodes: Iterable[int] | None = None,
    folders: Sequence[str | os.PathLike] | None = None,
    model: str | os.PathLike | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Write one self-contained HTML page about a run or a sweep, or a list of them, given as results or as folders.

    `out` is by default report.html in the first folder; `overwrite` lets it replace a file that is no report.
    The `episodes` are replayed, by default the first wrong ones, which runs any code that their config names.
    `folders` and `model` say where the objects and the model are, if they have moved.
    """
    sources: Any = runs if runs and isinstance(runs, list | tuple) else [runs]
    stored = [StoredRun(_folder(each), folders, model) for each in sources]
    path = Path(out or stored[0].folder).expanduser()
    path = path / "report.html" if path.is_dir() else path
    if path.exists() and not overwrite and MARK.encode() not in path.read_bytes()[:1000]:
        raise InputError(f"{path} exists and is no report; choose another --out, or pass --overwrite")
    chosen = [] if episodes is None else list(episodes)
    sections = [_section(run, chosen, progress) for run in stored]
    if len({run.name for run in stored}) < len(stored):
        sections = [section | {"name": str(run.folder)} for section, run in zip(sections, stored, strict=True)]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("monty_sim", "reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    figures = {"titles": FIGURES, "survey_titles": SURVEY_FIGURES}
    write_text(path, page := templates.get_template("page.html").render(runs=sections, side=SIDE, **figures))
    return Report(path, page)

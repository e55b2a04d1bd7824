"""Filling page.html. Jinja escapes everything that is put in."""

import base64
import io
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from monty_sim import charts
from monty_sim.errors import InputError
from monty_sim.pictures import animations
from monty_sim.pictures.hypotheses import hypotheses_picture
from monty_sim.pictures.replays import Replay
from monty_sim.planning.setup import Progress
from monty_sim.reports.replay import replay
from monty_sim.reports.stored import StoredRun
from monty_sim.results.summary import CORRECT, RunTally
from monty_sim.results.tables import Row
from monty_sim.storage import write_text
from monty_sim.sweeps.comparison import FIGURES, compare, labels, worded

MOST_LISTED = 200  # Failed or wrong episodes.
MOST_PLOTTED = 60  # Settings.
REPLAYED = 3  # Episodes of each run, unless some are chosen.
SIDE = 192  # Pixels of a view.
MARK = '<meta name="generator" content="monty-sim">'


def _uri(image: Image.Image, kind: str = "png") -> str:
    image.save(buffer := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _answer(row: Row) -> str:
    """The confusion matrix's column for an episode."""
    if row["primary_performance"] in CORRECT:
        return row["object"]
    is_confused = str(row["primary_performance"]).startswith("confused")
    return row["most_likely_object"] if is_confused else f"({row['primary_performance'] or 'failed'})"


def _tables(run: StoredRun) -> dict[str, Any]:
    """One pass over the rows, which a sweep may have millions of."""
    total, by_object, confusion = RunTally(), defaultdict[str, RunTally](RunTally), Counter[tuple[str, str]]()
    trouble, troubles, first = list[Row](), 0, None
    for row in run.rows():
        total.add(row)
        by_object[row["object"]].add(row)
        first = first or (row if row["status"] == "ok" else None)
        if "primary_performance" in row:
            confusion[row["object"], _answer(row)] += 1
        if row["status"] != "ok" or row.get("primary_performance", "correct") not in CORRECT:
            troubles += 1
            trouble += [row] * (troubles <= MOST_LISTED)
    answers = list(by_object) + sorted({answer for _, answer in confusion} - set(by_object))
    objects = {name: tally.summary() for name, tally in by_object.items()}
    tables = {"name": run.name, "variant": run.variant, "summary": total.summary(), "objects": objects}
    return tables | {
        "answers": answers,
        "confusion": confusion,
        "trouble": trouble,
        "troubles": troubles,
        "first": first,
    }


def _comparison(run: StoredRun) -> dict[str, Any]:
    if run.manifest is None:
        return {}
    names, rows = labels(run.manifest), list(compare(run.manifest, run.rows()))
    if not (rows := [row for row in rows if row["correct_percent"] is not None]):
        return {}
    shown = rows[:MOST_PLOTTED]
    keys = [FIGURES, {f"{key}_difference": f"{title},\nless the baseline's" for key, title in FIGURES.items()}]
    keys = keys[: 1 + any(row["correct_percent_difference"] is not None for row in shown)]
    plots = [_uri(charts.intervals_picture(shown, [names[row["setting"]] for row in shown], each)) for each in keys]
    cells = [
        [names[row["setting"]], *(worded(row, key + end) for key in FIGURES for end in ("", "_difference"))]
        for row in rows
    ]
    return {"plots": plots, "comparison": cells, "seeds": rows[0]["seeds"]}


def _shown(found: Replay) -> dict[str, Any]:
    strip = np.vstack([np.hstack(frame.views) for frame in found.frames])
    path = np.hstack(animations.path_pictures(found, SIDE + 64))
    has_evidence = any(found.evidence)
    has_hypotheses = any(each.total for frame in found.frames for each in frame.contenders)
    hypotheses = np.vstack([hypotheses_picture(frame, SIDE) for frame in found.frames]) if has_hypotheses else None
    return {
        "number": found.number,
        "row": found.episode.row,
        "module": found.module,
        "steps": [frame.step for frame in found.frames],
        "views": _uri(Image.fromarray(strip), "jpeg"),
        "hypotheses": None if hypotheses is None else _uri(Image.fromarray(hypotheses).quantize(64)),
        "path": _uri(Image.fromarray(path)),
        "evidence": _uri(charts.evidence_picture(found.evidence, found.episode.object)) if has_evidence else None,
    }


def _replays(
    run: StoredRun, tables: dict[str, Any], chosen: Sequence[int] | None, progress: Progress
) -> dict[str, Any]:
    """The tables are still of use where an episode cannot be run again."""
    wrong = [row for row in tables["trouble"] if row["status"] == "ok"][:REPLAYED]
    replays, reasons = [], defaultdict[str, list[str]](list)
    for row in [run.row(number) for number in chosen or ()] or wrong or filter(None, [tables["first"]]):
        try:
            replays.append(_shown(replay(run, row["episode"], SIDE, progress, row)))
        except InputError as error:
            reasons[str(error)].append(str(row["episode"]))
    left_out = [f"No replay of episode {' or '.join(numbers)}: {reason}." for reason, numbers in reasons.items()]
    for notice in left_out:
        warnings.warn(f"{run.folder}: {notice}", stacklevel=1)
    return {"replays": replays, "left_out": left_out}


def write_report(
    runs: Sequence[StoredRun], out: Path, chosen: Sequence[int] | None, overwrite: bool, progress: Progress
) -> Path:
    out = out / "report.html" if out.is_dir() else out
    if out.exists() and not overwrite and MARK.encode() not in out.read_bytes()[:1000]:
        raise InputError(f"{out} exists and is no report; choose another --out, or pass --overwrite")
    sections = []
    for run in runs:
        tables = _tables(run)
        tables["notices"] = run.notices(tables["summary"])
        for notice in tables["notices"]:
            warnings.warn(f"{run.folder}: {notice}", stacklevel=1)
        sections.append(tables | _comparison(run) | _replays(run, tables, chosen, progress))
    if len({run.name for run in runs}) < len(runs):
        sections = [section | {"name": str(run.folder)} for section, run in zip(sections, runs, strict=True)]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("monty_sim", "reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    write_text(out, templates.get_template("page.html").render(runs=sections, side=SIDE, titles=FIGURES))
    return out

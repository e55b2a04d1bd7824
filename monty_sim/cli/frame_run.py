"""Recognising frame after frame, and printing and storing what is found. No frame outlives its turn."""

import csv
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from monty_sim.cli import common
from monty_sim.cli.candidates import Candidates
from monty_sim.cli.image_pair import ImagePair
from monty_sim.errors import InputError
from monty_sim.experiments.base import timing_compilation
from monty_sim.frames import recognition
from monty_sim.frames.accuracy import TURNED_BY, Scorer
from monty_sim.frames.agreement import check_agreement
from monty_sim.frames.bop import DataSet, StoredFrame
from monty_sim.frames.frame import Frame
from monty_sim.frames.image_files import MILLIMETRE, naming
from monty_sim.frames.recognition import Recognition
from monty_sim.pictures import poses, views
from monty_sim.results.folder import locked, place_to_write, publish, refuse_results
from monty_sim.results.tables import Table
from monty_sim.world.values import number

VERSION = 1
BOP_COLUMNS = ("scene_id", "im_id", "obj_id", "score", "R", "t", "time")
POSE_COLUMNS = ("x", "y", "z", *(f"r{row}{column}" for row in "123" for column in "123"))
_FIGURES = {
    "correct_percent": "Accuracy: {:.1f}% named correctly",
    "add_s_auc": "ADD-S AUC: {:.1f}",
    "found_percent": "Found within 2 cm: {:.1f}% of the instances",
    "right_answers_percent": "Right: {:.1f}% of the answers",
    "median_rotation_error": "Median rotation error: {:.1f} degrees, up to symmetry",
    "turned_percent": f"Turned by over {TURNED_BY} degrees: {{:.1f}}% of those found",
    "mssd_recall_percent": "Average recall by MSSD: {:.1f}%",
    "mspd_recall_percent": "Average recall by MSPD: {:.1f}%",
}


def check_images(sources: DataSet | list[ImagePair]) -> None:
    """Before anything is learned or written, make sure that some frame can be read."""
    first = None
    for stored in sources:
        try:
            stored.read()
            return
        except InputError as error:
            first = first or str(error)
    raise InputError(first)


def check_units(data: DataSet, candidates: Candidates) -> None:
    """Compare the first frame of each scene that has truth and can be read with that truth."""
    checked = set()
    for stored in data:
        if stored.truth and stored.scene not in checked:
            try:
                frame, masks = stored.read()
            except InputError:  # It is reported in its turn.
                continue
            checked.add(stored.scene)
            shown = [(true, masks[i] if masks else None) for i, true in enumerate(stored.truth)]
            with naming(f"scene {stored.scene}, frame {stored.number}"):
                check_agreement(frame, [each for each in shown if each[0].object in candidates], candidates.points_of)


def _nothing(mask: np.ndarray) -> Recognition:
    return Recognition(None, None, None, 0.0, mask)


def _described(found: Recognition) -> str:
    if found.position is None:
        return "nothing in memory fits"
    x, y, z = found.position
    return f"{found.object:24} at ({x:6.3f}, {y:6.3f}, {z:6.3f}) m, evidence {found.evidence:.2f}"


class FrameRun:
    """One use of `monty-sim recognise`: its frames, its candidates and its running totals."""

    def __init__(
        self,
        sources: DataSet | list[ImagePair],
        candidates: Candidates,
        min_evidence: float | None,
        pictures: int | None,
    ) -> None:
        self._least = recognition.MIN_EVIDENCE if min_evidence is None else number("--min-evidence", min_evidence)
        self._sources, self._candidates, self._pictures = sources, candidates, pictures
        self._data = sources if isinstance(sources, DataSet) else None
        self._uses_masks = sources.uses_masks if isinstance(sources, DataSet) else sources[0].read()[1] is not None
        self._scorer = Scorer(candidates.points_of, candidates.symmetries_of, candidates.diameters)
        self._counts, self._seconds = Counter[str](), 0.0
        self._first_error: str | None = None
        self._tables: dict[str, Table] = {}

    def write(self, out: Path, overwrite: bool, inputs: list[Path]) -> None:
        with locked(out) as folder:
            if not overwrite:
                refuse_results(folder)
            with common.progress_bar() as progress:
                self._candidates.prepare(progress)
            self._place, self._ids = place_to_write(folder, inputs + self._candidates.inputs), self._candidates.ids()
            if self._candidates.is_learned:
                self._candidates.memory.save(self._place)
            bop_file = self._place / "bop-results.csv"
            with ExitStack() as self._files, bop_file.open("w", newline="", encoding="utf-8") as file:
                self._bop = csv.writer(file, lineterminator="\n")
                self._bop.writerow(BOP_COLUMNS)
                for stored in self._sources:
                    self._take(stored)
            if self._data:
                shutil.copyfile(bop_file, self._place / self._data.results_name())
            summary = self._summary()
            publish(folder, self._place, summary, is_void=summary["failed_frames"] == summary["frames"])
        _print_summary(summary)
        print(f"Results are in {folder}" + (f"; BOP's toolkit reads {summary['bop_file']}" if self._data else ""))

    def _add(self, table: str, stored: StoredFrame, row: dict[str, Any]) -> None:
        if table not in self._tables:
            self._tables[table] = self._files.enter_context(closing(Table(self._place / table)))
        self._tables[table].add({"scene": stored.scene, "frame": stored.number} | row)

    def _recognise(self, frame: Frame, masks: list[np.ndarray] | None) -> list[Recognition]:
        """A mask that holds no depth, as that of a hidden object, gets no object."""
        recognise = partial(recognition.recognise, frame, self._candidates.memory, min_evidence=self._least)
        if masks is None:
            return recognise()
        usable = {index: mask for index, mask in enumerate(masks) if frame.depth[mask].any()}
        answers = recognise(list(usable.values())) if usable else []
        by_index = dict(zip(usable, answers, strict=True))
        return [by_index.get(index) or _nothing(mask) for index, mask in enumerate(masks)]

    def _take(self, stored: StoredFrame) -> None:
        title = f"Scene {stored.scene}, frame {stored.number}" if self._data else str(stored.colour)
        self._counts["frames"] += 1
        try:
            frame, masks = stored.read()
        except InputError as error:
            self._counts["failed_frames"] += 1
            self._first_error = self._first_error or str(error)
            print(f"{title} failed: {error}")
            self._score(stored, [_nothing(np.zeros((0, 0), bool)) for _ in stored.masks or ()], None)
            return
        with timing_compilation() as compiling:
            start = time.perf_counter()
            answers = self._recognise(frame, masks)
            seconds = max(time.perf_counter() - start - sum(compiling), 0.0)
        self._seconds += seconds
        print(f"{title}, median depth {np.median(frame.depth[frame.depth > 0]):.2f} m:")
        origins = stored.origins() if isinstance(stored, ImagePair) else []
        self._store(stored, answers, seconds, origins)
        lines = self._score(stored, answers, frame)
        for index, (origin, label) in enumerate(origins):
            lines[index] = f"{origin}{f', label {label}' if label else ''}: {lines[index]}"
        print("\n".join(f"  {line}" for line in lines or ["nothing found"]), flush=True)
        if self._pictures is None or self._counts["pictures"] < self._pictures:
            self._counts["pictures"] += 1
            path = self._place / "pose-pictures" / f"{stored.scene:06d}_{stored.number:06d}.png"
            views.save([poses.poses_picture(frame, answers, self._candidates.memory)], path, overwrite=True)

    def _store(
        self, stored: StoredFrame, answers: Sequence[Recognition], seconds: float, origins: list[tuple[str, str | None]]
    ) -> None:
        for index, found in enumerate(answers):
            pose: list[Any] = [None] * len(POSE_COLUMNS)
            if found.object is not None and found.rotation is not None and found.position is not None:
                self._counts["answers"] += 1
                pose = [*found.position.tolist(), *found.rotation.ravel().tolist()]
                ids = stored.scene, stored.number, self._ids[found.object]
                parts = found.rotation, found.position / MILLIMETRE
                cells = [" ".join(f"{x:.9g}" for x in part.flat) for part in parts]
                self._bop.writerow([*ids, found.evidence, *cells, seconds])
            row = {"answer": index, "object": found.object, "evidence": found.evidence, "pixels": int(found.mask.sum())}
            origin, label = origins[index] if origins else (None, None)
            row |= dict(zip(POSE_COLUMNS, pose, strict=True))
            self._add("recognitions.csv", stored, row | {"mask": origin, "label": label})

    def _score(self, stored: StoredFrame, answers: Sequence[Recognition], frame: Frame | None) -> list[str]:
        """Return the lines to print."""
        lines = [_described(found) for found in answers]
        if stored.truth is None:
            return lines
        self._counts["scored_frames"] += 1
        add = self._scorer.add_masked if self._uses_masks else self._scorer.add_searched
        grades = add(stored.truth, answers, frame, stored.targets)
        for index, (true, grade) in enumerate(zip(stored.truth, grades, strict=True)):
            row = {"instance": index, "object": true.object, "visible": true.visible, "result": grade.answer}
            row |= {key: getattr(grade, key) for key in ("add_s", "rotation_error", "mssd", "mspd")}
            self._add("true-instances.csv", stored, row | {"scored": grade.is_scored})
            if not self._uses_masks:
                lines += [f"missed {true.object}"] * (grade.add_s is None and grade.is_scored)
            elif grade.add_s is None:
                lines[index] += f"; {'missed' if grade.answer is None else 'it is'} {true.object}"
            else:
                lines[index] += f"; ADD-S {grade.add_s * 1000:.1f} mm, turned by {grade.rotation_error:.0f} degrees"
        return lines

    def _summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"version": VERSION, "masks": self._uses_masks, "min_evidence": self._least}
        summary |= {key: self._counts[key] for key in ("frames", "failed_frames", "answers")}
        summary |= {"first_error": self._first_error, "seconds": self._seconds}
        if data := self._data:
            summary |= {"true_masks": data.uses_masks, "sensor": data.sensor, "bop_file": data.results_name()}
            if data.targets is not None:
                summary |= {"targets": str(data.targets_file), "listed_frames": len(data.targets)}
        if self._counts["scored_frames"]:
            summary["symmetries_from"] = self._candidates.symmetries_from()
            summary |= self._scorer.summary(self._uses_masks) | {"add_s_over": self._candidates.scored_on()}
        return summary | {"object_ids": self._ids}


def _print_summary(summary: dict[str, Any]) -> None:
    masks = (
        "with the true masks" if summary.get("true_masks") else "with masks" if summary["masks"] else "without masks"
    )
    how = f"among {len(summary['object_ids'])} objects, {masks}"
    print("{frames} frames, {failed_frames} failed; {answers} answers in {seconds:.2f} s, ".format(**summary) + how)
    if "targets" in summary:
        print("These are {frames} of the {listed_frames} frames that {targets} lists".format(**summary))
    if "instances" in summary:
        reasons = {"hidden_instances": "under 10% visible", "unlisted_instances": "that are not targets"}
        left_out = " and ".join(f"{summary[key]} {reason}" for key, reason in reasons.items() if summary.get(key))
        print(f"{summary['instances']} true instances" + f", leaving out {left_out}" * bool(left_out))
        if summary["true_masks"]:
            print("The true masks told where each one is; --no-masks scores a search")
        for key, line in _FIGURES.items():
            if summary.get(key) is not None:
                print(line.format(summary[key]))
        words = {"mesh": "the mesh's vertices", "graph": "the graph's nodes"}
        for kind, count in Counter(summary["add_s_over"].values()).items():
            print(f"ADD-S is taken over {words[kind]} for {count} objects")
        for source, count in Counter(summary["symmetries_from"].values()).items():
            origin = f"come from the {source}" if source else "are unknown, and taken to be none,"
            print(f"Symmetries {origin} for {count} objects")

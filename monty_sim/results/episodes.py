"""Reading an episodes.csv that may have been through a spreadsheet."""

from collections.abc import Iterator
from pathlib import Path

from monty_sim.errors import InputError
from monty_sim.results.summary import SURVEY_COUNTS
from monty_sim.results.tables import Row, read_table

_COLUMNS = ("episode", "epoch", "object", "status", "error", "monty_step")
_RECOGNITION_COLUMNS = (
    *("primary_performance", "stepwise_performance", "most_likely_object", "monty_matching_step", "rotation_error"),
)
_WHOLE = ("episode", "epoch", "monty_step", "monty_matching_step", *SURVEY_COUNTS)
_REAL = ("rotation_error", "true_rotation_error", "position_error", "highest_evidence", "mean_objects_per_graph")


def _check_columns(path: Path, row: Row) -> None:
    for mark, name in {";": "semicolons", "\t": "tabs", "|": "bars"}.items():
        if "episode" not in row and any(mark in column for column in row):
            raise InputError(f"{path} has {name} between its columns; save it with commas, and with decimal points")
    wanted = _COLUMNS + _RECOGNITION_COLUMNS * ("primary_performance" in row or "stepwise_performance" in row)
    if missing := [column for column in wanted if column not in row]:
        raise InputError(f"{path} has no column {missing[0]!r} in its first line, which must name the columns")


def _problem(row: Row) -> str | None:
    for column in (*_WHOLE, *_REAL, "scale_error_percent"):
        value = row.get(column)
        if value is None and column not in ("episode", "epoch"):
            continue
        if type(value) not in (int, float):
            hint = "; save it with decimal points, and no commas in numbers" * ("," in str(value))
            return f"{column} is {value or ''!r}, which is not a number{hint}"
        if column in _WHOLE and row[column] % 1:
            return f"{column} is {value}, which is not a whole number"
    if str(row["status"]).strip().lower() in {"ok", "failed", "none"} - {row["status"]}:  # A hook may set others.
        return f"status is {row['status'] or ''!r}, and should be ok or failed"
    return "the object is missing" if row["object"] is None else None


def read_episodes(path: Path, may_be_cut: bool = False) -> Iterator[Row]:
    """The rows, or an error that names the first cell that cannot be what a run wrote."""
    for number, row in enumerate(read_table(path, may_be_cut), 1):
        if number == 1:
            _check_columns(path, row)
        if problem := _problem(row):
            raise InputError(f"{path}, row {number} below the header: {problem}")
        yield row | {column: int(row[column]) for column in _WHOLE if row.get(column) is not None}

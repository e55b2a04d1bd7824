"""Tables, as CSV files and as HTML, in which users' text stays text."""

import csv
import html
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from monty_sim.errors import InputError
from monty_sim.storage import atomic

Row = dict[str, Any]

_FORMULA_STARTS = frozenset("=+-@\t\r'")
_TEXT_COLUMNS = {"object", "result", "most_likely_object", "stepwise_target_object", "error", "preset"}
_TEXT_COLUMNS |= {"true_object", "missed"}


def _cells(values: Iterable[Any]) -> list[Any]:
    """Spreadsheets run text that begins like a formula, unless an apostrophe comes first."""
    return [
        f"'{each}" if isinstance(each, str) and each.lstrip(" ")[:1] in _FORMULA_STARTS else each for each in values
    ]


def _value(column: str, cell: str) -> Any:
    if not cell or cell.startswith("'") or column in _TEXT_COLUMNS:
        return cell.removeprefix("'") or None
    for kind in (int, float):
        try:
            return kind(cell)
        except ValueError:
            continue
    return {"True": True, "False": False}.get(cell, cell)


class Table:
    """A CSV file written a row at a time. A row with a new column widens the rows before it."""

    def __init__(self, path: Path) -> None:
        self.path, self._columns = path, dict[str, None]()
        self._file = path.open("w+", newline="", encoding="utf-8", errors="backslashreplace")
        self._writer = csv.writer(self._file)

    def add(self, row: Mapping[str, Any]) -> None:
        if not row.keys() <= self._columns.keys():
            self._widen([column for column in row if column not in self._columns])
        self._writer.writerow(_cells(map(row.get, self._columns)))

    def _widen(self, new: list[str]) -> None:
        self._file.seek(0)
        earlier = list(csv.reader(self._file))[1:]
        self._columns |= dict.fromkeys(new)
        self._file.seek(0)
        self._writer.writerows([_cells(self._columns), *(cells + [""] * len(new) for cells in earlier)])

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def write_table(path: Path, rows: Iterable[Row]) -> None:
    """Write the file whole or, if there are no rows, not at all."""
    if (first := next(rest := iter(rows), None)) is not None:
        with atomic(path) as temporary, closing(Table(temporary)) as table:
            for row in chain([first], rest):
                table.add(row)


def html_table(lines: Iterable[Iterable[Any]]) -> str:
    """The first line is the header. The classes keep a notebook from reading dollar signs as mathematics."""
    rows: list[str] = []
    for line in lines:
        tag = "td" if rows else "th"
        texts = ("" if each is None else f"{each:.6g}" if isinstance(each, float) else str(each) for each in line)
        rows.append("<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>")
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def read_table(path: Path, may_be_cut: bool = False) -> Iterator[Row]:
    """The rows as they were written: numbers as numbers, and empty cells as None. Empty rows are left out.

    If the writer may have been killed, so is a last row that lacks cells.
    """
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            lines = (cells for cells in csv.reader(file) if any(map(str.strip, cells)))
            columns = next(lines, [])
            for number, (cells, following) in enumerate(pairwise(chain(lines, [list[str]()])), 1):
                if may_be_cut and not following and len(cells) < len(columns):
                    return
                if len(columns) > 1 and any(cells[len(columns) :]):
                    raise InputError(f"{path}, row {number}: more cells than columns; are there commas in numbers?")
                cells += [""] * (len(columns) - len(cells))
                yield {column: _value(column, cell) for column, cell in zip(columns, cells, strict=False) if column}
    except UnicodeError:
        raise InputError(f"{path} is not in UTF-8; save it as CSV UTF-8") from None
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from None

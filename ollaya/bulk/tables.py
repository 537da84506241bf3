"""The one table reader: CSV, TSV, JSON Lines, Parquet and xlsx, streamed, with cells as they were typed."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Any

from ollaya.bulk import readers
from ollaya.bulk.cells import Cell, Row, cell_text, column_key, is_blank, quoted, unusable
from ollaya.decisions.questions import Content

STATE_COLUMNS = ("state", "text")
MOST_DETAILS = 5  # rows such as "Exported,today" above a table of two columns


@dataclass(slots=True)
class Table:
    """A file that was read through once and found sound. `rows` reads it again, so memory stays flat."""

    path: Path
    columns: list[str]
    size: int  # rows, without the header and the empty ones
    rows: Callable[[], Iterator[Row]]
    arrow_types: list[Any] | None = None  # a Parquet file's own
    notes: list[str] = field(default_factory=list)  # what was guessed or left out
    state_columns: dict[str, int] = field(default_factory=dict)

    def find(self, name: str) -> int | None:
        """The position of the column `name`: spelled exactly so, or else in another case or spacing."""
        found = [i for i, column in enumerate(self.columns) if column == name]
        found = found or [i for i, column in enumerate(self.columns) if column_key(column) == column_key(name)]
        if len(found) > 1:
            raise unusable(f"{self.path} has {len(found)} columns named {quoted([name])}. Rename all but one")
        return found[0] if found else None

    def state(self, cells: list[Cell]) -> Content | None:
        """What the model reads of a row, or None when those cells are empty."""
        parts = {name: cells[i] for name, i in self.state_columns.items()}
        if all(map(is_blank, parts.values())):
            return None
        contents = {name: _content(cell) for name, cell in parts.items()}
        return contents if len(contents) > 1 else next(iter(contents.values()))


def _content(cell: Cell) -> Content:
    # Parquet's nested values may hold dates and decimals, which JSON lacks.
    content: Content = json.loads(cell_text(cell)) if isinstance(cell, dict | list) else cell_text(cell)
    return content


def open_table(path: Path, state_columns: Sequence[str] = ()) -> Table:
    """Check the whole file and find its header and its state, so that nothing fails after a model has started."""
    opener = _OPENERS.get(path.suffix.lower())
    if opener is None:
        raise unusable(f"cannot tell the format of {path}. Its name must end in one of {', '.join(_OPENERS)}")
    if not path.is_file():
        raise unusable(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    table = opener(path, {column_key(name) for name in state_columns or STATE_COLUMNS})
    if not table.columns:
        raise unusable(f"{path} is empty")
    table.state_columns = _find_state(table, state_columns)
    return table


def _find_state(table: Table, names: Sequence[str]) -> dict[str, int]:
    listing = f"Its columns are {quoted(table.columns)}"
    found = {}
    for name in names:
        if (position := table.find(name)) is None:
            raise unusable(f"{table.path} has no column {quoted([name])}. {listing}")
        found[name] = position
    if found:
        return found
    for name in STATE_COLUMNS:
        if (position := table.find(name)) is not None:
            if name == "state" and "text" in map(column_key, table.columns):  # "state" often holds open or closed
                table.notes.append('the model reads the column "state". For the other, add --state-column text')
            return {name: position}
    if len(table.columns) > 1:
        raise unusable(f'{table.path} has no column "state" or "text". {listing}. Name one with --state-column')
    table.notes.append(f"the states are in the only column, under the header {quoted(table.columns)}")
    return {table.columns[0]: 0}


def _open_delimited(path: Path, known: set[str]) -> Table:
    return _open_grid(path, known, partial(readers.delimited_rows, path, *readers.find_dialect(path, known)), False)


def _open_workbook(path: Path, known: set[str]) -> Table:
    title, sheets = readers.find_sheet(path, known)
    table = _open_grid(path, known, partial(readers.sheet_rows, path, title), True)
    if sheets > 1:
        table.notes.append(f"of the {sheets} sheets in {path}, only {quoted([title])} is read")
    return table


def _open_grid(path: Path, known: set[str], read: Callable[[], Iterator[Row]], ragged: bool) -> Table:
    """A table somewhere in rows of cells. Unless `ragged`, a cell past the header's end means a stray separator."""

    def filled() -> Iterator[Row]:
        return (row for row in read() if not all(map(is_blank, row[1])))

    head = list(islice(filled(), readers.HEAD_ROWS))
    if not head:
        raise unusable(f"{path} is empty")
    above = _find_header(head, known)
    header_row, header = head[above]
    names = {i: cell_text(cell) for i, cell in enumerate(header) if not is_blank(cell)}

    size = 0
    for number, cells in islice(filled(), above + 1, None):
        size += 1
        if not ragged and _extent(cells) > len(header):
            raise unusable(
                f"{path}, row {number} has {_extent(cells)} cells, but the header in row {header_row} has "
                f"{len(header)}. Put quotes around a text that holds the separator"
            )
        names |= {i: f"column_{i + 1}" for i, cell in enumerate(cells) if i not in names and not is_blank(cell)}
    kept = sorted(names)

    def rows() -> Iterator[Row]:
        for number, cells in islice(filled(), above + 1, None):
            yield number, [cells[i] if i < len(cells) else None for i in kept]

    notes = [f"the header of {path} is in row {header_row}; the rows above it are left out"] if above else []
    return Table(path, [names[i] for i in kept], size, rows, notes=notes)


def _extent(cells: list[Cell]) -> int:
    return next((i for i in range(len(cells), 0, -1) if not is_blank(cells[i - 1])), 0)


def _find_header(head: list[Row], known: set[str]) -> int:
    """The row that names a known column, or else the first that is as wide as most: a title is narrower."""
    extents = [_extent(cells) for _, cells in head]
    first_full = next(i for i, extent in enumerate(extents) if extent >= median_low(extents))
    naming = defaultdict(list)
    for i, (_, cells) in enumerate(head):
        for key in known.intersection(map(column_key, cells)):
            naming[key].append(i)

    def under_titles(i: int) -> bool:
        """A title as wide as the table is a label and a value at most, and is alone or set off from the header."""
        wide = [cells for _, cells in head[:i] if _extent(cells) >= extents[i] and not _is_comment(cells)]
        set_off = head[i][0] > head[i - 1][0] + 1
        return all(_extent(cells) <= 2 for cells in wide) and len(wide) <= (MOST_DETAILS if set_off else 1)

    # Below a full row the name may be a value, as in a column of "text" and "image". It is one if it recurs.
    headers = (i for i, *again in naming.values() if i <= first_full or (not again and under_titles(i)))
    return min(headers, default=first_full)


def _is_comment(cells: list[Cell]) -> bool:
    return cell_text(cells[0]).startswith("# ")


def _open_json_lines(path: Path, _: set[str]) -> Table:
    keys: dict[str, None] = {}
    size = 0
    for _number, record in readers.json_records(path):
        keys.update(dict.fromkeys(record))
        size += 1

    def rows() -> Iterator[Row]:
        return ((number, [record.get(key) for key in keys]) for number, record in readers.json_records(path))

    return Table(path, list(keys), size, rows)


def _open_parquet(path: Path, _: set[str]) -> Table:
    schema = readers.parquet_schema(path)
    rows = partial(readers.parquet_rows, path)
    return Table(path, schema.names, sum(1 for _row in rows()), rows, schema.types)


_OPENERS: dict[str, Callable[[Path, set[str]], Table]] = {
    ".csv": _open_delimited,
    ".tsv": _open_delimited,
    ".txt": _open_delimited,
    ".jsonl": _open_json_lines,
    ".ndjson": _open_json_lines,
    ".parquet": _open_parquet,
    ".xlsx": _open_workbook,
}

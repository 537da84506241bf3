"""Tables out: CSV, TSV, JSON Lines and Parquet, streamed."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from ollaya.bulk.cells import Cell, cell_text, quoted, unusable
from ollaya.bulk.tables import Table

SEPARATORS = {".csv": ",", ".tsv": "\t"}
FORMATS = (*SEPARATORS, ".jsonl", ".ndjson", ".parquet")
ROW_GROUP = 4096  # rows held in memory for Parquet

_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"\s*[+-][0-9.,]+([eE][+-]?[0-9]+)?%?\s*")
_ARROW_TYPES = {
    frozenset({bool}): "bool",
    frozenset({int}): "int64",
    frozenset({float}): "double",
    frozenset({int, float}): "double",
}


def check_format(path: Path, table: Table) -> None:
    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise unusable(f"cannot write {path}. Its name must end in one of {', '.join(FORMATS)}")
    repeated = sorted({name for name in table.columns if table.columns.count(name) > 1})
    if repeated and suffix not in SEPARATORS:
        raise unusable(f"{table.path} repeats the column {quoted(repeated)}. Rename one, or write CSV or TSV")


def write_table(path: Path, table: Table, added: dict[str, str], more: Iterable[list[Cell]], raw_cells: bool) -> None:
    """Write `table` with `more` cells after each row's own. `added` maps their columns to Arrow's type names."""
    suffix = path.suffix.lower()
    columns = [*table.columns, *added]
    rows = (cells + extra for (_, cells), extra in zip(table.rows(), more, strict=True))
    if suffix == ".parquet":
        _write_parquet(path, columns, [*(table.arrow_types or _arrow_types(table)), *added.values()], rows)
        return
    # JSON can spell half a surrogate pair and UTF-8 cannot, so it goes out as the escape that it came in.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if suffix in SEPARATORS:
            _write_delimited(file, SEPARATORS[suffix], columns, rows, raw_cells)
        else:
            file.writelines(cell_text(dict(zip(columns, cells, strict=True))) + "\n" for cells in rows)


def _write_delimited(file: TextIO, separator: str, columns: list[str], rows: Iterable[list[Cell]], raw: bool) -> None:
    render = cell_text if raw else _inert_text
    writer = csv.writer(file, delimiter=separator)
    writer.writerow(map(render, columns))
    writer.writerows(map(render, cells) for cells in rows)


def _inert_text(cell: Cell) -> str:
    text = cell_text(cell)
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def _arrow_types(table: Table) -> list[str]:
    """A column keeps its type when all its cells share one that Arrow holds exactly. The rest are text."""
    kinds: list[set[type]] = [set() for _ in table.columns]
    for _, cells in table.rows():
        for seen, cell in zip(kinds, cells, strict=True):
            if cell is not None:
                seen.add(str if isinstance(cell, int) and abs(cell) > 2**53 else type(cell))
    return [_ARROW_TYPES.get(frozenset(seen), "string") for seen in kinds]


def _write_parquet(path: Path, columns: list[str], types: list[Any], rows: Iterator[list[Cell]]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def array(cells: tuple[Cell, ...], kind: Any) -> Any:
        if not (pa.types.is_string(kind) or pa.types.is_timestamp(kind)):
            return pa.array(cells, kind)
        texts = [None if cell is None else cell_text(cell).encode(errors="backslashreplace") for cell in cells]
        return pa.array(texts, "string").cast(kind)

    schema = pa.schema(zip(columns, types, strict=True))
    with pq.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, ROW_GROUP)):
            writer.write_batch(pa.record_batch(list(map(array, zip(*group, strict=True), schema.types)), schema))

"""The rows of each file format, as they are stored. `tables` finds the table in them."""

from __future__ import annotations

import csv
import json
import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import islice, takewhile
from pathlib import Path
from statistics import median_high
from typing import Any

from ollaya.bulk.cells import Cell, Row, column_key, unusable

HEAD_ROWS = 30  # the header is looked for in this many rows
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a table of one column, whose commas are text
SNIFFED_CHARACTERS = 8192
PARQUET_BATCH_ROWS = 1024

Rows = Generator[Row, None, None]

csv.field_size_limit(2**26)  # characters; far past any state, yet it stops a quote that is never closed


def _lines(path: Path) -> Generator[str, None, None]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError:
        raise unusable(f'{path} is not UTF-8 text. Save it again as UTF-8 ("CSV UTF-8" in a spreadsheet)') from None


def find_dialect(path: Path, known: set[str]) -> tuple[str, bool]:
    """The separator, and whether a space follows it. `known` holds the keys of columns that are expected."""
    with closing(_lines(path)) as lines:
        head = list(islice(lines, HEAD_ROWS))
    # What sets off a known column's name is certain, while prose full of commas can mislead a sniffer.
    # After a line with an open quote, the lines are a cell's text.
    for line in takewhile(lambda line: line.count('"') % 2 == 0, head):
        for separator in SEPARATORS:
            _, *rest = cells = line.rstrip("\r\n").split(separator)
            if any(column_key(cell.strip(' "')) in known for cell in cells):
                spaced = all(cell.startswith(" ") for cell in rest)
                return (separator, spaced) if rest else (NO_SEPARATOR, False)
    import clevercsv

    sample = "".join(head)[:SNIFFED_CHARACTERS].strip()
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS) if sample else None
    separator = (dialect.delimiter if dialect else None) or ","
    widths = [len(cells) for cells in csv.reader(head, delimiter=separator) if cells]
    return separator if widths and median_high(widths) > 1 else NO_SEPARATOR, False


def delimited_rows(path: Path, separator: str, spaced: bool) -> Rows:
    number = 0
    try:
        reader = csv.reader(_lines(path), delimiter=separator, skipinitialspace=spaced, strict=True)
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise unusable(
            f"{path}, row {number + 1}: a quotation mark is out of place ({error}). "
            "Put the whole cell in quotes, and double each quote inside it"
        ) from None


def json_records(path: Path) -> Iterator[tuple[int, dict[str, Cell]]]:
    rule = "JSON Lines has one whole object on each line, with no array around them"
    for number, line in enumerate(_lines(path), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_constant=lambda name: None if name == "NaN" else float(name))
        except (ValueError, RecursionError) as error:
            raise unusable(f"{path}, line {number}: {getattr(error, 'msg', error)}. {rule}") from None
        if not isinstance(record, dict):
            raise unusable(f"{path}, line {number} is not an object. {rule}")
        yield number, record


@contextmanager
def _damage_reported(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the libraries raise whatever their zip, XML or Thrift parser does
        raise unusable(f"{path} cannot be read as {kind} ({error}). Export it again") from None


def parquet_schema(path: Path) -> Any:
    import pyarrow.parquet as pq

    with _damage_reported(path, "Parquet"):
        return pq.read_schema(path)


def parquet_rows(path: Path) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    number = 0
    # Without these two settings a whole row group is read at once, and that can be the whole file.
    with _damage_reported(path, "Parquet"), pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        for batch in file.iter_batches(PARQUET_BATCH_ROWS, use_threads=False):
            # Timestamps travel as text, since Python's own have no nanoseconds.
            columns = [column.cast("string") if pa.types.is_timestamp(column.type) else column for column in batch]
            for cells in zip(*(column.to_pylist() for column in columns), strict=True):
                number += 1
                yield number, [None if cell != cell else cell for cell in cells]  # NaN is an empty cell


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
    with (
        _damage_reported(path, "an xlsx workbook"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book,
    ):
        yield book


def find_sheet(path: Path, known: set[str]) -> tuple[str, int]:
    """The first visible sheet that names a known column, else the first with content; and how many have content."""
    with _workbook(path) as book:
        heads = {
            sheet.title: {column_key(cell) for _, cells in islice(_cells(sheet), HEAD_ROWS) for cell in cells} - {""}
            for sheet in book.worksheets
            if sheet.sheet_state == "visible"
        }
        best = max(heads, key=lambda title: (bool(heads[title] & known), bool(heads[title])))
        return best, sum(map(bool, heads.values()))


def sheet_rows(path: Path, title: str) -> Rows:
    with _workbook(path) as book:
        yield from _cells(book[title])


def _cells(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut the table short
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_as_typed(cell) for cell in cells]


def _as_typed(cell: Any) -> Cell:
    value = cell.value
    if isinstance(value, str):
        return re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), value)  # Excel's control characters
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # stored as 7, shown as 007
    return value

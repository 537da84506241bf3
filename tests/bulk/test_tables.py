import datetime

import openpyxl
import pytest

from ollaya import OllayaError
from ollaya.bulk.tables import open_table
from tests.support.tables import csv_text, save

ROWS = [
    ["id", "text", "is_urgent"],
    ["007", 'She said "no", twice; then left', "yes"],
    ["1e3", "two\nlines, one cell", "no"],
    ["NA", "Привет, 世界 👩‍🔬", "no"],
    ["0.10", "text", "yes"],
]
CLEAN = csv_text(ROWS, lineterminator="\n")
AS_SAVED = {
    "CRLF": csv_text(ROWS),
    "CR": csv_text(ROWS, lineterminator="\r", quoting=1),
    "a BOM": "\ufeff" + CLEAN,
    "semicolons": csv_text(ROWS, delimiter=";"),
    "tabs": csv_text(ROWS, delimiter="\t"),
    "bars": csv_text(ROWS, delimiter="|"),
    "all quoted, with a BOM": "\ufeff" + csv_text(ROWS, quoting=1, delimiter=";"),
    "spaces after commas": csv_text(ROWS, delimiter="\t", quoting=1).replace("\t", ", "),
    "empty rows": csv_text([[], *ROWS[:2], ["", "", ""], ["  "], *ROWS[2:], []]),
    "a title": csv_text([["Tickets, March", "", ""], [], *ROWS], delimiter=";"),
    "export details": "# Exported,today\n# By,me\n" + CLEAN,
    "a hint for Excel": "sep=;\n" + csv_text(ROWS, delimiter=";"),
    "other headers": csv_text([["ID", " Text ", "Is Urgent"], *ROWS[1:]]),
    "empty columns": csv_text(["", *row, ""] for row in ROWS),
}


@pytest.fixture
def read(tmp_path):
    def read(content, *state_columns, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(tmp_path / name, state_columns)

    return read


def cells(table):
    return [row for _, row in table.rows()]


def states(table):
    return list(map(table.state, cells(table)))


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    table = read(text)
    assert (table.size, cells(table)) == (4, ROWS[1:])
    assert (table.state_columns, table.find("is_urgent")) == ({"text": 1}, 2)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_every_format_keeps_cells_as_typed(tmp_path, suffix):
    table = open_table(save(tmp_path / f"t.{suffix}", ROWS))
    assert [table.columns, *cells(table)] == ROWS
    assert table.notes == []


def test_a_workbook_as_people_keep_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    hidden, sheet = book.create_sheet("Old"), book.create_sheet("Tickets")
    hidden.append(["text"])
    hidden.sheet_state = "hidden"
    day = datetime.datetime(2024, 3, 1)
    for row in ([None, "March"], [], [None, "ID", "Text", "Day"], [None, 7, "a_x000D_\nb", day, True]):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(tmp_path / "t.XLSX")
    table = open_table(tmp_path / "t.XLSX")
    assert table.columns == ["ID", "Text", "Day", "column_5"]
    assert list(table.rows()) == [(4, ["007", "a\r\nb", day.date(), True])]
    assert "in row 3" in table.notes[0]
    assert 'only "Tickets" is read' in table.notes[1]


@pytest.mark.parametrize("header", ["text", "Tickets\n\ntext", "message"])
def test_one_column_keeps_its_commas_and_semicolons(read, header):
    table = read(f'{header}\nhello, world\n"a, ""b"""\nplain\nthis; that\nlast\n')
    assert states(table) == ["hello, world", 'a, "b"', "plain", "this; that", "last"]


def test_a_title_as_wide_as_the_table_is_left_out_with_a_note(read):
    table = read("Exported,today\ntext,id\nhello,1\n")
    assert cells(table) == [["hello", "1"]]
    assert "is in row 2" in table.notes[0]


@pytest.mark.parametrize("titles", ["Exported,today\nBy,me\n\n", "# Exported,today\n# By,me\n"])
def test_details_above_two_columns_are_left_out(read, titles):
    assert cells(read(f"{titles}text,id\nhello,1\n")) == [["hello", "1"]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("title", [[], [["Tickets"], []]])
@pytest.mark.parametrize(("first", "position"), [(0, 0), (0, 1), (0, 17), (1, 1), (1, 17)])
def test_a_cell_that_says_text_is_not_the_header(tmp_path, suffix, title, first, position):
    rows = [["id", "kind", "message"], *([f"t{i}", "text" if i == position else "image", "hi"] for i in range(20))]
    with pytest.raises(OllayaError, match=r'Its columns are ("id", )?"kind", "message"'):
        open_table(save(tmp_path / f"t.{suffix}", title + [row[first:] for row in rows]))


def test_a_line_that_says_text_inside_a_cell_does_not_choose_the_separator(read):
    with pytest.raises(OllayaError, match='Its columns are "id", "message"'):
        read('id,message\n1,"some\ntext\nhere"\n2,b\n3,c\n')


def test_the_state_is_the_named_column_then_state_then_text(read):
    text = "subject,Text,state\nRefund,Hello,42\n,,\n,only text,\n"
    assert states(read(text)) == ["42", None]
    assert "--state-column text" in read(text).notes[0]
    assert states(read(text, "SUBJECT")) == ["Refund", None]
    assert states(read(text, "text", "subject")) == [
        {"text": "Hello", "subject": "Refund"},
        {"text": "only text", "subject": ""},
    ]


def test_json_lines_keep_objects_big_numbers_and_late_keys(read):
    table = read('\ufeff{"state": {"n": 12345678901234567890123}}\r\n\n{"state": 7, "x": NaN}', name="t.jsonl")
    assert table.columns == ["state", "x"]
    assert list(table.rows()) == [(1, [{"n": 12345678901234567890123}, None]), (3, [7, None])]
    assert states(table) == [{"n": 12345678901234567890123}, "7"]


def test_a_long_cell_and_a_column_without_a_name_survive(read):
    table = read(f',text\n0,"{"word, " * 100_000}"\n')
    assert (table.columns, states(table)) == (["column_1", "text"], ["word, " * 100_000])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.jsonl", "\n", "is empty"),
        ("t.csv", "text\ncafé\n".encode("cp1252"), "not UTF-8"),
        ("t.csv", "text\ncafé\n".encode("utf-16"), "not UTF-8"),
        ("t.csv", "Report\nid;body\n1;a, b\n2;c\n", 'Its columns are "id", "body". Name one with --state-column'),
        ("t.csv", "id,kind,body\n1,text,a\n2,text,b\n", 'Its columns are "id", "kind", "body"'),
        ("t.csv", "text,a\nfine,1\none, two,1\n", "row 3 has 3 cells"),
        ("t.csv", 'text,a\nfine,1\n"never closed,1\nmore,1\n', "row 3: a quotation mark"),
        ("t.tsv", 'text\ta\n"Hi" she said\t1\n', "row 2: a quotation mark"),
        ("t.csv", "Text,TEXT\na,b\n", '2 columns named "text"'),
        ("t.jsonl", '{"text": "a"}\n{"text": \n', "line 2"),
        ("t.jsonl", '[{"text": "a"}]', "line 1 is not an object"),
        ("t.jsonl", "[" * 100_000, "line 1"),
        ("t.xlsx", "text\na\n", "cannot be read as an xlsx workbook"),
        ("t.parquet", "text\na\n", "cannot be read as Parquet"),
        ("t.xls", "", "must end in one of .csv"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, name, content, message):
    with pytest.raises(OllayaError) as caught:
        read(content, name=name)
    assert message in caught.value.message


def test_a_missing_file_or_column_is_named(read, tmp_path):
    with pytest.raises(OllayaError, match="does not exist"):
        open_table(tmp_path / "absent.csv")
    with pytest.raises(OllayaError, match=r'no column "body"\. Its columns are "id", "text", "is_urgent"'):
        read(CLEAN, "body")

import pytest

from ollaya import OllayaError
from ollaya.bulk.tables import open_table
from ollaya.decisions.validation import parse_questions
from ollaya.evaluation.labels import read_labels

CHOICE = {"type": "choice", "criteria": ["billing", "Café", "007", "7", "US", "us"]}
SCORE = {"type": "score", "criteria": ["Low", "High", {"level": "extreme"}]}
STARS = {"type": "score", "criteria": ["1", "2", "3"]}
NOUL = {"type": "noul"}


@pytest.fixture
def read(tmp_path):
    def read(text, **questions):
        (tmp_path / "t.tsv").write_text(text, encoding="utf-8")
        return read_labels(open_table(tmp_path / "t.tsv"), parse_questions(questions))

    return read


@pytest.mark.parametrize(
    ("question", "cells", "options"),
    [
        (CHOICE, [" BILLING ", "cafe\u0301", "007", "7", "US", "us", ""], [0, 1, 2, 3, 4, 5, -1]),
        (SCORE, ["0", "2", "1.0", "high", '{"level": "extreme"}', " "], [0, 2, 1, 1, 2, -1]),
        (STARS, ["1", "3"], [0, 2]),
        (NOUL, ["TRUE", "false", "Yes", "no\xa0", "1", "0", "1.0"], [1, 0, 1, 0, 1, 0, 1]),
    ],
)
def test_spellings(read, question, cells, options):
    labels = read("text\tQ\n" + "".join(f"hi\t{cell}\n" for cell in cells), q=question)
    assert labels.options[:, 0].tolist() == options
    assert bool(labels.notes) == (question is STARS)


@pytest.mark.parametrize(
    ("question", "cell", "allowed"),
    [
        (CHOICE, "sales", '"billing", "Café"'),
        (CHOICE, "Us", '"US", "us"'),
        (SCORE, "3", '"0", "1", "2", "Low", "High"'),
        (SCORE, "1.5", '"0", "1", "2"'),
        (STARS, "0", '"1", "2", "3"'),
        (NOUL, "maybe", '"true", "false", "yes", "no", "1", "0"'),
    ],
)
def test_an_unknown_label_is_named_with_its_spreadsheet_row(read, question, cell, allowed):
    with pytest.raises(OllayaError) as caught:
        read(f'Title\n\ntext\tq\n"two\nlines"\t\n\nhi\t{cell}\n', q=question)
    assert f'row 6, column "q": "{cell}" is not a label' in caught.value.message
    assert allowed in caught.value.message


def test_questions_without_labels_are_left_out_with_a_note(read):
    labels = read("text\ta\tb\nhi\t\tyes\n", a=NOUL, b=NOUL, c=NOUL)
    assert [question.id for question in labels.questions] == ["b"]
    assert labels.notes[0] == '"a" is not measured: its column is empty'
    assert labels.notes[1].startswith('"c" is not measured')


def test_with_no_labels_at_all_the_error_says_what_was_expected(read):
    with pytest.raises(OllayaError, match=r'a question: "a", "b"\. Found: "text", "tag"'):
        read("text\ttag\nhi\tx\n", a=NOUL, b=NOUL)
    with pytest.raises(OllayaError, match="no labelled row"):
        read("text\ta\n", a=NOUL)

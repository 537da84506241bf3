"""Text for people: escaping, widths, sizes, times and answer rows."""

import json
import unicodedata
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ollaya.cli import answers, main, show, terminal, units

NOW = datetime(2026, 9, 24, tzinfo=UTC)
CONTROLS = st.text(st.characters(categories=["Cc", "Cf", "Zl", "Zp", "Lo", "Mn", "Ll"]))


@given(CONTROLS)
def test_safe_text_holds_no_control_character(text):
    assert not any(unicodedata.category(char) in ("Cc", "Zl", "Zp") for char in terminal.safe(text))
    assert {char for char in terminal.safe(text, multiline=True) if unicodedata.category(char) == "Cc"} <= set("\n\t")


def test_safe_spells_out_escapes_and_leaves_other_scripts_alone():
    assert terminal.safe("a\x1b[2J\x9b\r\n\u202eb") == r"a\x1b[2J\x9b\r\n\u202eb"
    assert terminal.safe("می\u200cخواهم 請求 é\xa0!") == "می\u200cخواهم 請求 é\xa0!"


def test_json_is_safe_to_print_and_reads_back_the_same(capsys):
    value = {"a\x1b\x9b\u202e": "é請"}
    terminal.print_json(value)
    printed = capsys.readouterr().out
    assert printed == '{\n  "a\\u001b\\u009b\\u202e": "é請"\n}\n'
    assert json.loads(printed) == value


@given(st.text(), st.integers(1, 40))
def test_fit_gives_exactly_the_cells_asked_for(text, cells):
    assert terminal.width(terminal.fit(terminal.safe(text), cells)) == cells


def test_a_table_lines_up_wide_characters(capsys):
    terminal.print_table(("NAME", "ID"), [("請求書", "1"), ("e\u0301", "22")])
    assert capsys.readouterr().out == "NAME     ID\n請求書   1\ne\u0301        22\n"


@pytest.mark.parametrize(
    ("count", "text"),
    {
        0: "0 B",
        318: "318 B",
        1000: "1.0 KB",
        9_960: "10 KB",
        12_400: "12 KB",
        999_700: "1.0 MB",
        846_000_000: "846 MB",
        1_234_000_000: "1.2 GB",
        2 * 10**12: "2.0 TB",
    }.items(),
)
def test_sizes(count, text):
    assert units.size(count) == text


def test_times():
    def at(seconds):
        return (NOW + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")

    past = [units.ago(at(-seconds), NOW) for seconds in (-3, 0.5, 1, 119, 7200, 15 * 86400, 800 * 86400)]
    assert past[:2] == ["Less than a second ago"] * 2
    assert past[2:] == ["1 second ago", "1 minute ago", "2 hours ago", "2 weeks ago", "2 years ago"]
    assert [units.until(each, NOW) for each in (at(299), at(-1), None)] == ["4 minutes from now", "Now", "Forever"]
    assert units.ago("2026-09-23T23:59:57.123456789Z", NOW) == "2 seconds ago"


DECISION = {
    "model": "m:latest",
    "state_truncated": False,
    "answers": {
        "team": {"type": "choice", "choice": "b\x1b", "confidence": 0.5, "probabilities": {"a": 0.25, "b\x1b": 0.75}},
        "urgency": {
            "type": "score",
            "score": 1.6,
            "confidence": 0.5,
            "legend": {"0": "low", "1": {"is": "mid"}, "2": "high"},
            "probabilities": {"0": 0.0667, "1": 0.2667, "2": 0.6667},
            "accepted": True,
        },
        "refund": {"type": "noul", "noul": 0.125, "accepted": False},
        "tie": {"type": "noul", "noul": 0.5},
    },
}


def test_answer_rows(capsys):
    answers.print_answers(DECISION, verbose=False)
    assert capsys.readouterr().out.splitlines() == [
        r"team      b\x1b                                 ████████████░░░░  0.75",
        r"urgency   1.60 / 2  high                        ████████░░░░░░░░  0.50",
        r"refund    no                                    ██████████████░░  0.88  unsure",
        r"tie       yes                                   ████████░░░░░░░░  0.50",
    ]


def test_verbose_adds_a_row_for_each_option(capsys):
    answers.print_answers(DECISION, verbose=True)
    rows = capsys.readouterr().out.splitlines()
    assert len(rows) == 4 + 2 + 3 + 2 + 2
    assert rows[5] == '            1  {"is": "mid"}                    ████░░░░░░░░░░░░  0.27'


def test_long_ids_and_answers_end_in_an_ellipsis(capsys):
    answer = {"type": "choice", "choice": "y" * 99, "probabilities": {"y" * 99: 1.0}}
    answers.print_answers({"answers": {"x" * 99: answer}}, verbose=False)
    assert capsys.readouterr().out == f"{'x' * 27}…  {'y' * 35}…  {'█' * 16}  1.00\n"


def test_a_summary_drops_what_is_empty(capsys):
    details = {"family": "laya", "parameter_size": "", "quantization_level": "", "format": "router", "parent_model": ""}
    show.print_summary(
        {
            "details": details,
            "model_info": {"general.languages": ["en", "de"]},
            "router": {"strategy": "script", "default": "english", "routes": {"english": "laya:en"}},
            "capabilities": ["choice"],
            "parameters": "",
            "questions": {"a_rather_long_question_id": {"type": "choice", "criteria": ["x", "y", "x"]}},
            "license": "\n  One\n\nTwo\nThree\n",
        }
    )
    assert capsys.readouterr().out == (
        "  Model\n    architecture        laya\n    format              router\n    languages           en, de\n\n"
        "  Router\n    strategy            script\n    default             english\n    → english           laya:en\n\n"
        "  Capabilities\n    choice\n\n"
        "  Questions\n    a_rather_long_question_id    choice (2 options)\n\n"
        "  License\n    One\n    Two\n    ...\n\n"
    )


@pytest.mark.parametrize(
    "argv", [["list", "\x1b[2J"], ["preset", "ls", "-\x1b[2J"], ["run", "m", "--encoding", "\x1b[2J"]]
)
def test_a_usage_error_spells_out_escape_codes(capsys, argv):
    with pytest.raises(SystemExit):
        main(argv)
    err = capsys.readouterr().err
    assert ("\x1b[2J" in err, "\\x1b[2J" in err) == (False, True)

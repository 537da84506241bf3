"""The one-page report: HTML and inline SVG, with no script and nothing to fetch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import jinja2

from ollaya.bulk.cells import shorten
from ollaya.bulk.tables import Table
from ollaya.decisions.questions import Question, as_text
from ollaya.evaluation.summary import Finding, Summary, by_question, figure_table

STATE_CHARACTERS = 300


def write_report(path: Path, table: Table, summaries: Sequence[Summary], notes: Sequence[str]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ollaya.evaluation", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"as_text": as_text, "shorten": shorten, "mean": fmean}
    environment.globals |= {"figure_table": figure_table, "option_names": _option_names, "error_axis": _error_axis}
    page = environment.get_template("report.html").render(
        table=table,
        summaries=summaries,
        questions=by_question(summaries),
        states=_mistaken_states(table, summaries),
        notes=notes,
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _mistaken_states(table: Table, summaries: Sequence[Summary]) -> dict[int, tuple[int, str]]:
    """The row number and the state of each listed mistake, by position."""
    findings = (finding for summary in summaries for finding in summary.findings.values())
    wanted = {mistake.row for finding in findings for mistake in finding.mistakes}
    return {
        row: (number, shorten(as_text(table.state(cells)), STATE_CHARACTERS))
        for row, (number, cells) in enumerate(table.rows())
        if row in wanted
    }


def _option_names(question: Question) -> list[tuple[str, str]]:
    """For each option, a mark that fits above a column, and its name."""
    if question.type == "noul":
        return [(label, label) for label in question.labels]
    if question.type == "score":
        return list(zip(question.labels, map(as_text, question.descriptions), strict=True))
    return [(str(number), label) for number, label in enumerate(question.labels, 1)]


def _error_axis(findings: Sequence[Finding]) -> float:
    """The top of the error chart: a multiple of 5%, so that its five steps are whole percents."""
    highest = max(error for finding in findings for _, error in finding.error_by_coverage)
    return max(math.ceil(highest * 20), 1) / 20

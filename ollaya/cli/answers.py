"""A decision as rows of text."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from ollaya.cli import units
from ollaya.cli.terminal import fit, note, paint, safe, warn, width

if TYPE_CHECKING:
    from ollaya.client.types import Answer, Content, Decision

ID_CELLS = (8, 28)  # least and most
ANSWER_CELLS = 36
BAR_CELLS = 16


def print_answers(decision: Decision, *, verbose: bool) -> None:
    answers = [(safe(name), answer) for name, answer in decision["answers"].items()]
    least, most = ID_CELLS
    cells = min(most, max(least, *(width(name) for name, _ in answers)))
    for name, answer in answers:
        unsure = answer.get("accepted") is False
        row = _row(fit(name, cells), *_verdict(answer), colour="yellow" if unsure else "cyan")
        print(row + (f"  {paint('unsure', 'yellow')}" if unsure else ""))
        for option, probability in _options(answer) if verbose else ():
            print(_row(" " * cells, f"  {option}", probability, colour="dim"))


def print_notes(decision: Decision, *, verbose: bool) -> None:
    for warning in decision.get("warnings", ()):
        if warning["code"] == "OPTIONS_COLLAPSED":
            warn(
                f'some options of "{warning["question"]}" are identical once cut to fit the model (OPTIONS_COLLAPSED); '
                "shorten them, or start each with what sets it apart"
            )
        else:
            warn(" ".join(map(str, warning.values())))
    if decision["state_truncated"]:
        warn(f"the state was cut to fit the context of {decision['model']}, so part of it was not read")
    if verbose:
        routing = decision["routing"]
        route = f" (routed from {routing['router']}: {routing['reason']})" if routing else ""
        note(f"model:          {decision['model']}{route}")
        note(f"total duration: {units.duration(decision['total_duration'])}")
        note(f"load duration:  {units.duration(decision['load_duration'])}")
        note(f"eval duration:  {units.duration(decision['eval_duration'])}")
        note(f"input tokens:   {decision['usage']['input_tokens']}")


def _row(name: str, text: str, number: float, colour: str) -> str:
    filled = round(number * BAR_CELLS)
    bar = paint("█" * filled + "░" * (BAR_CELLS - filled), colour)
    return f"{name}  {fit(safe(text), ANSWER_CELLS)}  {bar}  {number:.2f}"


def _verdict(answer: Answer) -> tuple[str, float]:
    if answer["type"] == "choice":
        return answer["choice"], answer["probabilities"][answer["choice"]]
    if answer["type"] == "score":
        score, legend = answer["score"], answer["legend"]
        return f"{score:.2f} / {len(legend) - 1}  {_text(legend[str(int(score + 0.5))])}", answer["confidence"]
    return ("yes", answer["noul"]) if answer["noul"] >= 0.5 else ("no", 1 - answer["noul"])


def _options(answer: Answer) -> list[tuple[str, float]]:
    if answer["type"] == "choice":
        return list(answer["probabilities"].items())
    if answer["type"] == "score":
        return [(f"{level}  {_text(answer['legend'][level])}", p) for level, p in answer["probabilities"].items()]
    return [("yes", answer["noul"]), ("no", 1 - answer["noul"])]


def _text(level: Content) -> str:
    return level if isinstance(level, str) else json.dumps(level, ensure_ascii=False)

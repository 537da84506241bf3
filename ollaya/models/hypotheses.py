"""How a question becomes the hypotheses that an NLI model judges. A recipe's `hypotheses` names the wording."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ollaya.models.architectures import bert
from ollaya.models.text import normalise
from ollaya.schema.questions import Question, as_text

Wording = Callable[[Question], Iterator[str]]

_ABOUT = "This text is about "
_ANSWER = 'The answer to "{instructions}" is: '
_SENTENCE = re.compile(r"(?:The|This|It|They|There|Someone|I) \S+ \S|\S+ \S+ .*[.!。]$", re.S)
# Options such as these say nothing without their question.
_RELATIVE = re.compile(
    r"(?:(?:very|strongly) )?(?:yes|no|true|false|maybe|unsure|unclear|unknown|none|low|medium|moderate|high|never"
    r"|sometimes|often|always|for|against|favou?r|agree|disagree|[\d.+-]+|[a-z])",
    re.I,
)
_YES_NO_QUESTION = re.compile(
    r"(?P<verb>is|are|was|were|does|do|did|has|have|can|could|will|would|should) "
    r"(?P<subject>(?:the|an?|their|my|our|your) (?:\S+['’]s )?\S+"
    r"|this (?:text|message|e-?mail|post|comment|review|ticket|request|prompt|customer|user|person)"
    r"|this|that|it|there|they|he|she|we|i|you|(?:some|any)(?:one|body|thing)) (?P<rest>[^?]+)\?",
    re.I,
)


def is_statement(question: Question) -> bool:
    """Whether it is a noul that is judged by its instructions alone."""
    return question.type == "noul" and any(side in (None, "") for side in question.descriptions)


def sentences(question: Question) -> Iterator[str]:
    """A sentence is judged as it is, and a word or a phrase is put into one.

    Each text gets its ordinary spelling first: it decides the form, and inside a template capitals look like acronyms.
    """
    spelled = replace(
        question,
        instructions=normalise(as_text(question.instructions)),
        labels=tuple(normalise(label.replace("_", " ")) for label in question.labels),
        descriptions=tuple(normalise(as_text(each)) or each for each in question.descriptions),
    )
    return _sentences(str, spelled)


def _sentences(spell: Callable[[str], str], question: Question) -> Iterator[str]:
    instructions = as_text(question.instructions)
    if is_statement(question):
        yield _as_statement(spell(instructions))
        return
    labels = [label.replace("_", " ") if question.type == "choice" else "" for label in question.labels]
    descriptions = list(map(as_text, question.descriptions))
    words = [description or label for label, description in zip(labels, descriptions, strict=True)]
    are_relative = 2 * sum(_RELATIVE.fullmatch(word) is not None for word in words) > len(words)
    for label, description, word in zip(labels, descriptions, words, strict=True):
        if _SENTENCE.match(word):
            yield spell(word)
        elif are_relative:
            yield _ANSWER.format(instructions=instructions) + word
        else:
            topic = f"{spell(label)}: " if label and description and not _RELATIVE.fullmatch(label) else ""
            yield f"{_ABOUT}{topic}{spell(word)}."


def _as_statement(text: str) -> str:
    """NLI models have learned on statements, and seldom find a question entailed."""
    if not (found := _YES_NO_QUESTION.fullmatch(text)):
        return text
    subject = re.sub("^any", "some", found["subject"])
    return f"{subject[0].upper()}{subject[1:]} {found['verb'].lower()} {found['rest']}."


def _from_templates(bare: str, described: str, level: str, question: Question) -> Iterator[str]:
    instructions = as_text(question.instructions)
    if is_statement(question):
        yield instructions
        return
    described = {"choice": described, "score": level, "noul": "{description}"}[question.type]
    for label, description in zip(question.labels, map(as_text, question.descriptions), strict=True):
        template = bare if question.type == "choice" and not description else described
        yield template.format(instructions=instructions, label=label, description=description)


# Stored models and their calibrations depend on these, so a change of wording needs a new name.
SENTENCES: dict[str, Wording] = {"sentences": partial(_sentences, normalise), "normalised-sentences": sentences}
WORDINGS: dict[str, Wording] = {
    **SENTENCES,
    "bart": partial(_from_templates, "This example is {label}.", "{description}", "{description}"),
    **dict.fromkeys(
        ["modernbert", *bert.KINDS], partial(_from_templates, _ABOUT + "{label}.", "{description}", "{description}")
    ),
    "deberta-v2": partial(
        _from_templates, _ANSWER + "{label}", _ANSWER + "{label}: {description}", _ANSWER + "{description}"
    ),
}

"""The questions that a model has learned: the `heads` layer. Their numbers are a layer of their own, `heads.arrays`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, Literal, NamedTuple

from ollaya.schema.errors import refused
from ollaya.schema.questions import Question, QuestionType

FORMATS = (1, 2)
MAX_ARRAY_BYTES = 28 << 20  # so that both layers stay under 32 MiB
PARTS = 3  # of a state's features: the embedding layer, the middle layer and the last
_NAMED = 5  # labels in a message

# What is read of a message: without quotes and signatures, all that a person sees, or hidden text too.
Keep = Literal["newest", "visible", "all"]


class Link(NamedTuple):
    """From a question's scores to its logits."""

    temperature: float
    bias: Sequence[float] = ()  # for each option, or none
    slope: float = 0.0  # of the term that is linear in the scores


class Head(NamedTuple):
    type: QuestionType
    labels: tuple[str, ...]
    link: Link
    blend: float = 0.0  # the n-gram model's share of a score
    # A weight and a limit, or none: a state fits no label if distance - weight * top score is over the limit.
    outlier: Sequence[float] = ()
    early: Link | None = None  # for the n-gram model alone, which answers if its top probability reaches `exit`
    exit: float = 1.0

    @classmethod
    def parse(cls, raw: Mapping[str, Any]) -> Head:
        early = Link(**_known(Link, raw["early"])) if raw.get("early") else None
        head = cls(link=Link(**_known(Link, raw)), **_known(cls, raw, "link"))
        return head._replace(labels=tuple(head.labels), early=early)

    def as_json(self) -> dict[str, Any]:
        own = {key: value for key, value in self._asdict().items() if key != "link"}
        return own | self.link._asdict() | {"early": self.early and self.early._asdict()}

    def difference(self, question: Question) -> str | None:
        """What keeps this head from answering a question that has its id."""
        if question.type != self.type:
            return f"as a {self.type}, and this is a {question.type}"
        if question.labels == self.labels:
            return None
        if self.type == "score":
            return f"with {len(self.labels)} levels, and this has {len(question.labels)}"
        known, asked = set(self.labels), set(question.labels)
        parts = []
        if missing := [label for label in self.labels if label not in asked]:
            parts.append(f"with {_listed(missing)}, which this lacks")
        if unknown := [label for label in question.labels if label not in known]:
            parts.append(f"without {_listed(unknown)}")
        return ", and ".join(parts) or None


class Novelty(NamedTuple):
    """The check for states that are unlike the training rows."""

    components: int
    max_distance: float
    min_known: float  # the share of a state's n-grams that the vocabulary must have
    letters: bool  # whether it must have a letter


class Typical(NamedTuple):
    """The stricter check that a state must pass to exit early."""

    min_known: float
    shortest: float  # characters
    longest: float


class Heads(NamedTuple):
    """The defaults are what format 1 means: it has landmarks alone, and reads a state as it comes."""

    weights: str  # the digest of the base's, whose features alone mean something here
    width: int  # of the features that are read
    landmarks: int
    shares: Sequence[float]  # in a cosine, of each part that is read: the last ones
    questions: Mapping[str, Head]  # by id, in the order of their coefficients
    pooled: bool = False  # whether a state in windows is read as the mean of their features
    format: int = 1
    components: int = 0  # of the subspace in which the landmarks lie
    vocabulary: int = 0  # n-grams
    lexical: bool = False  # whether the n-grams have weights, or only serve the checks
    keep: Keep | None = None
    novelty: Novelty | None = None
    typical: Typical | None = None
    logistic: bool = False  # whether the first stage has weights of its own for the n-grams

    @classmethod
    def parse(cls, raw: Mapping[str, Any]) -> Heads:
        """From the checked layer."""
        later = cls._fields[cls._fields.index("format") :] if raw["format"] == 1 else ()
        heads = cls(**_known(cls, raw, *later))
        return heads._replace(
            questions={key: Head.parse(head) for key, head in raw["questions"].items()},
            novelty=Novelty(**_known(Novelty, raw["novelty"])) if heads.novelty else None,
            typical=Typical(**_known(Typical, raw["typical"])) if heads.typical else None,
        )

    def as_json(self) -> dict[str, Any]:
        checks = {"novelty": self.novelty, "typical": self.typical}
        questions = {key: head.as_json() for key, head in self.questions.items()}
        return (
            self._asdict() | {"questions": questions} | {key: each and each._asdict() for key, each in checks.items()}
        )

    def layout(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """The type and shape of each array of `heads.arrays`, in its order. Those that format 1 lacks are empty."""
        options, width, new = self.options, self.width, self.format > 1
        checked, axes = (width, self.novelty.components) if self.novelty else (0, 0)
        return {
            "centre": ("<f4", (width,)),
            "landmark_scales": ("<f4", (self.landmarks,)),
            "coefficients": ("<f4", (options, self.landmarks)),
            "linear": ("<f4", (options, width * new)),
            "intercepts": ("<f4", (options * new,)),
            "component_scales": ("<f4", (self.components,)),
            "novelty_centre": ("<f4", (checked,)),
            "novelty_scales": ("<f4", (axes,)),
            "idf": ("<f4", (self.vocabulary,)),
            "ngram_weights": ("<f4", ((self.vocabulary + 1) * self.lexical, options)),  # the last row is a constant
            "early_weights": ("<f4", ((self.vocabulary + 1) * self.logistic, options)),
            "vocabulary": ("<u4", (self.vocabulary,)),
            "landmark_codes": ("<i1", (self.landmarks, self.components if new else width)),
            "component_codes": ("<i1", (self.components, width)),
            "novelty_codes": ("<i1", (axes, checked)),
        }

    @property
    def array_bytes(self) -> int:
        return sum(int(kind[-1]) * prod(shape) for kind, shape in self.layout().values())

    @property
    def options(self) -> int:
        return sum(len(head.labels) for head in self.questions.values())

    def check(self, questions: Sequence[Question], model: str) -> None:
        """Refuse a question that has a head's id, but not its type and labels."""
        for question in questions:
            if (head := self.questions.get(question.id)) and (difference := head.difference(question)):
                advice = "Ask it as it was learned or under another id, or train again"
                raise refused(f"{model} learned this question {difference}. {advice}", "questions", question.id)


def _known(kind: Any, raw: Mapping[str, Any], *but: str) -> dict[str, Any]:
    return {key: raw[key] for key in kind._fields if key in raw and key not in but}


def positions(labels: Sequence[str], among: Sequence[str]) -> list[int]:
    place = {label: i for i, label in enumerate(among)}
    return [place[label] for label in labels]


def _listed(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - _NAMED} more" if len(labels) > _NAMED else ""
    return ", ".join(f'"{label[:60]}"' for label in labels[:_NAMED]) + more

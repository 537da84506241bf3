"""What a stored model makes of a job: the limits before it runs, and its answers after."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ollaya.decisions.answers import answer
from ollaya.decisions.calibration import Calibration
from ollaya.decisions.errors import OllayaError, check_request_tokens, invalid, issue, refused, too_many_options
from ollaya.decisions.fits import Fits, check_fits
from ollaya.decisions.issues import Issues
from ollaya.decisions.questions import Question
from ollaya.decisions.validation import check_questions
from ollaya.families.protocol import Ask, Job
from ollaya.store.model import StoredModel


class Layers(NamedTuple):
    """The layers of a model that shape its answers, parsed once."""

    questions: Sequence[Question]
    calibration: Calibration
    fits: Fits

    @classmethod
    def parse(cls, model: StoredModel) -> Layers:
        issues = Issues()
        try:
            questions = () if model.questions is None else check_questions(issues, model.questions)
            fits = check_fits(issues, model.fits)
            issues.raise_any()
        except OllayaError as error:
            message = f"{model.name} has a broken layer ({error}); pull or create it again"
            raise OllayaError("STORAGE_ERROR", message) from None
        return cls(questions, Calibration(model.calibration), Fits(fits))


def check_limits(model: StoredModel, ask: Ask) -> None:
    """What can be refused without loading the model."""
    if ask.images:
        _check_images(ask, model.recipe["family"], model.recipe.get("max_images", 0))
    if most := model.recipe.get("max_options"):
        for question in ask.questions:
            if len(question.labels) > most:
                raise too_many_options(question.id, question.type, len(question.labels), ask.model)


def _check_images(ask: Ask, family: str, most: int) -> None:
    if not most:
        raise refused(f"{ask.model} cannot read images; use a vision model")
    if len(ask.images) > most:
        raise refused(f"too many images: {ask.model} takes at most {most}, not {len(ask.images)}")
    from ollaya.families import pictures  # a server of text models never needs Pillow

    for image in ask.images:
        pictures.check_size(image, family)


class Result(NamedTuple):
    answers: dict[str, Any]
    input_tokens: int = 0
    state_truncated: bool = False
    collapsed: Sequence[str] = ()


@dataclass(slots=True)
class Reading:
    ask: Ask
    layers: Layers
    extras: frozenset[str]
    whole_state: bool

    def admit(self, job: Job) -> None:
        check_request_tokens(job.evaluated_tokens, self.ask.max_tokens)
        if self.whole_state and job.state_truncated:
            msg = f"part of state was dropped to fit the context of {self.ask.model}"
            raise invalid([issue(["state"], msg, "state_truncated", model=self.ask.model)], "STATE_TRUNCATED")

    def read(self, job: Job) -> Result:
        assert job.logits is not None
        _, calibration, fits = self.layers
        acts: Sequence[float | None] = job.act_probabilities or [None] * len(job.logits)
        answers = {}
        try:
            for question, raw, act in zip(self.ask.questions, job.logits, acts, strict=True):
                logits = calibration.apply(question, raw.tolist(), job.state_tokens)
                answers[question.id] = answer(question, logits, fits.find(question), self.extras, act)
        except FloatingPointError:
            message = f"{self.ask.model} gave a logit that is not finite; check its weights, or try precision fp32"
            raise OllayaError("INFERENCE_FAILED", message) from None
        return Result(answers, job.input_tokens, job.state_truncated, job.collapsed)

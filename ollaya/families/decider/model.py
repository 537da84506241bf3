"""A loaded decider. What the rows share, picture included, is evaluated once, and their tails go on from there."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ollaya._native import pictures as native
from ollaya.decisions.compute import Compute
from ollaya.decisions.questions import Question
from ollaya.engines.session import open_session
from ollaya.engines.weights import Floats
from ollaya.families import pictures
from ollaya.families.decider import slices
from ollaya.families.decider.rows import Prompt
from ollaya.families.protocol import Ask, Job, Logits
from ollaya.families.tokenizer import Tokenizer
from ollaya.networks import qwen35, qwen35_config, qwen35_pass, qwen35_vision
from ollaya.networks.qwen35_pass import Ids, Memory
from ollaya.store.checkpoint import Checkpoint

Pixels = NDArray[np.uint8]

CPU_SLICE = 512  # tokens: enough to repay reading the weights
GPU_SLICE = 2048  # the model's memory of the row crosses the bus with every pass


def load(checkpoint: Checkpoint, compute: Compute) -> Decider:
    model = Decider(checkpoint, compute)
    model.warm_up()
    return model


class Decider:
    shares_passes = False

    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        recipe = checkpoint.recipe
        self.context_length: int = recipe["max_state_tokens"]
        self._config = qwen35_config.text(recipe["config"])
        self._prompt = Prompt(Tokenizer(checkpoint.tokenizer, compute.threads), recipe)
        self._session = open_session(partial(qwen35.text_model, c=self._config), checkpoint, compute)
        self._vision = Vision(checkpoint, compute, self._config) if recipe["max_images"] else None
        self.placement = self._session.placement
        if self._vision:
            text, tower = self.placement, self._vision.session.placement
            self.placement = replace(text, size=text.size + tower.size, size_vram=text.size_vram + tower.size_vram)
        self.slice_tokens = CPU_SLICE if self.placement.device == "cpu" else GPU_SLICE

    def warm_up(self) -> None:
        """One token, so that the first request does not pay for paging the weights in."""
        token = np.zeros(1, np.int32)
        qwen35_pass.run(self._session, self._config, self._prompt.labels, Memory.start(self._config), token, [])

    def plan(self, ask: Ask) -> Job:
        rows = self._prompt.rows(ask)
        pixels, shared = None, rows.shared
        if self._vision and ask.images:
            pixels, stand_ins = self._vision.read(ask.images[0])
            shared = np.concatenate([stand_ins, shared])
        tail_tokens = sum(map(len, rows.tails))
        return Job(
            input_tokens=len(shared) * len(rows.tails) + tail_tokens,
            evaluated_tokens=len(shared) + tail_tokens,
            state_tokens=rows.state_tokens,
            state_truncated=rows.state_truncated,
            work=self._answer(ask.questions, pixels, shared, rows.tails),
        )

    def advance(self, jobs: Sequence[Job]) -> None:
        try:
            next(jobs[0].work)
        except StopIteration as finished:
            jobs[0].logits = finished.value

    def alive(self) -> bool:
        return True

    def close(self) -> None:
        del self._prompt  # Qwen's tokenizer is large
        self._session.close()
        if self._vision:
            self._vision.session.close()

    def _answer(
        self, questions: Sequence[Question], pixels: Pixels | None, shared: Ids, tails: Sequence[Ids]
    ) -> Generator[None, None, list[Logits]]:
        """The whole job, yielding between its slices."""
        picture = None
        if self._vision and pixels is not None:
            picture = self._vision.embed(pixels)
            yield
        labels = self._prompt.labels[: max(len(question.labels) for question in questions)]
        run = partial(qwen35_pass.run, self._session, self._config, labels)
        memory = Memory.start(self._config, picture)
        rows = iter((yield from slices.evaluate(run, memory, shared, tails, self.slice_tokens)))
        return [self._collect(question, rows) for question in questions]

    def _collect(self, question: Question, rows: Iterator[Logits]) -> Logits:
        if self._prompt.isolates(question):
            return np.stack([next(rows)[:2] for _ in question.labels])
        return next(rows)[: len(question.labels)]


class Vision:
    def __init__(self, checkpoint: Checkpoint, compute: Compute, text: qwen35_config.Text) -> None:
        self._config = qwen35_config.tower(checkpoint.recipe["config"], text)
        self.session = open_session(partial(qwen35_vision.tower, c=self._config), checkpoint, compute, name="tower")

    def read(self, png: bytes) -> tuple[Pixels, Ids]:
        """The picture at the tower's size, and the tokens that stand for it at the start of every row."""
        height, width = pictures.qwen_size(*pictures.size(png))
        pixels = native.resize(pictures.decode(png, clip_deep_grey=True), height, width)
        pads = [self._config.pad_id] * (height * width // pictures.BLOCK**2)
        return pixels, np.array([self._config.start_id, *pads, self._config.end_id], np.int32)

    def embed(self, pixels: Pixels) -> Floats:
        rows, columns = (side // pictures.BLOCK for side in pixels.shape[:2])
        return qwen35_vision.run(self.session, self._config, native.patches(pixels), rows, columns)

"""`--finetune`: train a base's own weights on most of the groups, and judge the result on the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np

from ollaya.backends.devices import default_threads
from ollaya.backends.onnx.lora import open_weights
from ollaya.backends.pytorch import TorchGraph, training_on
from ollaya.jobs.progress import Reporter
from ollaya.jobs.protocol import EngineClient
from ollaya.jobs.summary import option_names
from ollaya.jobs.train.features import Base
from ollaya.jobs.train.runs import TrainingRun, run_tuned
from ollaya.learning.acceptance import FEW_OPTIONS, rare_labels
from ollaya.learning.dataset import Fields
from ollaya.learning.finetuning import CHECKS, State, Task, finetune
from ollaya.learning.thresholds import effective_attempts
from ollaya.models import load_network
from ollaya.models.architectures import encoders
from ollaya.models.embed.model import Embed
from ollaya.schema.arrays import Flags, Ints
from ollaya.schema.compute import Compute
from ollaya.schema.errors import OllayaError, refused
from ollaya.store.checkpoint import Source
from ollaya.store.files import storage_errors
from ollaya.store.local import Store
from ollaya.store.model import StoredModel
from ollaya.store.sources.folder import staged_name, staging
from ollaya.tables.cells import quoted

HELD_OUT, MOST_HELD_OUT = 5, 2000  # one group in five, and about so many at most
LEAST_GROUPS = 200  # with fewer, those that are held out could not show a gain
LEAST_RARE = 15  # held-out groups of a rare label, which its bias and its ceiling rest on
CLEAR = 3  # standard errors, beyond which luck had no part in the choice
LAST_SHARE = 0.8  # of the risk of a false promise, for the last check's weights. The earlier ones have the rest
MOST_TOKENS = 512  # of a field, that the weights learn from


class Finetuner:
    """The new weights wait in the store under an unlisted name, until `exits` closes."""

    def __init__(self, engine: EngineClient, reporter: Reporter, exits: ExitStack, bases: Sequence[str]) -> None:
        self._engine, self._reporter, self._exits = engine, reporter, exits
        self._settings = engine.settings()
        self._store = Store(self._settings.models, self._settings.registry)
        for base in bases:
            self._check(base)

    def _check(self, base: str) -> None:
        """Refuse now what would fail after the training."""
        if (family := self._engine.show(base).family) != "embed":
            raise refused(f"--finetune takes an embed model, and {base} is of the family {family}. Name another base")
        with staged_name(self._store) as name:
            try:
                self._store.copy(self._store.name(base), name)
                self._engine.show(name.full)
            except OllayaError as error:
                if error.code != "MODEL_NOT_FOUND":
                    raise
                raise refused(
                    f"the server uses another store than {self._store.root}. Run --finetune on the server's machine, "
                    "with its OLLAYA_MODELS"
                ) from None
        if (kind := self._store.resolve(base).recipe["config"]["model_type"]) not in encoders.TRAINABLE:
            raise refused(
                f"--finetune cannot train {base}, which is a {kind} model. Name a base of one of these types: "
                + ", ".join(encoders.TRAINABLE)
            )

    def improve(self, frozen: TrainingRun, confidence: float) -> tuple[TrainingRun, float]:
        """The fine-tuned model unless the frozen one is as good, and among how many luck may have picked it."""
        name, groups = frozen.base.name, frozen.groups
        numbers = groups.of_state[groups.representatives()]
        held_out = np.isin(groups.of_state, numbers[:: max(HELD_OUT, len(numbers) // MOST_HELD_OUT)])
        held_out &= ~groups.recurring
        if reason := _why_too_few(frozen, held_out):
            self._reporter.warn(f"{name} was not fine-tuned: {reason}")
            return frozen, 1
        judged = [_judged(each.states, held_out, groups.recurring) for each in frozen.examples]
        model = self._store.resolve(name)
        count = len(frozen.texts)  # the labels' names follow the states, and are learned from
        shares = [each.shares_of(count) for each in frozen.examples]
        task = Task(self._tokens(model, frozen.texts), shares, np.pad(held_out, (0, count - len(held_out))))
        staged, stopped = self._exits.enter_context(self._trained(model, task))
        base = Base(self._engine, staged, frozen.base.overflow, tuned_from=name)
        before, after = frozen.take(judged), run_tuned(frozen, base, judged, ~held_out, self._reporter)
        better = (gain := _gain(after, before)) > 1
        self._reporter.note(
            f"on the {max(map(np.count_nonzero, judged)):,} rows that its weights never saw, fine-tuning took {name} "
            f"from {before.accuracy:.1%} to {after.accuracy:.1%}. "
            + ("Only those rows measure the model" if better else "That is no clear gain, so it stays as it was")
        )
        attempts = 1 if abs(gain) > CLEAR else 2
        if not better:
            return frozen, effective_attempts(attempts, float(held_out.mean()), confidence)
        return after, attempts / ((1 - LAST_SHARE) / (CHECKS - 1) if stopped else LAST_SHARE)

    def _tokens(self, model: StoredModel, texts: Sequence[Fields]) -> list[State]:
        self._reporter.step("tokenising")
        with closing(cast(Embed, load_network(model.checkpoint, Compute("cpu", model.precision)))) as network:
            network.context_length = min(network.context_length, MOST_TOKENS)
            return [[network.text_row(text).ids for text in fields] for fields in texts]

    @contextmanager
    def _trained(self, model: StoredModel, task: Task) -> Iterator[tuple[str, bool]]:
        checkpoint, settings, config = model.checkpoint, self._settings, model.recipe["config"]
        self._store.check_room(2 * sum(path.stat().st_size for path in checkpoint.weights))  # and the prepared graph
        with ExitStack() as stack:
            with training_on(settings.device, settings.threads or default_threads()) as device:
                encoders.features(graph := TorchGraph(open_weights(checkpoint.weights, config), device), config)
                stopped = finetune(graph, task, self._reporter.rows(f"fine-tuning on {device}", task.work))
            with storage_errors("save the fine-tuned weights"), TemporaryDirectory() as folder:
                checkpoint = replace(checkpoint, weights=graph.save(Path(folder)))
                source = Source(checkpoint, model.config | {"parent_model": str(model.name)})
                name = stack.enter_context(staging(self._store, source, kept=model.manifest.all("license", "params")))
            del graph
            try:
                yield name, stopped
            finally:
                with suppress(OllayaError):
                    self._engine.delete(name)  # which unloads it too


def _why_too_few(frozen: TrainingRun, held_out: Flags) -> str | None:
    if frozen.groups.count() < LEAST_GROUPS:
        return f"that takes at least {LEAST_GROUPS} different rows"
    for each in frozen.examples:
        key, names, unseen = quoted([each.question.id]), option_names(each.question), held_out[each.states]
        if not unseen.any():
            return f"{key} has too few labelled rows to hold some out"
        is_sought = len(names) <= FEW_OPTIONS and each.has_true_labels
        for option in rare_labels(each.labels, len(names)) if is_sought else ():
            if frozen.groups.count(each.states[unseen & (each.labels == option)]) < LEAST_RARE:
                return (
                    f"too few rows of {quoted([names[option]])} in {key} would be held out to keep that rare label "
                    f"from being missed. Label about {HELD_OUT * (LEAST_RARE + 5)} different ones"
                )
    return None


def _gain(tuned: TrainingRun, frozen: TrainingRun) -> float:
    """By how many standard errors its Brier score on the same rows is lower."""
    pairs = zip(frozen.evidence, tuned.evidence, strict=True)
    of_rows = np.concatenate([old.predictions.squared_errors - new.predictions.squared_errors for old, new in pairs])
    gains = np.bincount(np.concatenate([each.groups for each in tuned.evidence]), of_rows)
    return float(gains.sum() / np.sqrt(np.square(gains).sum() + 1e-12))


def _judged(states: Ints, held_out: Flags, recurring: Flags) -> Flags:
    """Of a question's rows. A recurring state is learned from, since it will come again, and keeps its share."""
    share = held_out.sum() / np.count_nonzero(~recurring)
    evenly = np.diff((np.arange(len(states) + 1) * share).astype(int)) > 0
    return np.asarray(held_out[states] | (recurring[states] & evenly))

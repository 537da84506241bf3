"""Fine-tuning an encoder under a linear layer, which is thrown away: a head is then fitted on the new features."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from ollaya.backends.onnx.rows import Integers
from ollaya.backends.pytorch import TorchGraph
from ollaya.schema.arrays import Flags, Ints, Singles
from ollaya.schema.heads import PARTS

EPOCHS, LEAST_STEPS, MOST_EPOCHS = 3, 200, 8
BATCH = 32
PEAK_RATE, TOP_RATE, WARMUP = 1e-4, 1e-3, 0.1  # of the encoder, and of the linear layer
DROPOUT = 0.1
CHECKS, WORSE = 3, 1.03  # of the held-out loss, at even steps; and how many times the one before it may be
BATCH_TOKENS = 4096  # with padding. A larger batch is run in parts, so that memory does not grow with the texts
PROBE_STATES = 3000
_SCALES = np.geomspace(0.2, 5, 15)

State = Sequence[Integers]  # a row of tokens for each field


@dataclass(frozen=True, slots=True)
class Task:
    states: Sequence[State]
    shares: Sequence[Singles]  # for each question, [states, options]: all zeros for a state that has no label
    held_out: Flags  # [states]

    @property
    def learned(self) -> Ints:
        return np.flatnonzero(~self.held_out & np.any([each.any(axis=1) for each in self.shares], axis=0))

    @property
    def epochs(self) -> int:
        return min(max(EPOCHS, math.ceil(LEAST_STEPS * BATCH / len(self.learned))), MOST_EPOCHS)

    @property
    def work(self) -> int:
        """The states that are learned from, over all epochs."""
        return self.epochs * len(self.learned)


def finetune(graph: TorchGraph, task: Task, advance: Callable[[int], object]) -> bool:
    """Train `graph` in place. If the held-out loss rises it goes back to the check before, and the result is true."""
    network, rng = _Network(graph, task, lambda: advance(0)), np.random.default_rng(0)
    states, held_out = task.learned, np.flatnonzero(task.held_out)
    epochs = (np.array_split(rng.permutation(states), math.ceil(len(states) / BATCH)) for _ in range(task.epochs))
    batches = [batch for epoch in epochs for batch in epoch]
    encoder, top = list(graph.trainable.values()), network.fit_top(states[:PROBE_STATES])
    optimizer = torch.optim.AdamW(encoder, PEAK_RATE, fused=True)
    optimizer.add_param_group({"params": top, "lr": TOP_RATE})
    steps, last_loss, last_values = len(batches), math.inf, [each.detach().clone() for each in encoder]
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (WARMUP * steps), (steps - step) / ((1 - WARMUP) * steps), 1)
    )
    for part in np.array_split(np.arange(steps), CHECKS):
        for step in part:
            network.backward(batches[step])
            torch.nn.utils.clip_grad_norm_(encoder + top, 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            advance(len(batches[step]))
        if not (loss := network.held_out_loss(held_out)) <= WORSE * last_loss:  # or it is not a number
            for each, values in zip(encoder, last_values, strict=True):
                each.data = values
            return True
        last_loss, last_values = loss, [each.detach().clone() for each in encoder]
    return False


class _Network:
    def __init__(self, graph: TorchGraph, task: Task, poll: Callable[[], object]) -> None:
        self._graph, self._states, self._poll = graph, task.states, poll
        self._shares = torch.tensor(np.hstack(task.shares), device=graph.device)
        self._options = [each.shape[1] for each in task.shares]

    def fit_top(self, states: Ints) -> list[torch.Tensor]:
        """Start from a ridge regression, so that the first steps do not distort the encoder (Kumar et al., 2022)."""
        features, weights, biases = self._all_features(states), [], []
        self._centre = features.mean(0)
        for shares in self._shares[states].split_with_sizes(self._options, 1):
            labelled, many = shares.any(1), shares.shape[1] > 20
            x, targets = (features - self._centre)[labelled], shares[labelled] - 1 / shares.shape[1]
            level, ridge = targets.sum(0) / max(len(x), 1), (0.3 if many else 2) * features.var(0).sum() + 1e-6
            gram, scale = x.T @ x + ridge * torch.eye(x.shape[1], device=x.device), 16 if many else 4
            weights.append(scale * torch.linalg.solve(gram, x.T @ (targets - level)).T)
            biases.append(scale * level)
        self._top = [torch.cat(each).contiguous().requires_grad_() for each in (weights, biases)]
        return self._top

    def backward(self, batch: Ints) -> None:
        self._graph.dropout = DROPOUT
        for states in self._parts(batch):
            losses = self._losses(self._logits(self._features(states)), states)
            torch.autograd.backward(losses.sum() / len(batch))

    @torch.no_grad()
    def held_out_loss(self, states: Ints) -> float:
        """At each question's best temperature, since a head has its own and overconfidence costs it nothing."""
        logits = self._logits(self._all_features(states))
        return float(torch.stack([self._losses(scale * logits, states) for scale in _SCALES]).amin(0).sum())

    def _logits(self, features: torch.Tensor) -> torch.Tensor:
        return functional.linear(features - self._centre, *self._top)

    def _losses(self, logits: torch.Tensor, states: Ints) -> torch.Tensor:
        """[questions]: the cross-entropy, summed over the states."""
        pairs = zip(
            logits.split_with_sizes(self._options, 1),
            self._shares[states].split_with_sizes(self._options, 1),
            strict=True,
        )
        return torch.stack([functional.cross_entropy(own, shares, reduction="sum") for own, shares in pairs])

    @torch.no_grad()
    def _all_features(self, states: Ints) -> torch.Tensor:
        self._graph.dropout = 0
        parts = list(self._parts(states))
        features = torch.cat([self._features(part) for part in parts])
        return features[np.argsort(np.concatenate(parts))]  # `states` rise

    def _features(self, states: Ints) -> torch.Tensor:
        """The mean of the last layer, over each field's tokens and then over the fields."""
        self._poll()
        features = self._graph.run([row for state in states for row in self._states[state]])["features"]
        last = features.chunk(PARTS, 1)[-1]
        sizes = [len(self._states[state]) for state in states]
        return (
            last if len(last) == len(states) else torch.stack([each.mean(0) for each in last.split_with_sizes(sizes)])
        )

    def _parts(self, states: Ints) -> Iterator[Ints]:
        """Of similar lengths."""
        longest = np.array([max(map(len, self._states[state])) for state in states])
        order, start, rows = np.argsort(longest, kind="stable"), 0, 0
        for end, i in enumerate(order):
            rows += (fields := len(self._states[states[i]]))
            if end > start and rows * longest[i] > BATCH_TOKENS:
                yield states[order[start:end]]
                start, rows = end, fields
        yield states[order[start:]]
